"""Fitting any matplotlib or seaborn figure to a width, with text that is legible and does not collide."""

import math
import textwrap
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import matplotlib
import numpy as np
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from matplotlib.ticker import NullLocator

from tta_lib.errors import InputError
from tta_lib.report.style import find_glyphs

FULL_WIDTH = 6.9  # inches, across a two-column page
_GAP = 0.06  # inches, around a title, a legend and a caption
Word = Callable[[Any], str]


def reword(drawn: Any, label: Word, heading: Word) -> None:
    """Put printed names in place of the values and column names that seaborn wrote."""
    for key, ax in getattr(drawn, "axes_dict", {}).items():
        if " = " in ax.get_title():  # seaborn's own title
            ax.set_title(", ".join(map(label, key if isinstance(key, tuple) else [key])))
    for side in ("xaxis", "yaxis"):
        axes = [getattr(ax, side) for ax in drawn.figure.axes]
        # Of its facets, seaborn only labels the outer ones.
        outer = max((axis.get_label_text() for axis in axes), key=len) if hasattr(drawn, "axes_dict") else ""
        for axis in axes:
            axis.set_label_text(
                heading(axis.get_label_text() or outer), visible=bool(outer) or axis.label.get_visible()
            )
            if axis.units is not None:  # categories
                names = axis.get_major_formatter().format_ticks(axis.get_ticklocs())
                axis.set_ticks(axis.get_ticklocs(), list(map(label, names)))


def fit(
    figure: Any, width: float, height: float | None, panel: tuple[float, float], title: str, caption: str, label: Word
) -> None:
    """Reflow the panels, each at least `panel` inches, under a title and one legend and over a caption."""
    if not 1.5 <= width <= 100:
        raise InputError(f"width is in inches, from 1.5 to 100, not {width!r}. A column of 241 pt is 3.3 inches.")
    pyplot.close(figure)
    FigureCanvasAgg(figure)
    entries = legend_entries(figure.axes)
    for own in filter(None, [*figure.legends, *(ax.get_legend() for ax in figure.axes)]):
        for text, handle in zip(own.get_texts(), own.legend_handles, strict=True):
            entries.setdefault(text.get_text(), handle)
        own.remove()
    size = matplotlib.rcParams["font.size"]
    rows, panels = 1, width * figure.get_figheight() / figure.get_figwidth()
    grid = _is_a_grid(figure)
    if grid:
        rows = _reflow(figure, columns=max(1, int(width / (panel[0] * size / 8))))
        panels = rows * panel[1] * size / 8
    figure.set_size_inches(width, panels)

    above = [figure.text(0.5, 1, title, ha="center", va="top", size="large", weight="bold")] if title else []
    below = [figure.text(0.01, 0, caption, va="bottom", size=max(6, 0.85 * size), color="#333333")] if caption else []
    find_glyphs(figure)
    for text in figure.texts:
        _wrap(text, 0.97 * figure.bbox.width)
    under_title = _inches(above)
    legend = _legend(figure, {label(name): handle for name, handle in entries.items()})
    top, bottom = under_title + _inches(legend), _inches(below)

    def place(total: float) -> None:
        figure.set_figheight(total)
        if grid or figure.get_constrained_layout():
            figure.set_layout_engine("constrained", rect=(0, bottom / total, 1, 1 - (top + bottom) / total))
        else:  # constrained layout cannot take over a colour bar
            figure.set_layout_engine("tight", rect=(0, bottom / total, 1, 1 - top / total))
        for text in above:
            text.set_y(1 - _GAP / 2 / total)
        for each in legend:
            each.set_bbox_to_anchor((0.5, 1 - under_title / total))

    place(height or panels + top + bottom)
    taken = _part_texts(figure)
    place(height or panels + top + bottom + rows * taken)  # what wrapping and turning took, the panels get back


def legend_entries(axes: Iterable[Any]) -> dict[str, Any]:
    """By hand, as matplotlib leaves out a label that starts with an underscore."""
    drawn = [artist for ax in axes for artist in (*ax.patches, *ax.lines, *ax.collections)]
    named = {artist.get_label(): artist for artist in drawn}
    return {name: artist for name, artist in named.items() if name and not name.startswith(("_child", "_nolegend"))}


def _is_a_grid(figure: Any) -> bool:
    """Whether each panel has one cell to itself. A figure with a colour bar or twin axes keeps its arrangement."""
    cells = [ax.get_subplotspec() for ax in figure.axes]
    return len(set(cells)) == len(cells) and all(cell and cell.num1 == cell.num2 for cell in cells)


