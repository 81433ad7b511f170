"""The second study's effects, from the runs' scores."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from tta_lib.intervals import Interval
from tta_lib.report.results import Results
from tta_lib.report.stats.efficiency import (
    Curve,
    effective_robustness,
    efficiency,
    examples_needed,
    outside_at,
    shared_scores,
    with_interval,
)

AVERAGE = "average"


class Effect(NamedTuple):
    intervention: str
    task: str
    train_set: str
    variant: str
    baseline: str
    eval_set: str
    efficiency: Interval | None
    robustness: Interval | None
    note: str


def run_scores(results: Results) -> pd.DataFrame:
    """A row for each run and out-of-distribution set, and one for their average, beside the in-distribution score."""
    table = results.tables["robustness"].astype({"in_distribution": bool})
    if table["folder"].nunique() > 1:
        table = table.assign(train_set=table["train_set"].map(results.label) + " (" + table["folder"] + ")")
    keys = ["intervention", "task", "train_set", "variant", "train_size", "seed"]
    shifted = table[~table["in_distribution"]]
    average = shifted.groupby(keys, sort=False)["score"].mean().reset_index().assign(eval_set=AVERAGE)
    inside = table[table["in_distribution"]][[*keys, "score"]].rename(columns={"score": "inside"})
    return pd.concat([average, shifted[[*keys, "eval_set", "score"]]]).merge(inside, on=keys)


def _curve(rows: pd.DataFrame) -> Curve:
    """Seeds that lack a size are left out, unless all do."""
    inside, outside = (rows.pivot_table(column, "seed", "train_size") for column in ("inside", "score"))
    whole = inside.notna().all(axis=1)
    if not whole.any():
        inside, outside, whole = inside.mean().to_frame().T, outside.mean().to_frame().T, slice(None)
    return Curve(inside.columns.to_numpy(float), inside[whole].to_numpy(), outside[whole].to_numpy())


@lru_cache(maxsize=2)
def all_effects(results: Results) -> list[Effect]:
    found = []
    for (intervention, task, train_set), own in run_scores(results).groupby(
        ["intervention", "task", "train_set"], sort=False
    ):
        baseline, *variants = own["variant"].unique()
        for variant in variants:
            faster = None
            for eval_set, rows in own.groupby("eval_set", sort=False):
                curve, base = (_curve(rows[rows["variant"] == name]) for name in (variant, baseline))
                if not base.sizes.any():
                    continue
                if curve.sizes.any():
                    faster = with_interval(efficiency, curve, base) if eval_set == AVERAGE else faster
                    gap, note = with_interval(effective_robustness, curve, base), _needs(curve, base)
                else:  # zero-shot is a point, compared with the baseline's curve where that reaches it
                    value = curve.outside.mean() - outside_at(base, curve.inside.mean())
                    gap, note = None if np.isnan(value) else Interval(value, np.nan, np.nan), "one point, no training"
                found.append(Effect(intervention, task, train_set, variant, baseline, eval_set, faster, gap, note))
    return found


def _needs(curve: Curve, baseline: Curve) -> str:
    shared = shared_scores(curve, baseline)
    if not len(shared):
        return "no shared score"
    score = float(np.median(shared))
    return f"{examples_needed(curve, score):,.0f} against {examples_needed(baseline, score):,.0f} for {score:.1f}"


def scale(results: Results, intervention: str = "") -> str:
    table = results.tables["robustness"]
    table = table[table["intervention"] == intervention] if intervention and len(table) else table
    if not len(table):
        return f"Profile {results.facts['name']}. Not run."
    trained = table["train_size"][table["train_size"] > 0]
    planned = results.facts.get("robustness", {"runs": 0, "caveat": ""})
    missing = planned["runs"] - results.tables["robustness"]["run"].nunique()
    backbones = ", ".join(name.rpartition("/")[2] for name in table["backbone"].unique())
    sets, seeds = (
        ", ".join(map(results.label, table["train_set"].unique())),
        ", ".join(map(str, sorted(set(table["seed"])))),
    )
    return (
        f"Profile {results.facts['name']}. Backbones {backbones}; trained on {trained.min():,} to {trained.max():,} "
        f"examples of {sets}; scored on up to {table['eval_size'].max():,} a set; seeds {seeds}. "
        + f"{missing} of the study's {planned['runs']} planned runs are missing. "
        * (missing > 0 and not results.chosen)
        + planned["caveat"]
    )
