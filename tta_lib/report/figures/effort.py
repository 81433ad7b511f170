"""What a judge's clicks buy."""

from typing import Any

import pandas as pd
from matplotlib.ticker import AutoLocator

from tta_lib.report import plots
from tta_lib.report.figures.chart import BAND, Chart, NamedFigure, Panel
from tta_lib.report.judged import for_each_judge
from tta_lib.report.results import Results
from tta_lib.report.tables.judges import gains


@NamedFigure
def by_effort(results: Results) -> Chart | None:
    if (runs := gains(results)).empty:
        return None
    runs = runs.assign(series=runs["series"].mask(runs["method"] == "gold", results.label("gold")))
    points = results.tables["curves"].query("effort > 0").merge(runs.drop(columns=["f1", "verdicts"], errors="ignore"))
    if points.empty:
        return None
    keys = ["folder", "backbone", "judge", "method", "series", "verdicts"]
    clicked, points = points["run"], _on_the_usual_targets(points, [*keys, "seed"])
    points = points.assign(
        gain=points["f1"] - points["best_source_f1"], clicks=points.groupby(keys)["effort"].transform("mean").round()
    )
    data = points.groupby([*keys, "clicks", "seed"], sort=False)["gain"].mean().reset_index()

    def draw(rows: pd.DataFrame, ax: Any, labels: Any, **look: Any) -> None:
        ax.axhline(0, color="black", linewidth=0.6)
        words = {"gain": "F1 over the best source"} | (labels or {})
        plots.curves(rows, "clicks", "gain", "series", ax=ax, legend=False, labels=words, **look)
        ax.xaxis.set_major_locator(AutoLocator())
        ax.xaxis.set_major_formatter("{x:,.0f}")

    panels = [Panel(title, rows, draw) for title, rows in for_each_judge(results, data)]
    caption = "A verdict is one click; a correction or a gold label is five. Gains are means over targets. "
    missing = runs["status"] != "finished"
    caption += BAND + _left_out(runs[missing | runs["run"].isin(clicked)], points)
    caption += results.scale(runs[missing | runs["target"].isin(points["target"])])
    return Chart("F1 against the judge's effort", caption, data, panels, share_y=True) if panels else None


def _on_the_usual_targets(points: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Means over different targets cannot lie on one plot."""
    targets = points.groupby(keys)["target"].transform(lambda own: " ".join(sorted(set(own))))
    usual = targets.groupby([points["folder"], points["backbone"]]).transform(lambda own: own.mode()[0])
    return points[targets == usual]


def _left_out(runs: pd.DataFrame, points: pd.DataFrame) -> str:
    line = ["folder", "backbone", "series", "judge", "seed"]
    drawn = runs["run"].isin(points["run"]).groupby([runs[key] for key in line]).transform("any")
    named = "; ".join(
        f"{series} (judge: {judge}), seeds {', '.join(map(str, sorted(set(own['seed']))))}"
        for (series, judge), own in runs[~drawn].groupby(["series", "judge"], sort=False)
    )
    return f"Left out, as they have not run on the same targets as the rest: {named}. " * bool(named)
