"""95% intervals, for the live summary and the reports alike."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

RESAMPLES = 2000
_Z = 1.959964


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def wilson(wins: float, trials: float) -> Interval:
    if trials <= 0:
        return Interval(0.0, 0.0, 1.0)
    mean, shrink = wins / trials, 1 + _Z**2 / trials
    centre = (mean + _Z**2 / (2 * trials)) / shrink
    half = _Z * math.sqrt(max(mean * (1 - mean), 0) / trials + _Z**2 / (4 * trials**2)) / shrink
    return Interval(mean, max(0.0, centre - half), min(1.0, centre + half))


def bootstrap_means(blocks: Sequence[np.ndarray], seed: int = 0) -> np.ndarray:
    """Draws of the mean over blocks, each of shape (seeds, questions).

    Seeds and questions are both drawn again within each block, such as a target; the blocks themselves are fixed.
    """
    random = np.random.default_rng(seed)
    draws = np.zeros(RESAMPLES)
    for block in blocks:
        seeds, questions = (random.multinomial(n, np.full(n, 1 / n), RESAMPLES) / n for n in block.shape)
        draws += ((seeds @ block) * questions).sum(axis=1) / len(blocks)
    return draws


def paired_bootstrap(differences: Sequence[np.ndarray], seed: int = 0) -> Interval:
    """The mean over blocks of paired differences, with the interval of `bootstrap_means`."""
    low, high = np.percentile(bootstrap_means(differences, seed), [2.5, 97.5])
    return Interval(float(np.mean([block.mean() for block in differences])), float(low), float(high))
