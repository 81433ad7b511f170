"""Three kinds of plot for any tidy frame. They know no study, and save nothing.

Each returns its axes, and takes:

- `ax`: where to draw; by default pyplot's current axes.
- `palette`: colours by name, a list of colours, or a seaborn palette's name.
- `labels`: your own words for values and columns, such as `{"co-ucb": "Baseline", "f1": "F1"}`.
- `order`: values that come first.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib
import pandas as pd
import seaborn
from matplotlib.patches import Rectangle
from matplotlib.ticker import NullLocator

from tta_lib.errors import InputError, unknown
from tta_lib.names import label
from tta_lib.report.style import METHODS, SERIES, find_glyphs

__all__ = ["bars", "curves", "heatmap"]
Palette = Mapping[Any, Any] | Sequence[Any] | str | None
Labels = Mapping[Any, str] | None
_AXES = {
    "f1": "Dev F1", "online_f1": "Online F1", "mean": "Mean reward", "count": "Verdicts", "difference": "Difference",
    "true": "True verdict", "given": "Given verdict", "source_size": "Training examples for each source",
    "train_size": "Training examples", "inside": "In-distribution score", "shifted": "Mean shifted score",
}  # fmt: skip
_MARKERS, _DASHES = "os^DvPX*", ("-", "--", "-.", ":")


def bars(
    frame: pd.DataFrame, x: str, y: str, hue: str | None = None, *, ax: Any = None, palette: Palette = None,
    labels: Labels = None, order: Sequence[Any] = (), horizontal: bool = False, legend: bool = True,
) -> Any:  # fmt: skip
    """A bar for the mean of `y` in each group of `x` and `hue`.

    Each row is a point on its bar. Where the frame has `low` and `high`, they are drawn as an interval instead.
    """
    ax, shades = _prepared(frame, ax, (x, y, hue), palette, order)
    groups, hues = _in_order(frame[x], order), [name for name in shades if not hue or name in set(frame[hue])]
    rows = pd.DataFrame({"at": frame[x].map(groups.index), "hue": frame[hue] if hue else None, "value": frame[y]})
    place, width = ("y", "x") if horizontal else ("x", "y"), 0.8 / len(hues)
    rows = rows.reset_index(drop=True).assign(slot=rows["hue"].map(hues.index).to_numpy() if hue else 0)
    rows["centre"] = rows["at"] - 0.4 + width * (rows["slot"] + 0.5)
    seaborn.barplot(
        rows, **dict(zip(place, ("at", "value"), strict=True)), hue="slot", hue_order=range(len(hues)), dodge=True,
        order=range(len(groups)), palette=[shades[name] for name in hues], orient=place[0], errorbar=None,
        saturation=1, gap=0.08, linewidth=0, legend=False, ax=ax,
    )  # fmt: skip
    if _has_interval(frame):
        (ax.hlines if horizontal else ax.vlines)(rows["centre"], frame["low"], frame["high"], color="black", lw=0.9)
    elif (same := rows.groupby("centre")["value"]).size().max() > 1:
        spread = rows["centre"] + width * 0.7 * ((same.cumcount() + 0.5) / same.transform("size") - 0.5)
        points = dict(zip(place, (spread, rows["value"]), strict=True))
        ax.scatter(**points, s=5, color="white", edgecolors="black", linewidths=0.4, zorder=3)
    for centre in rows.groupby("centre")["value"].count().loc[lambda count: count == 0].index if not horizontal else ():
        ax.text(centre, 0.02, "missing", rotation=90, ha="center", size=6, transform=ax.get_xaxis_transform())
    for name in hues if hue else ():
        ax.add_artist(Rectangle((0, 0), 0, 0, color=shades[name], linewidth=0, label=_word(name, labels)))
    getattr(ax, f"{place[0]}axis").set_ticks(
        range(len(groups)), [_word(name, labels) for name in groups], parse_math=False
    )
    ax.set_ylim(len(groups) - 0.5, -0.5) if horizontal else ax.set_xlim(-0.5, len(groups) - 0.5)
    return _finished(ax, *((y, x) if horizontal else (x, y)), labels, legend)


def curves(
    frame: pd.DataFrame, x: str, y: str, hue: str | None = None, *, ax: Any = None, palette: Palette = None,
    labels: Labels = None, order: Sequence[Any] = (), log: bool = False, legend: bool = True,
) -> Any:  # fmt: skip
    """A line through the mean of `y` at each `x`, for each `hue`.

    A band runs from the lowest row to the highest, or from `low` to `high` where the frame has them.
    """
    ax, shades = _prepared(frame, ax, (x, y, hue), palette, order)
    for (name, shade), marker, dashes in zip(shades.items(), cycle(_MARKERS), cycle(_DASHES), strict=False):
        if len(rows := (frame[frame[hue] == name] if hue else frame).dropna(subset=[x, y])):
            low, high = ("low", "high") if _has_interval(frame) else (y, y)
            points = rows.groupby(x).agg(mean=(y, "mean"), low=(low, "min"), high=(high, "max"))
            style = {"marker": marker if len(points) <= 12 else None, "linestyle": dashes if len(shades) > 2 else "-"}
            ax.plot(points["mean"], color=shade, label=_word(name, labels) if hue else None, **style)
            if len(points) > 1:
                ax.fill_between(points.index, points["low"], points["high"], color=shade, alpha=0.13, linewidth=0)
            else:
                ax.vlines(points.index, points["low"], points["high"], color=shade, alpha=0.5)
    if log:
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    if (
        len(values := sorted(frame[x].dropna().unique())) <= 6
        and all(float(f"{value:.2g}") == value or value % 1 == 0 for value in values)
        or log
    ):
        ax.set_xticks(values, [f"{value:,g}" for value in values])
    return _finished(ax, x, y, labels, legend)


def heatmap(
    frame: pd.DataFrame, x: str, y: str, value: str, *, ax: Any = None, palette: Palette = None,
    labels: Labels = None, order: Sequence[Any] = (), digits: int = 1, **options: Any,
) -> Any:  # fmt: skip
    """The mean of `value` for each `x` and `y`, written in its cell. `options` go to `seaborn.heatmap`."""
    ax, _ = _prepared(frame, ax, (x, y, value, None), None, order)
    table = frame.pivot_table(value, y, x).reindex(index=_in_order(frame[y], order), columns=_in_order(frame[x], order))
    shades = palette if palette and not isinstance(palette, Mapping) else "cividis"
    options = {
        "cmap": shades,
        "cbar": False,
        "fmt": f".{digits}f",
        "xticklabels": False,
        "yticklabels": False,
    } | options
    seaborn.heatmap(table.rename_axis(index=None, columns=None), ax=ax, annot=True, **options)
    for axis, names in ((ax.xaxis, table.columns), (ax.yaxis, table.index)):
        axis.set_ticks(
            [at + 0.5 for at in range(len(names))], [_word(name, labels) for name in names], parse_math=False
        )
    ax.tick_params(rotation=0)
    return _finished(ax, x, y, labels, legend=False)


def colours(names: Iterable[Any], palette: Palette = None) -> dict[Any, Any]:
    """A colour for each name: the user's, else that of their `axes.prop_cycle`, else the kit's own for a method."""
    names, own_cycle = list(names), matplotlib.rcParams["axes.prop_cycle"]
    given = palette if isinstance(palette, Mapping) else {}
    if own_cycle != matplotlib.rcParamsDefault["axes.prop_cycle"] and (given or not palette):
        palette = own_cycle.by_key().get("color")
    if palette and not isinstance(palette, Mapping):
        known, spare = dict(given), seaborn.color_palette(palette, max(len(names), 1))
    else:
        known = {name: shade for name, (_, shade) in METHODS.items()} | dict(given)
        spare = [shade for shade in SERIES if shade not in [known.get(name) for name in names]] or SERIES
    unused = cycle(spare)
    return {name: known[name] if name in known else next(unused) for name in names}


def legend_entries(*axes: Any) -> dict[str, Any]:
    """By hand, as matplotlib leaves out a label that starts with an underscore."""
    drawn = [artist for ax in axes for artist in (*ax.patches, *ax.lines)]
    return {
        each.get_label(): each
        for each in drawn
        if not (each.get_label() or "_child").startswith(("_child", "_nolegend"))
    }


def _prepared(frame: pd.DataFrame, ax: Any, columns: Sequence[Any], palette: Palette, order: Sequence[Any]) -> Any:
    for column in set(columns) - {None, *frame.columns}:
        raise unknown("column", column, map(str, frame.columns))
    if frame.empty:
        raise InputError("The frame has no rows to plot.")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    # A palette's names keep their places, so that a curve has one marker in every panel.
    named = palette if isinstance(palette, Mapping) else ()
    hues = _in_order([*named, *frame[columns[-1]]], order) if columns[-1] else [None]
    return ax, colours(hues, palette) if columns[-1] or not named else {None: next(iter(named.values()))}


def _in_order(values: Iterable[Any], order: Sequence[Any]) -> list[Any]:
    present = dict.fromkeys(values)
    return [name for name in dict.fromkeys([*order, *present]) if name in present]


def _has_interval(frame: pd.DataFrame) -> bool:
    return {"low", "high"} <= set(frame)


def _word(name: Any, labels: Labels) -> str:
    return (labels or {}).get(name) or label(name)


def _finished(ax: Any, x: str, y: str, labels: Labels, legend: bool) -> Any:
    for axis, column in ((ax.xaxis, x), (ax.yaxis, y)):
        usual = _AXES.get(column) or (column if "." in column else column.replace("_", " ").capitalize())
        axis.set_label_text((labels or {}).get(column, usual))
    if legend and (entries := legend_entries(ax)):
        for text in ax.legend(entries.values(), entries).get_texts():
            text.set_parse_math(False)
    find_glyphs(ax)
    return ax
