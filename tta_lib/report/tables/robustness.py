"""Which findings of the second paper held."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tta_lib.intervals import Interval
from tta_lib.report.results import Results
from tta_lib.report.stats.findings import above, together, within
from tta_lib.report.stats.robustness import AVERAGE, NEAR_CHANCE, Effect, all_effects, run_scores, scale
from tta_lib.report.tables.table import Table

MARGIN = 2.0  # points; what "unchanged" is taken to mean
# The paper's findings: an intervention, a task, and what happens to average robustness. All raise sample efficiency.
FINDINGS = (
    ("prompting", "nli", "rises"), ("prompting", "sentiment", "rises"),
    ("size", "sentiment", "rises"), ("size", "nli", "is unchanged"), ("size", "qa", "is unchanged"),
    ("pretraining", "nli", "rises"), ("pretraining", "sentiment", "rises"), ("pretraining", "qa", "is unchanged"),
)  # fmt: skip


def _written(effect: Interval | None, form: str) -> str:
    if effect is None:
        return "out of range"
    bounds = "no interval" if np.isnan(effect.low) else f"{effect.low:{form}} to {effect.high:{form}}"
    return f"{effect.mean:{form}} ({bounds})"


def _numbers(found: list[Effect]) -> pd.DataFrame:
    keys = Effect._fields[:6]
    rows = [
        (*e[:6], name, *(getattr(e, name) or (np.nan,) * 3)) for e in found for name in ("efficiency", "robustness")
    ]
    return pd.DataFrame(rows, columns=[*keys, "measure", "effect", "low", "high"])


def effects(results: Results) -> Table:
    rows = [
        (
            e.intervention,
            results.label(e.train_set),
            f"{e.variant} against {e.baseline}",
            results.label(e.eval_set),
            *((e.note, _written(e.efficiency, ".2f")) if e.eval_set == AVERAGE else ("", "")),
            _written(e.robustness, "+.1f"),
        )
        for e in sorted(all_effects(results), key=lambda effect: effect.intervention)
    ]
    columns = [
        "Intervention", "Trained on", "Comparison", "Shifted set", "Examples needed", "Sample efficiency (×)",
        "Effective robustness",
    ]  # fmt: skip
    caption = (
        "Efficiency is how many times the examples the baseline needs; robustness is the out-of-distribution gap in "
        "points. Both are means over the in-distribution scores that the two curves share, with 95% intervals from "
        "drawing the evaluation examples and each size's seeds again. "
    )
    title, frame = "Sample efficiency and effective robustness", pd.DataFrame(rows, columns=columns)
    return Table(frame, title, caption + scale(results), _numbers(all_effects(results)), headings=3)


def _findings(results: Results) -> Iterator[tuple[str, ...]]:
    for intervention, task, change in FINDINGS:
        own = [e for e in all_effects(results) if (e.intervention, e.task, e.eval_set) == (intervention, task, AVERAGE)]
        last = list({e.train_set: e for e in own if e.variant != "zero-shot"}.values())  # furthest from the baseline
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
            each = [
                judge(value) if value and not e.near_chance else "undecided"
                for e, value in zip(last, values, strict=True)
            ]
            verdict = together(each) if last else "not run"
            yield (
                intervention,
                results.label(task),
                claim,
                "; ".join(
                    _written(value, form) + ", near chance" * e.near_chance
                    for e, value in zip(last, values, strict=True)
                ),
                verdict,
            )


def findings(results: Results) -> Table | None:
    if set(run_scores(results)["intervention"]) == {"own"}:
        return None
    frame = pd.DataFrame(
        _findings(results), columns=["Intervention", "Task", "Published finding", "Our effect", "Verdict"]
    )
    caption = (
        f'The variant furthest from the baseline decides. "Unchanged" means an interval within ±{MARGIN:g} points. '
        f"Curves that are mostly compared within {NEAR_CHANCE:g} points of guessing are near chance, and "
        "decide nothing. "
    )
    numbers = _numbers([effect for effect in all_effects(results) if effect.eval_set == AVERAGE])
    return Table(frame, "The findings of Liu et al. at this scale", caption + scale(results), numbers, headings=1)
