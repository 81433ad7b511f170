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
    # Only points that have the same targets can lie on one plot.
    targets = points.groupby(keys)["target"].transform(lambda own: " ".join(sorted(set(own))))
    points = points[
        targets == targets.groupby([points["folder"], points["backbone"]]).transform(lambda own: own.mode()[0])
    ]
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
    caption += BAND + results.scale(runs[runs["run"].isin(points["run"])])
    return Chart("F1 against the judge's effort", caption, data, panels) if panels else None
