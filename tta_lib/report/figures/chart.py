"""A figure before it is drawn, and its layout at any width."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import update_wrapper
from itertools import cycle, pairwise
from typing import Any, NamedTuple

import matplotlib
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from tta_lib.errors import InputError
from tta_lib.report import plots, style
from tta_lib.report.results import Results
from tta_lib.report.style import Plot

FULL_WIDTH = 6.9  # inches, across a two-column page
BAND = "Lines are means over seeds; bands run from the lowest seed to the highest. "
POINTS = "Bars are means; points are seeds. "


class Panel(NamedTuple):
    title: str
    rows: pd.DataFrame
    draw: Callable[..., Any]
    """Called as the functions of `plots` are, with the rows and `ax`, `palette`, `labels` and `order`."""


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    caption: str
    data: pd.DataFrame
    panels: Sequence[Panel]
    size: tuple[float, float] = (2.1, 1.8)
    """A panel's least width and its height, in inches."""
    most_columns: int = 4
    coloured_by: str = "method"
    """The column by whose values a palette names the colours of `series`."""
    share_y: bool = False

    def plot(
        self, width: float = FULL_WIDTH, height: float | None = None, title: bool | str = True,
        caption: bool | str = True, palette: plots.Palette = None, labels: plots.Labels = None,
        order: Sequence[str] = (), rc: Mapping[str, Any] | None = None,
    ) -> Plot:  # fmt: skip
        if not 1.5 <= width <= 100:
            raise InputError(f"width is in inches, from 1.5 to 100, not {width!r}. A column of 241 pt is 3.3 inches.")
        with matplotlib.rc_context(style.rc(rc)):
            scale = matplotlib.rcParams["font.size"] / 8
            columns = max(1, min(self.most_columns, int(width / self.size[0] / scale)))
            rows = math.ceil(len(self.panels) / columns)
            figure = Plot(figsize=(width, rows * self.size[1] * scale), layout="none")
            FigureCanvasAgg(figure)
            text = caption if isinstance(caption, str) else self.caption
            figure.caption = f"{title if isinstance(title, str) else self.title}. {text}"
            body: Any = figure.subfigures()
            grid = body.add_gridspec(rows, math.ceil(len(self.panels) / rows))
            shades = self._colours(palette)
            for place, panel in enumerate(self.panels):
                shared = body.axes[0] if self.share_y and place else None
                ax = body.add_subplot(grid[place], title=panel.title, sharey=shared)
                if panel.rows.empty:
                    style.mark_missing(ax)
                else:
                    own = shades if "series" in panel.rows else palette
                    panel.draw(panel.rows, ax=ax, palette=own, labels=labels, order=order)
            around = _legend(body, list(shades), width)
            if title:
                around.append(figure.suptitle(title if isinstance(title, str) else self.title))
            if caption:
                small = max(6, 0.85 * matplotlib.rcParams["font.size"])
                around.append(figure.supxlabel(text, x=0.01, ha="left", size=small, color="#333333"))
            style.find_glyphs(figure)
            for written in figure.texts:
                _wrap(written, 0.97 * figure.bbox.width)
            extra = sum(artist.get_window_extent().height / figure.dpi + 0.08 for artist in around)
            figure.set_figheight(height or figure.get_figheight() + extra)
            _lay_out(figure, grow=height is None)
        return figure

    def _colours(self, palette: plots.Palette) -> dict[str, Any]:
        """A method's first series has the method's colour, and each further one a colour of its own."""
        if "series" not in self.data:
            return {}
        first = self.data.drop_duplicates("series")
        keys = first[self.coloured_by].where(~first[self.coloured_by].duplicated(), first["series"])
        named = palette if isinstance(palette, Mapping) else {}
        usual = not palette or isinstance(palette, Mapping)
        spare = style.variants_beside(first[self.coloured_by])
        further = dict(zip(first["series"][keys != first[self.coloured_by]], cycle(spare), strict=False))
        shades = plots.colours(keys, {**further, **named} if usual else palette)
        return {series: named.get(series, shades[key]) for series, key in zip(first["series"], keys, strict=True)}


