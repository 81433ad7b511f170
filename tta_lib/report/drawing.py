"""The few kinds of panel that the figures are made of."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tta_lib.report.results import Results
from tta_lib.report.style import Plot, colour, in_order, label, mark_missing, panels

BAND = "Lines are means over seeds; bands or vertical lines run from the lowest seed to the highest. "
POINTS = "Bars are means; points are seeds. "
Draw = Callable[[Any, pd.DataFrame], None]


def by_target(results: Results, runs: pd.DataFrame, title: str, caption: str, x: str, y: str, draw: Draw) -> Plot:
    """A panel for each backbone and target, drawn from that cell's runs."""
    cells = list(runs.groupby(["backbone", "target"], sort=False))
    columns = len(cells) if len(cells) <= 3 else 2 if len(cells) == 4 else 3
    rows = -(-len(cells) // columns)
    with panels(rows, columns, title, caption + results.scale(runs), size=(3.0, 2.0)) as (figure, axes):
        for ax, ((backbone, target), own) in zip(axes.flat, cells, strict=False):
            ax.set(title=f"{label(backbone)}, {label(target)}", xlabel=x, ylabel=y)
            draw(ax, own) if own["f1"].notna().any() else mark_missing(ax)
        for ax in axes.flat[len(cells) :]:
            ax.set_visible(False)
    return figure


def band(ax: Any, rows: pd.DataFrame, x: str, y: str, color: str, name: str, ticks: bool = False, **style: Any) -> None:
    """The mean over seeds, and their range: as a band, or as `ticks` where bands would hide each other."""
    if not len(rows) or y not in rows:
        return
    points = rows.groupby(x)[y].agg(["mean", "min", "max"])
    ax.plot(points.index, points["mean"], color=color, label=name, **style)
    if ticks or len(points) == 1:
        ax.vlines(points.index, points["min"], points["max"], color=color, alpha=0.45, linewidth=0.7)
    else:
        ax.fill_between(points.index, points["min"], points["max"], color=color, alpha=0.15, linewidth=0)


def method_bands(ax: Any, rows: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    for method in in_order(rows["method"]):
        band(ax, rows[rows["method"] == method], x, y, colour(method, rows["method"]), label(method), **style)


def best_source_line(ax: Any, runs: pd.DataFrame) -> None:
    ax.axhline(runs["best_source_f1"].mean(), color=colour("best-source"), ls="--", lw=1.2, label=label("best-source"))


def bars(ax: Any, runs: pd.DataFrame, groups: Sequence[str], methods: Sequence[str], by: str = "target") -> None:
    """Grouped bars of F1 from zero, with a point for each seed."""
    width = 0.84 / len(methods)
    for place, method in enumerate(methods):
        for centre, group in enumerate(groups):
            planned = runs["f1"][(runs["method"] == method) & (runs[by] == group)]
            x, done = centre - 0.42 + width * (place + 0.5), planned.dropna()
            if len(done):
                ax.bar(x, done.mean(), width * 0.92, color=colour(method, methods), label=label(method), linewidth=0)
                spread = np.linspace(-0.22, 0.22, len(done) + 2)[1:-1] * 2 * width
                ax.scatter(x + spread, done, s=7, color="white", edgecolors="black", linewidths=0.5, zorder=3)
            elif len(planned):
                ax.text(
                    x,
                    0.02,
                    "missing",
                    rotation=90,
                    ha="center",
                    fontsize=6,
                    color="#777777",
                    transform=ax.get_xaxis_transform(),
                )
    ax.set_xticks(range(len(groups)), [label(group) for group in groups])
    ax.set(ylabel="Dev F1", xlim=(-0.5, len(groups) - 0.5))
    ax.grid(axis="y", color="#e6e6e6")
    ax.set_axisbelow(True)


def bar_figure(results: Results, runs: pd.DataFrame, title: str, caption: str) -> Plot:
    backbones = list(runs.groupby("backbone", sort=False))
    width = min(10.5, 4.5 + runs["target"].nunique())
    with panels(len(backbones), 1, title, POINTS + caption + results.scale(runs), size=(width, 2.5)) as (figure, axes):
        for ax, (backbone, own) in zip(axes.flat, backbones, strict=True):
            bars(ax, own, own["target"].unique(), in_order(own["method"]))
            ax.set(title=label(backbone), xlabel="Target")
    return figure
