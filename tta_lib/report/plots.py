"""Three kinds of plot for any tidy frame. They know no study, and save nothing.

Rows of different methods, backbones or conditions are never averaged: each gets a bar or a line of its own.
Each function returns its axes, and takes these options:

- `ax`: where to draw; by default pyplot's current axes.
- `palette`: colours by name, a list of colours, or a seaborn palette's name.
- `labels`: your own words for values and columns, such as `{"co-ucb": "Baseline", "f1": "F1"}`.
- `order`: values that come first.
- `legend`: `False` for none.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import seaborn

from tta_lib.errors import InputError, unknown
from tta_lib.names import heading, label
from tta_lib.report.layout import legend_entries
from tta_lib.report.pairing import CONDITIONS, SETTING
from tta_lib.report.style import Palette, colours, find_glyphs

__all__ = ["bars", "curves", "heatmap"]
_APART = ["method", "study", *SETTING, *CONDITIONS]


def bars(
    frame: pd.DataFrame, x: str, y: str, hue: str | None = None, *, horizontal: bool = False, **options: Any
) -> Any:
    """A bar for the mean of `y` in each group of `x` and `hue`.

    A whisker runs from the lowest row to the highest, or from `low` to `high` where the frame has them.
    """
    plot = _Plot(**options)
    rows, look = plot.prepared(frame, x, y, hue)
    rows["x"], look["order"] = rows["x"].map(plot.word), list(map(plot.word, plot.in_order(frame[x])))
    place = {"x": "y", "y": "x", "orient": "y"} if horizontal else {"x": "x", "y": "y", "orient": "x"}
    ax = seaborn.barplot(rows, **place, **look, saturation=1, gap=0.08, err_kws={"linewidth": 0.9}, ax=plot.ax)
    return plot.finished(ax, *((y, x) if horizontal else (x, y)))


def curves(frame: pd.DataFrame, x: str, y: str, hue: str | None = None, *, log: bool = False, **options: Any) -> Any:
    """A line through the mean of `y` at each `x`, for each `hue`.

    A band runs from the lowest row to the highest, or from `low` to `high` where the frame has them.
    """
    plot = _Plot(**options)
    rows, look = plot.prepared(frame, x, y, hue)
    ax = seaborn.lineplot(rows, x="x", y="y", **look, marker="o" if frame[x].nunique() <= 12 else None, ax=plot.ax)
    if log:
        ax.set_xscale("log")
    return plot.finished(ax, x, y)


def heatmap(frame: pd.DataFrame, x: str, y: str, value: str, *, digits: int = 1, **options: Any) -> Any:
    """The mean of `value` for each `x` and `y`, written in its cell. Further options go to `seaborn.heatmap`."""
    palette = options.pop("palette", None)
    plot = _Plot(labels=options.pop("labels", None), order=options.pop("order", ()), legend=False)
    rows, look = plot.prepared(frame.drop(columns=["low", "high"], errors="ignore"), x, value, y)
    table = rows.pivot_table("y", "hue", "x").reindex(index=look["hue_order"], columns=plot.in_order(frame[x]))
    shades = palette if palette and not isinstance(palette, Mapping) else "cividis"
    options = {"cmap": shades, "cbar": False, "fmt": f".{digits}f"} | options
    ax = seaborn.heatmap(table.rename(columns=plot.word), annot=True, **options)
    ax.tick_params(rotation=0)
    return plot.finished(ax, x, y)


@dataclass
class _Plot:
    ax: Any = None
    palette: Palette = None
    labels: Mapping[Any, str] | None = None
    order: Sequence[Any] = ()
    legend: bool = True

    def prepared(self, frame: pd.DataFrame, x: str, y: str, hue: str | None) -> tuple[pd.DataFrame, dict[str, Any]]:
        """Rows of `x`, `y` and `hue`, and the options that seaborn draws them with."""
        for column in {x, y, hue} - {None, *frame.columns}:
            raise unknown("column", column, map(str, frame.columns))
        if frame[y].isna().all():
            raise InputError("The frame has no rows to plot.")
        keys = [hue] if hue else []
        for column in [*_APART, "stream_length", "baseline", *(f"baseline_{each}" for each in _APART)]:
            if column in frame and frame.groupby([x, *keys], dropna=False)[column].nunique(dropna=False).max() > 1:
                keys.append(column)

        def note(column: str, value: Any) -> str:
            return self.word(value) if isinstance(value, str) or column == hue else f"{column}={value:g}"

        names = [", ".join(filter(None, map(note, keys, row))) for row in frame[keys].to_numpy(object)]
        rows = pd.DataFrame({"x": frame[x].to_numpy(), "y": frame[y].to_numpy(), "hue": names})
        groups = dict(zip(names, frame[hue] if hue else names, strict=True))
        first = self.in_order(groups.values())
        shades = colours(dict(sorted(groups.items(), key=lambda item: first.index(item[1]))), self.palette)
        look: dict[str, Any] = {"hue": "hue", "hue_order": list(shades), "palette": shades, "errorbar": ("pi", 100)}
        if {"low", "high"} <= set(frame):  # seaborn draws an interval from rows, so its ends become rows
            ends = [rows.assign(y=frame[end].to_numpy()) for end in ("low", "high")]
            rows = pd.concat([rows, *ends], ignore_index=True)
            look["estimator"] = lambda values: values.iloc[: max(1, len(values) // 3)].mean()
        return rows, look

    def in_order(self, values: Iterable[Any]) -> list[Any]:
        present = dict.fromkeys(values)
        return [name for name in dict.fromkeys([*self.order, *present]) if name in present]

    def word(self, name: Any) -> str:
        return (self.labels or {}).get(name) or label(name)

    def finished(self, ax: Any, x: str, y: str) -> Any:
        words = self.labels or {}
        ax.set(xlabel=words.get(x, heading(x)), ylabel=words.get(y, heading(y)))
        if ax.get_legend():
            ax.get_legend().remove()
        entries = legend_entries([ax])
        texts = ax.legend(entries.values(), entries).get_texts() if self.legend and entries else []
        for text in (*texts, *ax.get_xticklabels(), *ax.get_yticklabels()):
            text.set_parse_math(text.get_text().startswith(r"$\mathdefault"))  # only matplotlib's own powers of ten
        find_glyphs(ax)
        return ax
