"""The first release's drawing helpers. `report.plots` and `report.figures.chart` do their work in the kit."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd

from tta_lib.names import label
from tta_lib.report import plots, style
from tta_lib.report.figures.chart import BAND, POINTS, Chart, Panel  # noqa: F401
from tta_lib.report.figures.kinds import bars_by_target
from tta_lib.report.results import Results
from tta_lib.report.style import Plot, colour, in_order

Draw = Callable[[Any, pd.DataFrame], None]


@contextmanager
def panels(
    rows: int, columns: int, title: str, caption: str, size: tuple[float, float] = (2.5, 2.2), legend: bool = True
) -> Iterator[tuple[Plot, np.ndarray]]:
    with matplotlib.rc_context(style.rc()):
        width = max(6.5, size[0] * columns)
        figure = Plot(figsize=(width, size[1] * rows + 1), layout="constrained")
        body: Any = figure.subfigures()
        yield figure, body.subplots(rows, columns, squeeze=False)
        figure.suptitle(title)
        figure.supxlabel(textwrap.fill(caption, int(width * 17)), x=0.01, ha="left", size="small")
        if legend and (entries := plots.legend_entries(*figure.axes)):
            body.legend(entries.values(), entries, loc="outside upper center", ncols=3)


def by_target(results: Results, runs: pd.DataFrame, title: str, caption: str, x: str, y: str, draw: Draw) -> Plot:
    def drawn(own: pd.DataFrame, ax: Any, **look: Any) -> None:
        ax.set(xlabel=x, ylabel=y)
        draw(ax, own) if own["f1"].notna().any() else style.mark_missing(ax)

    cells = runs.groupby(["backbone", "target"], sort=False)
    each = [Panel(", ".join(map(label, key)), own, drawn) for key, own in cells]
    return Chart(title, caption + results.scale(runs), runs, each).plot()


def band(ax: Any, rows: pd.DataFrame, x: str, y: str, color: str, name: str, ticks: bool = False, **style: Any) -> None:
    if len(rows) and y in rows:
        points = rows.groupby(x)[y].agg(["mean", "min", "max"])
        ax.plot(points["mean"], color=color, label=name, **style)
        spread = ax.vlines if ticks or len(points) == 1 else ax.fill_between
        spread(points.index, points["min"], points["max"], color=color, alpha=0.2)


def method_bands(ax: Any, rows: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    for method in in_order(rows["method"]):
        band(ax, rows[rows["method"] == method], x, y, colour(method, rows["method"]), label(method), **style)


def best_source_line(ax: Any, runs: pd.DataFrame) -> None:
    ax.axhline(runs["best_source_f1"].mean(), color=colour("best-source"), ls="--", lw=1.2, label=label("best-source"))


def bars(ax: Any, runs: pd.DataFrame, groups: Sequence[str], methods: Sequence[str], by: str = "target") -> None:
    chosen = runs[runs[by].isin(groups) & runs["method"].isin(methods)]
    plots.bars(chosen, by, "f1", "method", ax=ax, order=[*groups, *methods], legend=False)


def bar_figure(results: Results, runs: pd.DataFrame, title: str, caption: str) -> Plot | None:
    chart = bars_by_target(results, runs, title, caption)
    return chart.plot() if chart else None
