"""The usual table: a row for each method, a column for each target, and stars against a baseline."""

import math
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from tta_lib.report import pairing
from tta_lib.report.results import Results
from tta_lib.report.tables.number import Number, with_best
from tta_lib.report.tables.table import SPREAD, Table


def by_target(
    results: Results,
    runs: pd.DataFrame,
    value: str = "f1",
    *,
    form: str = ".1f",
    under: Sequence[str] = (),
    baseline: str | None = None,
    differences: bool = False,
) -> Table:
    """`runs` come from `select`. Rows stand `under` these columns; `differences` adds each row's from the baseline."""
    keys = ["setup", *under, "series"]
    targets = list(runs["target"].sort_values(key=results.ranks).unique())
    rival = results.where(method=baseline).runs if baseline else runs.iloc[:0]
    compared = "f1" if value == "gain" else value  # partners start alike, and F1 is known for each question
    each, overall = (_differences(results, runs, rival, by, compared) for by in ([*keys, "target"], keys))
    names = [f"{name} (target)" if name in keys else name for name in targets]

    rows = {}
    for key, own in runs.groupby(keys, sort=False):
        cells = [
            Number.of_seeds(own[value][own["target"] == target], form, each.get((*key, target), _NONE).significant)
            for target in targets
        ]
        row = dict(zip(names, cells, strict=True))
        if len(targets) > 1 and compared == "f1":
            mean = math.nan if own[value].isna().any() else sum(cell.value for cell in cells) / len(cells)
            row["Mean"] = Number(mean, form, significant=overall.get(key, _NONE).significant, best=False)
        if baseline and differences:
            row[f"Over {results.label(baseline)}"] = replace(overall.get(key, _NONE), significant=False)
        rows[key] = row
    frame = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=keys)).reset_index()
    frame = frame.iloc[frame.groupby(keys[:-1], sort=False).ngroup().argsort(kind="stable")]

    caption = f"{SPREAD}The best value is bold."
    if baseline:
        caption += f" * differs from {results.label(baseline)} (p < 0.05, paired, with Holm's correction)."
        if differences:
            caption += " Differences are means over a row's targets, with 95% intervals over dev questions and seeds."
        caption += f" {pairing.left_out(runs[runs['method'] != baseline], rival)}"
    return Table(with_best(frame, len(keys) - 1), "", caption.strip(), runs, headings=len(keys) - 1)


_NONE = Number(math.nan)


def _differences(results: Results, runs: pd.DataFrame, rival: pd.DataFrame, by: list[str], value: str) -> dict:
    """A row that has several baselines gets none."""
    found = results.differences(runs, rival[results.runs.columns], by, value).drop_duplicates(by, keep=False)
    return {
        tuple(row[key] for key in by): Number(
            row["difference"], "+z.1f", low=row["low"], high=row["high"], significant=row["p"] < 0.05
        )
        for row in found.to_dict("records")
    }
