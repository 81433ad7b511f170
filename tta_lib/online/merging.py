"""Whether several sources can become one model with their mean weights."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from tta_lib.data.example import Example, Span
from tta_lib.models.reader import Reader
from tta_lib.online.challenger import overlaps
from tta_lib.online.pool import Pool

PROBE_QUESTIONS = 32
LEAST_AGREEMENT = 0.3  # below it, the sources' answers are no evidence that their mean works
TOLERANCE = 0.9  # sources that nearly always agree leave their mean no room to do better


def mergeable(pool: Pool, arms: Sequence[int], questions: Sequence[Example]) -> list[int]:
    """The first arm, and those of the others that can join it.

    The mean of models that began from different weights answers nonsense, and nothing in a checkpoint tells. So the
    mean is tried on `questions`: it must agree with its parts about as well as they do with each other.
    """
    leader = pool.readers[arms[0]]
    alike = [arm for arm in arms if _same_kind(leader, pool.readers[arm])]
    if len(alike) > 1:
        answers = [pool[arm].answer(questions) for arm in alike]
        mean = leader.copy()
        mean.absorb([pool.readers[arm] for arm in alike[1:]])
        merged = mean.answer(questions)
        among_parts = np.mean([_agreement(*pair) for pair in combinations(answers, 2)])
        if np.mean([_agreement(merged, own) for own in answers]) >= max(LEAST_AGREEMENT, TOLERANCE * among_parts):
            return alike
    return alike[:1]


def _same_kind(first: Reader, second: Reader) -> bool:
    return first.shapes() == second.shapes() and first.cutter.encoder.fingerprint == second.cutter.encoder.fingerprint


def _agreement(first: Sequence[Span], second: Sequence[Span]) -> float:
    return float(overlaps(first, second).diagonal().mean())
