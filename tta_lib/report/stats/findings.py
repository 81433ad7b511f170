"""One paired effect between two sets of runs, and what it says about a claim."""

import pandas as pd

from tta_lib.errors import InputError
from tta_lib.intervals import Interval
from tta_lib.report.results import Results
from tta_lib.report.stats.comparisons import CONDITIONS, Scores, estimate, pairs, varying


def f1_difference(results: Results, first: pd.DataFrame, second: pd.DataFrame) -> Interval | None:
    """First minus second, as a mean over targets. Where both hold the main study and others, it is the main one's."""
    return _effect(first, second, "f1", results.question_f1)


def run_difference(first: pd.DataFrame, second: pd.DataFrame, column: str) -> Interval | None:
    """The same for something measured once a run, where only the seeds can be drawn again."""
    return _effect(first, second, column, {})


def _effect(first: pd.DataFrame, second: pd.DataFrame, value: str, scores: Scores) -> Interval | None:
    # A condition that is fixed on each side is what the caller compares.
    unfixed = {*varying(first, CONDITIONS), *varying(second, CONDITIONS), "backbone"}
    both = pairs(first, second, [column for column in CONDITIONS if column in unfixed])
    if (main := both["study"] == "main").any():
        both = both[main]
    if any(
        varying(own, [*unfixed, "folder", "parameters", "method"]) for _, own in both.groupby(["backbone", "target"])
    ):
        raise InputError("These runs are under several conditions. Results.compare gives a row for each.")
    found = estimate(both, value, scores, paired=True)
    return Interval(found["mean"], found["low"], found["high"]) if found["targets"] else None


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
