"""Three kinds of plot for any tidy frame. They know no study, and save nothing.

Rows of different methods, backbones or conditions are never averaged: each gets a bar or a line of its own.
Each function returns its axes, and takes:

- `ax`: where to draw; by default pyplot's current axes.
- `palette`: colours by name, a list of colours, or a seaborn palette's name.
- `labels`: your own words for values and columns, such as `{"co-ucb": "Baseline", "f1": "F1"}`.
- `order`: values that come first.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
import seaborn

from tta_lib.errors import InputError, unknown
from tta_lib.names import heading, label
from tta_lib.report.layout import legend_entries
from tta_lib.report.pairing import CONDITIONS, SETTING
from tta_lib.report.style import Palette, colours, find_glyphs

__all__ = ["bars", "curves", "heatmap"]
Labels = Mapping[Any, str] | None
_APART = ["method", "study", *SETTING, *CONDITIONS]


def bars(
    frame: pd.DataFrame,
    x: str,
    y: str,
    hue: str | None = None,
    *,
    ax: Any = None,
    palette: Palette = None,
    labels: Labels = None,
    order: Sequence[Any] = (),
    horizontal: bool = False,
    legend: bool = True,
) -> Any:
    """A bar for the mean of `y` in each group of `x` and `hue`.

    A whisker runs from the lowest row to the highest, or from `low` to `high` where the frame has them.
    """
    rows, look = _prepared(frame, x, y, hue, palette, labels, order)
    rows["x"] = [_word(name, labels) for name in rows["x"]]
    look["order"] = [_word(name, labels) for name in _in_order(frame[x], order)]
    place = {"x": "y", "y": "x", "orient": "y"} if horizontal else {"x": "x", "y": "y", "orient": "x"}
    ax = seaborn.barplot(rows, **place, **look, saturation=1, gap=0.08, err_kws={"linewidth": 0.9}, ax=ax)
    return _finished(ax, *((y, x) if horizontal else (x, y)), labels, legend)


def curves(
    frame: pd.DataFrame,
    x: str,
    y: str,
    hue: str | None = None,
    *,
    ax: Any = None,
    palette: Palette = None,
    labels: Labels = None,
    order: Sequence[Any] = (),
    log: bool = False,
    legend: bool = True,
) -> Any:
    """A line through the mean of `y` at each `x`, for each `hue`.

    A band runs from the lowest row to the highest, or from `low` to `high` where the frame has them.
    """
    rows, look = _prepared(frame, x, y, hue, palette, labels, order)
    ax = seaborn.lineplot(rows, x="x", y="y", **look, marker="o" if frame[x].nunique() <= 12 else None, ax=ax)
    if log:
        ax.set_xscale("log")
    return _finished(ax, x, y, labels, legend)


def heatmap(
    frame: pd.DataFrame,
    x: str,
    y: str,
    value: str,
    *,
    ax: Any = None,
    palette: Palette = None,
    labels: Labels = None,
    order: Sequence[Any] = (),
    digits: int = 1,
    **options: Any,
) -> Any:
    """The mean of `value` for each `x` and `y`, written in its cell. `options` go to `seaborn.heatmap`."""
    rows, look = _prepared(frame.drop(columns=["low", "high"], errors="ignore"), x, value, y, None, labels, order)
    table = rows.pivot_table("y", "hue", "x").reindex(index=look["hue_order"], columns=_in_order(frame[x], order))
    shades = palette if palette and not isinstance(palette, Mapping) else "cividis"
    options = {"cmap": shades, "cbar": False, "fmt": f".{digits}f"} | options
    ax = seaborn.heatmap(table.rename(columns=lambda name: _word(name, labels)), ax=ax, annot=True, **options)
    ax.tick_params(rotation=0)
    return _finished(ax, x, y, labels, legend=False)


def _prepared(
    frame: pd.DataFrame, x: str, y: str, hue: str | None, palette: Palette, labels: Labels, order: Sequence[Any]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Rows of `x`, `y` and `hue`, and the options that seaborn draws them with."""
    for column in {x, y, hue} - {None, *frame.columns}:
        raise unknown("column", column, map(str, frame.columns))
    if frame[y].isna().all():
        raise InputError("The frame has no rows to plot.")
    keys = [hue] if hue else []
    for column in [*_APART, *("stream_length", "baseline"), *(f"baseline_{each}" for each in _APART)]:
        if column in frame and frame.groupby([x, *keys], dropna=False)[column].nunique(dropna=False).max() > 1:
            keys.append(column)

    def note(column: str, value: Any) -> str:
        return _word(value, labels) if isinstance(value, str) or column == hue else f"{column}={value:g}"

    names = [", ".join(filter(None, map(note, keys, row))) for row in frame[keys].to_numpy(object)]
    rows = pd.DataFrame({"x": frame[x].to_numpy(), "y": frame[y].to_numpy(), "hue": names})
    groups = dict(zip(names, frame[hue] if hue else names, strict=True))
    first = _in_order(groups.values(), order)
    shades = colours(dict(sorted(groups.items(), key=lambda item: first.index(item[1]))), palette)
    look: dict[str, Any] = {"hue": "hue", "hue_order": list(shades), "palette": shades, "errorbar": ("pi", 100)}
    if {"low", "high"} <= set(frame):  # seaborn draws an interval from rows, so its ends become rows
        rows = pd.concat([rows, *(rows.assign(y=frame[end].to_numpy()) for end in ("low", "high"))], ignore_index=True)
        look["estimator"] = lambda values: values.iloc[: max(1, len(values) // 3)].mean()
    return rows, look


def _in_order(values: Iterable[Any], order: Sequence[Any]) -> list[Any]:
    present = dict.fromkeys(values)
    return [name for name in dict.fromkeys([*order, *present]) if name in present]


def _word(name: Any, labels: Labels) -> str:
    return (labels or {}).get(name) or label(name)


def _finished(ax: Any, x: str, y: str, labels: Labels, legend: bool) -> Any:
    ax.set(xlabel=(labels or {}).get(x, heading(x)), ylabel=(labels or {}).get(y, heading(y)))
    if ax.get_legend():
        ax.get_legend().remove()
    entries = legend_entries([ax])
    texts = ax.legend(entries.values(), entries).get_texts() if legend and entries else []
    for text in (*texts, *ax.get_xticklabels(), *ax.get_yticklabels()):
        text.set_parse_math(text.get_text().startswith(r"$\mathdefault"))  # only matplotlib's own powers of ten
    find_glyphs(ax)
    return ax
