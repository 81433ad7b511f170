"""Means and paired differences for any runs. Runs under different conditions are never averaged."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tta_lib.intervals import bootstrap_means

Scores = Mapping[str, np.ndarray]
"""Each run's F1 on each dev question."""
# What two runs must share to be a pair, and how a label words it.
CONDITIONS = {
    "backbone": "", "protocol": "", "noise_rate": "noise {:g}", "user": "{} judge",
    "planned_length": "{:,.0f} verdicts", "passage_words": "{:.0f} words", "sources": "{:.0f} sources",
    "source_size": "sources of {:,.0f} examples", "drift": "{}", "variant": "",
}  # fmt: skip
_ROUNDING = 0.05  # F1; the same sources can differ by a hundredth between runs
_OF_ADAPTING = ("noise_rate", "user", "planned_length", "variant")
_ORIGIN = ("folder", "study", "parameters")  # these give rows of their own, but need not be equal in a pair


def varying(runs: pd.DataFrame, columns: Iterable[str]) -> list[str]:
    return [column for column in columns if runs[column].nunique(dropna=False) > 1]


def first_parameters(runs: pd.DataFrame) -> pd.DataFrame:
    """Where a method's parameters were swept, only the runs with the first values."""
    return runs[runs["parameters"] == runs.groupby(["backbone", "method"])["parameters"].transform("first")]


def pairs(first: pd.DataFrame, second: pd.DataFrame, on: Iterable[str] = CONDITIONS) -> pd.DataFrame:
    """Each finished run of `first` beside its like in `second`, whose columns end in `_other`."""
    finished = (runs[runs["status"] == "finished"] for runs in (first, second))
    both = pd.merge(*finished, on=[*on, "target", "seed"], suffixes=("", "_other"))
    # Across folders, an equal score of the best source shows that the sources and the dev set are the same.
    both = both[(both["folder"] == both["folder_other"]) | (both["best_source_f1"] == both["best_source_f1_other"])]
    for column in _ORIGIN:
        same = both[column] == both[f"{column}_other"]
        both = both[same | ~same.groupby(both["run"]).transform("any")]
    return both


def pairs_with_source(first: pd.DataFrame, sources: pd.DataFrame) -> pd.DataFrame:
    """The `pairs` with runs of the best source. No judge or stream changes it, so an equal starting score pairs too."""
    alike = pairs(first, sources)
    left = first[~first["run"].isin(alike["run"]) & (first["study"] != "tuning")]  # tuning scores other questions
    rest = pairs(left, sources, [key for key in CONDITIONS if key not in _OF_ADAPTING])
    rest = rest[(rest["best_source_f1"] - rest["best_source_f1_other"]).abs() < _ROUNDING].drop_duplicates("run")
    return pd.concat([alike, rest], ignore_index=True)


def estimate(rows: pd.DataFrame, value: str, scores: Scores, paired: bool) -> dict[str, float]:
    """The mean over targets of the mean over seeds, its interval, and the two-sided p-value of its being zero.

    `by_question` says whether the interval drew the dev questions again, or only the seeds.
    """
    sides = ("", "_other") if paired else ("",)
    rows = rows.dropna(subset=[value + side for side in sides])
    by_question = value == "f1" and all(run in scores for side in sides for run in rows["run" + side])
    blocks = []
    for _, own in rows.groupby(["backbone", "target"], sort=False):
        parts = [
            np.array([scores[run] for run in own["run" + side]]) if by_question else own[[value + side]].to_numpy(float)
            for side in sides
        ]
        blocks.append(parts[0] - parts[1] if paired else parts[0])
    found = dict.fromkeys(("mean", "low", "high", "p"), math.nan)
    if blocks:
        found["mean"] = float(np.mean([block.mean() for block in blocks]))
    if blocks and all(block.size > 1 for block in blocks):  # one number has no spread to draw from
        draws = bootstrap_means(blocks)
        found["low"], found["high"] = map(float, np.percentile(draws, [2.5, 97.5]))
        found["p"] = math.erfc(abs(found["mean"]) / max(draws.std(), 1e-9) / math.sqrt(2))
    return found | {"seeds": rows["seed"].nunique(), "targets": len(blocks), "by_question": by_question}


def summary(runs: pd.DataFrame, scores: Scores, by: Sequence[str], value: str) -> pd.DataFrame:
    rows = []
    for keys, own in _groups(runs, by):
        found = estimate(own, value, scores, paired=False)
        mean = own.groupby("target")[value].mean().mean()  # of the runs' own scores, which are not rounded
        rows.append(keys | {value: mean} | {name: found[name] for name in ("low", "high", "seeds", "targets")})
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=[*by, value, "low", "high", "seeds", "targets"])


def differences(both: pd.DataFrame, scores: Scores, by: Sequence[str], value: str) -> pd.DataFrame:
    """A row for each group of `pairs`."""
    apart = [
        f"{column}_other" for column in ("folder", "parameters") if (both[column] != both[f"{column}_other"]).any()
    ]
    rows = []
    for keys, own in _groups(both, [*by, "method", "method_other", *varying(both, apart)]):
        found = estimate(own, value, scores, paired=True)
        chances = [_beats(each[value], each[f"{value}_other"]) for _, each in own.groupby("target")]
        measured = {"difference": found["mean"]} | {
            name: found[name] for name in ("low", "high", "p", "seeds", "targets")
        }
        rows.append(keys | measured | {"probability_of_improvement": np.mean(chances), "p_uncorrected": found["p"]})
    names = {"method_other": "baseline", "folder_other": "baseline_folder", "parameters_other": "baseline_parameters"}
    frame = pd.DataFrame(rows).rename(columns=names)
    return frame.assign(p=holm(frame["p"])) if rows else frame


def holm(p_values: pd.Series) -> pd.Series:
    """Holm's correction for the number of comparisons."""
    rising = p_values.dropna().sort_values()
    return (rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1).reindex(p_values.index)


def _beats(first: pd.Series, second: pd.Series) -> float:
    """The chance that a run of one is above a run of the other, a tie counting half (Agarwal et al. 2021)."""
    return float(np.sign(np.subtract.outer(first.to_numpy(float), second.to_numpy(float))).mean() + 1) / 2


def _groups(runs: pd.DataFrame, by: Sequence[str]) -> Iterable[tuple[dict[str, Any], pd.DataFrame]]:
    keys = [*varying(runs, ["folder"]), "study", "backbone", *varying(runs, [*CONDITIONS, "parameters"])]
    keys = [*(key for key in dict.fromkeys([*keys, "method"]) if key not in by), *dict.fromkeys(by)]
    for values, own in runs.groupby(keys, sort=False, dropna=False):
        named = dict(zip(keys, values, strict=True))
        if named.pop("planned_length", None) is not None:
            named.setdefault("stream_length", round(own["stream_length"].mean()))
        yield named, own
