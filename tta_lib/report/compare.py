"""Paired differences between two sets of runs."""

import numpy as np
import pandas as pd

from tta_lib.intervals import Interval, paired_bootstrap
from tta_lib.report.results import Results

_PAIRING = ["backbone", "target", "seed"]


def _pairs(first: pd.DataFrame, second: pd.DataFrame) -> list[pd.DataFrame]:
    finished = (runs[runs["status"] == "finished"] for runs in (first, second))
    pairs = pd.merge(*finished, on=_PAIRING, suffixes=("", "_other"))
    return [group for _, group in pairs.groupby(["backbone", "target"], sort=False)]


def f1_difference(results: Results, first: pd.DataFrame, second: pd.DataFrame) -> Interval | None:
    """First minus second, as a mean over targets. The interval draws dev questions and seeds again."""
    scores = results.question_f1
    blocks = [
        np.array([scores[a] - scores[b] for a, b in zip(group["run"], group["run_other"], strict=True)])
        for group in _pairs(first, second)
    ]
    return paired_bootstrap(blocks) if blocks else None


def run_difference(first: pd.DataFrame, second: pd.DataFrame, column: str) -> Interval | None:
    """The same for something measured once a run, where only the seeds can be drawn again."""
    blocks = [
        (group[column] - group[f"{column}_other"]).dropna().to_numpy(float)[:, None] for group in _pairs(first, second)
    ]
    blocks = [block for block in blocks if len(block)]
    return paired_bootstrap(blocks) if blocks else None


def above(effect: Interval | None, threshold: float = 0.0) -> str:
    """The finding on "the effect is above the threshold"."""
    if effect is None:
        return "not run"
    return "held" if effect.low > threshold else "contradicted" if effect.high < threshold else "undecided"


def within(effect: Interval | None, margin: float) -> str:
    """The finding on "the effect is no further than `margin` from zero"."""
    if effect is None:
        return "not run"
    if -margin <= effect.low and effect.high <= margin:
        return "held"
    return "contradicted" if effect.low > margin or effect.high < -margin else "undecided"


def together(findings: list[str]) -> str:
    """A claim of several parts falls with any one, and holds only with all."""
    if "contradicted" in findings:
        return "contradicted"
    return findings[0] if len(set(findings)) == 1 else "undecided"


def written(effect: Interval | None, digits: int = 1) -> str:
    return "not run" if effect is None else "{:+.{d}f} ({:+.{d}f} to {:+.{d}f})".format(*effect, d=digits)