def _reflow(figure: Any, columns: int) -> int:
    """Drop the empty panels, deal the rest into rows, and return how many there are."""
    for ax in figure.axes:
        if not np.isfinite(ax.dataLim.bounds).all():
            ax.remove()
    rows = math.ceil(len(figure.axes) / columns)
    grid = figure.add_gridspec(rows, math.ceil(len(figure.axes) / rows))
    for ax, slot in zip(figure.axes, grid, strict=False):
        ax.set_subplotspec(slot)
        for axis, side in ((ax.xaxis, "labelbottom"), (ax.yaxis, "labelleft")):
            axis.set_tick_params(labelsize=axis.get_major_ticks(1)[0].label1.get_size(), **{side: True})
        if ax.xaxis.units is None and ax.lines and not ax.containers:  # lines, and not the whiskers of bars
            _number_ticks(ax)
    return rows


def _number_ticks(ax: Any) -> None:
    """Where there are few values, such as noise rates, each gets a tick."""
    lines = [line for each in ax.get_shared_x_axes().get_siblings(ax) for line in each.lines]
    values = sorted({x for line in lines if line.get_transform() == line.axes.transData for x in line.get_xdata()})
    few_and_round = len(values) <= 6 and all(value % 1 == 0 or float(f"{value:.2g}") == value for value in values)
    if values and (few_and_round or ax.get_xscale() == "log"):
        ax.set_xticks(values)
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter("{x:,g}")


def _legend(figure: Any, entries: dict[str, Any]) -> list[Any]:
    """In as few lines as fit."""
    for lines in range(1, len(entries) + 1):
        columns = math.ceil(len(entries) / lines)
        legend = figure.legend(entries.values(), entries, loc="upper center", ncols=columns, borderaxespad=0)
        find_glyphs(legend)
        for text in legend.get_texts():
            _wrap(text, figure.bbox.width - 0.7 * figure.dpi)
        if columns == 1 or legend.get_window_extent().width < 0.98 * figure.bbox.width:
            return [legend]
        legend.remove()
    return []


def _inches(artists: list[Any]) -> float:
    return sum(artist.get_window_extent().height / artist.figure.dpi + _GAP for artist in artists)


def _wrap(text: Text, room: float, along: str = "width") -> None:
    words = text.get_text()
    letters = len(words)
    while letters > 6 and getattr(text.get_window_extent(), along) > room:
        letters = min(letters - 1, int(letters * room / getattr(text.get_window_extent(), along)))
        text.set_text(textwrap.fill(words, max(letters, 6), break_on_hyphens=False))


def _part_texts(figure: Any) -> float:
    """Constrained layout neither wraps nor turns text. Do that, and return the inches that it took from a panel."""

    def margin() -> float:
        return max(ax.get_tightbbox().height - ax.bbox.height for ax in figure.axes) / figure.dpi

    for ax in figure.axes:
        if ax.yaxis.units is not None:
            ticks = ax.get_yticklabels()
            for tick in ticks:
                _wrap(tick, 0.4 * figure.bbox.width / ax.get_gridspec().ncols)
            ax.set_yticks(ax.get_yticks(), [tick.get_text() for tick in ticks])
    figure.get_layout_engine().execute(figure)
    before = margin()
    for ax in figure.axes:
        _wrap(ax.title, ax.bbox.width)
        _wrap(ax.xaxis.label, ax.bbox.width)
        _wrap(ax.yaxis.label, 1.15 * ax.bbox.height, "height")
        _part_ticks(ax)
    return margin() - before


def _part_ticks(ax: Any) -> None:
    """Where the x axis's labels touch, drop some of its numbers, or turn its names."""
    low, high = sorted(ax.get_xlim())
    ticks = [tick for tick in ax.get_xticklabels() if low <= tick.get_position()[0] <= high]
    boxes = [tick.get_window_extent().padded(ax.figure.dpi / 48) for tick in ticks]
    if not any(left.x1 > right.x0 for left, right in pairwise(boxes)):
        return
    if ax.xaxis.units is not None or not ax.lines:
        steep = ax.bbox.width / len(ticks) < 1.6 * boxes[0].height
        ax.tick_params("x", rotation=90 if steep else 35, labelrotation_mode="xtick")
        return
    kept = [0]
    for at, box in enumerate(boxes):
        if box.x0 > boxes[kept[-1]].x1:
            kept.append(at)
    ax.set_xticks([ticks[at].get_position()[0] for at in kept])
