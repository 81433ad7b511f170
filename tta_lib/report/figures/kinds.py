"""The two charts that most named figures are: bars by target, and a panel of curves for each target."""

from typing import Any

import pandas as pd

from tta_lib.report import plots
from tta_lib.report.figures.chart import BAND, POINTS, Chart, Panel
from tta_lib.report.judged import UNJUDGED, for_each_judge, judge_of, labelled_by_judge
from tta_lib.report.results import PANEL, Results
from tta_lib.report.style import ORACLE, colour

KEYS = ["folder", "backbone", "target", "method", "series", "seed"]


def oracle_note(runs: pd.DataFrame) -> str:
    return ORACLE * bool(runs["oracle_selected"].any())


def bars_by_target(results: Results, runs: pd.DataFrame, title: str, caption: str = "") -> Chart | None:
    if runs.empty:
        return None
    targets = results.in_order(runs["target"])

    def draw(rows: pd.DataFrame, order: Any, **look: Any) -> None:
        plots.bars(rows, "target", "f1", "series", order=targets, legend=False, **look)

    if len(set(judge_of(runs)) - set(UNJUDGED.values())) > 1:
        data = labelled_by_judge(results, runs)[[*KEYS, "judge", "f1"]]
        parts = [(heading, _on_judged_targets(rows)) for heading, rows in for_each_judge(results, data)]
    else:
        data = results.labelled(runs)[[*KEYS, "f1"]]
        parts = [(results.setup(*key), rows) for key, rows in data.groupby(["folder", "backbone"], sort=False)]
    panels = [Panel(heading, rows, draw) for heading, rows in parts]
    width = max(2.6, 0.13 * len(targets) * data["series"].nunique())
    return Chart(title, POINTS + oracle_note(runs) + caption + results.scale(runs), data, panels, (width, 2.0))


def _on_judged_targets(rows: pd.DataFrame) -> pd.DataFrame:
    """A baseline alone has nothing to be compared with."""
    return rows[rows["target"].isin(rows["target"][~rows["judge"].isin(UNJUDGED.values())])]


def curves_by_target(
    results: Results, runs: pd.DataFrame, table: str, x: str, y: str, title: str, caption: str = "", **options: Any
) -> Chart | None:
    """`runs` are `labelled`, and `table` holds `x` and `y`. Where `y` is dev F1, a line marks the best source."""
    best = runs.groupby(PANEL)["best_source_f1"]
    level = y == "f1" and (best.max() - best.min()).max() < 0.5  # or a panel's runs have different sources
    if level and (runs["method"] != "best-source").any():
        runs = runs[runs["method"] != "best-source"]
    if runs.empty:
        return None
    rows = runs if table == "runs" else results.detail(table, runs)
    data = rows[[*KEYS, x, y, *["best_source_f1"] * bool(level)]].dropna(subset=[y])

    def draw(own: pd.DataFrame, ax: Any, order: Any, **look: Any) -> None:
        plots.curves(own, x, y, "series", ax=ax, legend=False, **look, **options)
        if level:
            line = {"color": colour("best-source"), "linestyle": (0, (5, 2)), "linewidth": 1, "zorder": 1}
            ax.axhline(own["best_source_f1"].mean(), label=results.label("best-source"), **line)

    panels = [
        Panel(
            f"{results.setup(*key)}, {results.label(target)}", data[(data[PANEL] == [*key, target]).all(axis=1)], draw
        )
        for key, own in runs.groupby(["folder", "backbone"], sort=False)
        for target in results.in_order(own["target"])
    ]
    return Chart(title, caption + BAND + results.scale(runs), data, panels)