class NamedFigure:
    """Decorates a function from results to a `Chart`. Calling the result draws it."""

    def __init__(self, chart: Callable[[Results], Chart | None]) -> None:
        self.chart = chart
        update_wrapper(self, chart)

    def __call__(self, results: Results, **look: Any) -> Plot | None:
        chart = self.chart(results)
        return chart.plot(labels=results.all_labels, order=results.order, **look) if chart else None


def _legend(body: Any, first: list[str], width: float) -> list[Any]:
    """One legend above the panels, in as many columns as fit."""
    entries = plots.legend_entries(*body.axes)
    names = [name for name in dict.fromkeys([*first, *entries]) if name in entries]
    for columns in sorted({math.ceil(len(names) / rows) for rows in range(1, len(names) + 1)}, reverse=True):
        legend = body.legend([entries[name] for name in names], names, loc="outside upper center", ncols=columns)
        style.find_glyphs(legend)
        for text in legend.get_texts():
            _wrap(text, (width - 0.7) * body.dpi)
        if columns == 1 or legend.get_window_extent().width < 0.98 * body.bbox.width:
            return [legend]
        legend.remove()
    return []


def _wrap(text: Text, room: float, along: str = "width") -> None:
    words = text.get_text()
    letters = len(words)
    while letters > 6 and (size := getattr(text.get_window_extent(), along)) > room:
        letters = min(letters - 1, int(letters * room / size))
        text.set_text(textwrap.fill(words, max(letters, 6), break_on_hyphens=False))


def _lay_out(figure: Plot, grow: bool) -> None:
    """Constrained layout places the panels. It neither wraps nor turns text, so that is done between two passes."""
    figure.set_layout_engine("constrained")
    for ax in figure.axes:
        ticks, room = ax.get_yticklabels(), 0.4 * figure.bbox.width / ax.get_gridspec().ncols  # type: ignore[union-attr]
        if any(tick.get_window_extent().width > room for tick in ticks):
            for tick in ticks:
                _wrap(tick, room)
            ax.set_yticks(ax.get_yticks(), [tick.get_text() for tick in ticks])
    figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
    before = _margins(figure)
    for ax in figure.axes:
        _wrap(ax.title, ax.bbox.width)
        _wrap(ax.xaxis.label, ax.bbox.width)
        _wrap(ax.yaxis.label, 1.15 * ax.bbox.height, "height")
        _part_ticks(ax)
    if grow:  # what wrapping and turning took, the panels get back
        figure.set_figheight(figure.get_figheight() + (_margins(figure) - before) / figure.dpi)


def _margins(figure: Plot) -> float:
    """The height of the text above and below the panels, over all rows."""
    rows = figure.axes[0].get_gridspec().nrows  # type: ignore[union-attr]
    return rows * max(ax.get_tightbbox().height - ax.bbox.height for ax in figure.axes)  # type: ignore[union-attr]


def _part_ticks(ax: Any) -> None:
    """Where the x axis's labels touch, drop some of its numbers, or turn its names."""
    low, high = sorted(ax.get_xlim())
    ticks = [tick for tick in ax.get_xticklabels() if low <= tick.get_position()[0] <= high]
    boxes = [tick.get_window_extent().padded(ax.figure.dpi / 48) for tick in ticks]
    if not any(left.x1 > right.x0 for left, right in pairwise(boxes)):
        return
    if ax.lines:
        kept = [0]
        for place, box in enumerate(boxes):
            kept += [place] * bool(box.x0 > boxes[kept[-1]].x1)
        ax.set_xticks([ticks[at].get_position()[0] for at in kept], [ticks[at].get_text() for at in kept])
    else:
        steep = ax.bbox.width / len(ticks) < 1.6 * boxes[0].height
        ax.tick_params("x", rotation=90 if steep else 35, labelrotation_mode="xtick")
