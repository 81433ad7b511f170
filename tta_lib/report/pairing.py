"""The one rule for which runs may be compared. Every difference, star and verdict comes through `pairs`."""

from collections.abc import Collection
from itertools import compress

import numpy as np
import pandas as pd

from tta_lib.report.reading.conditions import WITHOUT_JUDGE, WITHOUT_STREAM

# What two runs must share, its name in a message, and the methods that it cannot affect.
_SHARED = (
    ("sources_fingerprint", "sources", ()),
    ("protocol", "protocol", ()),
    ("seed", "seed", ()),
    ("stream_fingerprint", "stream", WITHOUT_STREAM),
    ("stream_length", "stream length", WITHOUT_STREAM),
    ("judge", "judge", WITHOUT_JUDGE),
)
CONDITIONS = {
    "backbone": ["sources_fingerprint"],
    "protocol": ["protocol", "stream_fingerprint"],
    "noise_rate": ["judge"],
    "user": ["judge"],
    "correction_rate": ["judge"],
    "planned_length": ["stream_length"],
    "passage_words": [],
    "sources": ["sources_fingerprint"],
    "source_size": ["sources_fingerprint"],
    "drift": ["stream_fingerprint"],
}
"""Columns over which nothing is averaged, each with what may differ when that column is the thing compared."""
SETTING = ["folder", "variant", "parameters"]
"""What tells apart runs of one method that are measured alike."""


def pairs(first: pd.DataFrame, second: pd.DataFrame, across: Collection[str] = ()) -> pd.DataFrame:
    """Each finished run of `first` beside its partners in `second`, whose columns end in `_other`.

    Partners share their dev questions, sources, stream, seed and judge, except for the conditions named in `across`.
    """
    both = _candidates(first, second)
    kept = np.all(list(_requirements(both, across).values()), axis=0)
    runs = list(zip(both["run"], both["method_other"], strict=True))
    for column in SETTING:  # among several partners, the most alike
        alike = kept & _equal(both, column)
        have_one = set(compress(runs, alike))
        kept = alike | (kept & np.array([run not in have_one for run in runs], bool))

    identity = ["method", *SETTING, *across]
    others = [f"{column}_other" for column in identity]
    both = both[kept].drop_duplicates(["run", *others])
    # Two settings of one method meet twice, once each way round. The one that sorts first stays the baseline.
    own, other = (both[columns].to_numpy(str).tolist() for columns in (identity, others))
    met = list(zip(both["run"], both["run_other"], strict=True))
    mirrored = {(right, left) for left, right in met}
    return both.loc[[pair not in mirrored or own[at] > other[at] for at, pair in enumerate(met)]]


def left_out(first: pd.DataFrame, second: pd.DataFrame, across: Collection[str] = ()) -> str:
    """A sentence on the finished runs of `first` that have no partner, or nothing if all have one."""
    both, finished = _candidates(first, second), set(first["run"][first["status"] == "finished"])
    waiting, kept, reasons = finished, np.ones(len(both), bool), []
    for requirement, met in _requirements(both, across).items():
        kept &= met
        if lost := waiting - set(both["run"][kept]):
            reasons.append(f"for {len(lost)}, no run of the baseline has {requirement}")
            waiting = waiting - lost
    return (
        f"{len(finished - waiting)} of {len(finished)} runs are not compared: {'; '.join(reasons)}." if reasons else ""
    )


def _candidates(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    first, second = (runs[runs["status"] == "finished"] for runs in (first, second))
    return first.merge(second, on="dev_fingerprint", suffixes=("", "_other"))


def _requirements(both: pd.DataFrame, across: Collection[str]) -> dict[str, np.ndarray]:
    """Which candidates meet each."""
    released = {shared for condition in across for shared in CONDITIONS[condition]}
    met = {"the same dev questions": np.ones(len(both), bool)}
    for column, name, unaffected in _SHARED:
        if column not in released:
            exempt = both["method"].isin(unaffected) | both["method_other"].isin(unaffected)
            met[f"the same {name}"] = _equal(both, column) | exempt.to_numpy()
    itself = np.all([_equal(both, column) for column in ("method", *SETTING, *across)], axis=0)
    return met | {"another setting": ~itself}


def _equal(both: pd.DataFrame, column: str) -> np.ndarray:
    own, other = both[column].to_numpy(), both[f"{column}_other"].to_numpy()
    return (own == other) | (pd.isna(own) & pd.isna(other))
