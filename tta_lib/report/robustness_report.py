"""Figures 2 to 4 of the second paper, and which of its findings held."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.ticker import NullFormatter

from tta_lib.intervals import Interval
from tta_lib.report.compare import above, together, within
from tta_lib.report.drawing import band
from tta_lib.report.efficiency import (
    Curve,
    effective_robustness,
    efficiency,
    examples_needed,
    outside_at,
    shared_scores,
    with_interval,
)
from tta_lib.report.results import Results
from tta_lib.report.style import SERIES, Plot, label, mark_missing, panels
from tta_lib.report.table import Table

AVERAGE = "average"
MARGIN = 2.0  # points; what "unchanged" is taken to mean
# The paper's findings: an intervention, a task, and what happens to average robustness. All raise sample efficiency.
FINDINGS = (
    ("prompting", "nli", "rises"), ("prompting", "sentiment", "rises"),
    ("size", "sentiment", "rises"), ("size", "nli", "is unchanged"), ("size", "qa", "is unchanged"),
    ("pretraining", "nli", "rises"), ("pretraining", "sentiment", "rises"), ("pretraining", "qa", "is unchanged"),
)  # fmt: skip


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


def _scores(results: Results) -> pd.DataFrame:
    """A row for each run and out-of-distribution set, and one for their average, beside the in-distribution score."""
    table = results.tables["robustness"]
    if not len(table):
        return pd.DataFrame(columns=["intervention", "task", "train_set", "variant", "train_size", "seed", "eval_set"])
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
def _effects(results: Results) -> list[Effect]:
    found = []
    for (intervention, task, train_set), own in _scores(results).groupby(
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


def _written(effect: Interval | None, form: str) -> str:
    if effect is None:
        return "out of range"
    bounds = "no interval" if np.isnan(effect.low) else f"{effect.low:{form}} to {effect.high:{form}}"
    return f"{effect.mean:{form}} ({bounds})"


def _scale(results: Results, intervention: str = "") -> str:
    table = results.tables["robustness"]
    table = table[table["intervention"] == intervention] if intervention and len(table) else table
    if not len(table):
        return f"Profile {results.facts['name']}. Not run."
    trained = table["train_size"][table["train_size"] > 0]
    planned = results.facts.get("robustness", {"runs": 0, "caveat": ""})
    missing = planned["runs"] - results.tables["robustness"]["run"].nunique()
    backbones = ", ".join(name.rpartition("/")[2] for name in table["backbone"].unique())
    sets, seeds = ", ".join(map(label, table["train_set"].unique())), ", ".join(map(str, sorted(set(table["seed"]))))
    return (
        f"Profile {results.facts['name']}. Backbones {backbones}; trained on {trained.min():,} to {trained.max():,} "
        f"examples of {sets}; scored on up to {table['eval_size'].max():,} a set; seeds {seeds}. "
        + f"{missing} of the study's {planned['runs']} planned runs are missing. " * (missing > 0)
        + planned["caveat"]
    )


def effects(results: Results) -> Table:
    rows = [
        (
            e.intervention,
            label(e.train_set),
            f"{e.variant} against {e.baseline}",
            label(e.eval_set),
            *((e.note, _written(e.efficiency, ".2f")) if e.eval_set == AVERAGE else ("", "")),
            _written(e.robustness, "+.1f"),
        )
        for e in sorted(_effects(results), key=lambda effect: effect.intervention)
    ]
    columns = [
        "Intervention",
        "Trained on",
        "Comparison",
        "Shifted set",
        "Examples needed",
        "Sample efficiency (×)",
        "Effective robustness",
    ]
    caption = (
        "Efficiency is how many times the examples the baseline needs; robustness is the out-of-distribution gap in "
        "points. Both are means over the in-distribution scores that the two curves share, with 95% intervals from "
        "drawing each size's seeds again; evaluation examples are not drawn again. "
    )
    return Table(
        pd.DataFrame(rows, columns=columns), "Sample efficiency and effective robustness", caption + _scale(results)
    )


def _findings(results: Results) -> Iterator[tuple[str, ...]]:
    for intervention, task, change in FINDINGS:
        own = [e for e in _effects(results) if (e.intervention, e.task, e.eval_set) == (intervention, task, AVERAGE)]
        last = list(
            {e.train_set: e for e in own if e.variant != "zero-shot"}.values()
        )  # the furthest from the baseline
        rises = change == "rises"
        for claim, values, form, judge in (
            ("sample efficiency rises", [e.efficiency for e in last], ".2f", lambda effect: above(effect, 1)),
            (
                f"average robustness {change}",
                [e.robustness for e in last],
                "+.1f",
                above if rises else lambda effect: within(effect, MARGIN),
            ),
        ):
            verdict = together([judge(value) if value else "undecided" for value in values]) if last else "not run"
            yield intervention, label(task), claim, "; ".join(_written(value, form) for value in values), verdict


def findings(results: Results) -> Table | None:
    if set(_scores(results)["intervention"]) == {"own"}:
        return None
    frame = pd.DataFrame(
        _findings(results), columns=["Intervention", "Task", "Published finding", "Our effect", "Verdict"]
    )
    caption = (
        f'The variant furthest from the baseline decides. "Unchanged" means an interval within ±{MARGIN:g} points. '
    )
    return Table(frame, "The findings of Liu et al. at this scale", caption + _scale(results))


def _figure(results: Results, intervention: str, title: str) -> Plot | None:
    scores = _scores(results)
    if (intervention == "own") != ("own" in set(scores["intervention"])):
        return None
    scores = scores[scores["intervention"] == intervention]
    settings = list(scores.groupby(["task", "train_set"], sort=False))
    shades = {variant: SERIES[place % len(SERIES)] for place, variant in enumerate(scores["variant"].unique())}
    caption = (
        "Lines are means over seeds; bands and dots are the seeds. Scores are F1 for QA, accuracy otherwise. "
        * bool(settings)
    )
    with panels(
        2 if settings else 1, len(settings) or 1, title, caption + _scale(results, intervention), (3.2, 2.3)
    ) as (figure, axes):
        if not settings:
            mark_missing(axes[0, 0])
            axes[0, 0].set(xlabel="In-distribution score", ylabel="Out-of-distribution score")
        for column, ((task, train_set), own) in enumerate(settings):
            top, bottom = axes[:, column]
            shifted = ", ".join(label(name) for name in own["eval_set"].unique() if name != AVERAGE)
            for variant, rows in own[own["eval_set"] == AVERAGE].groupby("variant", sort=False):
                _draw(top, bottom, rows, shades[variant], variant)
            sizes = _spaced(sorted(set(own["train_size"]) - {0}))
            top.set(
                xscale="log",
                title=f"Trained on {label(train_set)} ({label(task)})",
                xlabel="Training examples",
                ylabel="In-distribution score",
            )
            top.set_xticks(sizes, [f"{size:,}" for size in sizes])
            top.xaxis.set_minor_formatter(NullFormatter())
            bottom.set(xlabel="In-distribution score", ylabel="Mean shifted score")
            bottom.set_title(f"Shifted: {shifted}", fontsize=7)
    return figure


def _spaced(sizes: list[int]) -> list[int]:
    """Those far enough apart on a log axis for their labels not to touch."""
    kept = sizes[:1]
    for size in sizes[1:]:
        if size / kept[-1] >= (sizes[-1] / sizes[0]) ** (1 / 6):
            kept.append(size)
    return kept


def _draw(top: Any, bottom: Any, rows: pd.DataFrame, shade: str, variant: str) -> None:
    if not rows["train_size"].any():
        top.axhline(rows["inside"].mean(), color=shade, linestyle="--", label=variant)
        bottom.scatter(rows["inside"], rows["score"], color=shade, marker="*", s=70, zorder=3)
        return
    band(top, rows, "train_size", "inside", shade, variant, marker="o")
    means = rows.groupby("train_size")[["inside", "score"]].mean().sort_values("inside")
    bottom.plot(means["inside"], means["score"], "o-", color=shade)
    bottom.scatter(rows["inside"], rows["score"], color=shade, s=7, alpha=0.45, linewidths=0)


def prompting(results: Results) -> Plot | None:
    return _figure(results, "prompting", "Prompting (after Figure 2 of Liu et al.)")


def size(results: Results) -> Plot | None:
    return _figure(results, "size", "Model size (after Figure 3 of Liu et al.)")


def pretraining(results: Results) -> Plot | None:
    return _figure(results, "pretraining", "Amount of pre-training (after Figure 4 of Liu et al.)")


def own(results: Results) -> Plot | None:
    return _figure(results, "own", "Sample efficiency and robustness")
