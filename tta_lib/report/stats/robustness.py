"""The second study's effects, from the runs' scores."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tta_lib.intervals import Interval
from tta_lib.report.results import Results
from tta_lib.report.stats.efficiency import (
    Curve,
    effective_robustness,
    efficiency,
    examples_needed,
    point_gap,
    shared_scores,
    with_interval,
)
from tta_lib.seeding import rng

AVERAGE = "average"
CHANCE = {"nli": 100 / 3, "sentiment": 50.0}
NEAR_CHANCE = 10.0  # points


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
    near_chance: bool = False


def _table(results: Results) -> pd.DataFrame:
    table = results.tables["robustness"].astype({"in_distribution": bool})
    if table["folder"].nunique() > 1:
        table = table.assign(train_set=table["train_set"].map(results.label) + " (" + table["folder"] + ")")
    return table


def run_scores(results: Results) -> pd.DataFrame:
    """A row for each run and out-of-distribution set, and one for their average, beside the in-distribution score."""
    table, keys = _table(results), ["intervention", "task", "train_set", "variant", "train_size", "seed"]
    shifted = table[~table["in_distribution"]]
    average = shifted.groupby(keys, sort=False)["score"].mean().reset_index().assign(eval_set=AVERAGE)
    inside = table[table["in_distribution"]][[*keys, "score"]].rename(columns={"score": "inside"})
    return pd.concat([average, shifted[[*keys, "eval_set", "score"]]]).merge(inside, on=keys)


def _example_scores(results: Results) -> pd.DataFrame:
    """The table `robustness`, with each run's score on each example.

    Results that lack them get right and wrong answers in a random order, which add up to the run's score.
    """
    stored = results.tables["robustness_examples"].set_index(["run", "eval_set"])["each"].to_dict()

    def each(run: Any) -> np.ndarray:
        if text := stored.get((run.run, run.eval_set)):
            return np.array(text.split(), dtype=float)
        order = rng(0, run.run, run.eval_set).permutation(int(run.eval_size))
        return np.clip(run.score * run.eval_size - 100 * order, 0, 100)

    table = _table(results)
    return table.assign(each=[each(run) for run in table.itertuples()])


def _curve(rows: pd.DataFrame, eval_set: str) -> Curve:
    """Seeds that lack a size are left out. If all do, the runs at each size count as one seed."""
    sets = [rows[rows["in_distribution"]]]
    shifted = rows[~rows["in_distribution"]].groupby("eval_set")
    sets += [own for name, own in shifted if eval_set in (name, AVERAGE)]
    sizes = sorted(set(rows["train_size"]))
    whole = [[seed] for seed, own in rows.groupby("seed") if own["train_size"].nunique() == len(sizes)]

    def grid(own: pd.DataFrame, column: str) -> np.ndarray:
        cells = own.set_index(["train_size", "seed"])[column]
        return np.array([
            [np.mean(list(cells[size][cells[size].index.isin(seeds)]), axis=0) for size in sizes]
            for seeds in whole or [list(rows["seed"])]
        ])  # fmt: skip

    inside, *outside = (grid(own, "score") for own in sets)
    return Curve(np.array(sizes, float), inside, np.mean(outside, axis=0), tuple(grid(own, "each") for own in sets))


def near_chance(curve: Curve, baseline: Curve, task: str) -> bool:
    """Whether most of the scores at which they are compared are within `NEAR_CHANCE` of guessing."""
    compared = shared_scores(curve, baseline) if curve.sizes.any() else curve.inside
    return bool(compared.size and np.median(compared) < CHANCE.get(task, 0) + NEAR_CHANCE)


@lru_cache(maxsize=2)
def all_effects(results: Results) -> list[Effect]:
    found = []
    groups = _example_scores(results).groupby(["intervention", "task", "train_set"], sort=False)
    for (intervention, task, train_set), own in groups:
        baseline, *variants = own["variant"].unique()
        for variant in variants:
            faster = None
            for eval_set in (AVERAGE, *own["eval_set"][~own["in_distribution"]].unique()):
                curve, base = (_curve(own[own["variant"] == name], eval_set) for name in (variant, baseline))
                if not base.sizes.any():
                    continue
                if curve.sizes.any():
                    faster = with_interval(efficiency, curve, base) if eval_set == AVERAGE else faster
                    gap, note = with_interval(effective_robustness, curve, base), _needs(curve, base)
                else:
                    gap, note = with_interval(point_gap, curve, base), "one point, no training"
                compared = (intervention, task, train_set, variant, baseline, eval_set)
                found.append(Effect(*compared, faster, gap, note, near_chance(curve, base, task)))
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
