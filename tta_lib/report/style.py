"""One look for every figure: a colour for each method, a caption, embedded fonts."""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import seaborn
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from tta_lib.names import label

# Okabe and Ito's palette for the main methods, Tol's muted one for the rest: both are colour-blind-safe.
_COLOURS = {
    "best-source": "#999999", "bandit": "#E69F00", "ucb": "#56B4E9", "ucb-preference": "#009E73",
    "co-ucb-no-collab": "#CC79A7", "co-ucb": "#0072B2", "challenger": "#D55E00", "gold": "#000000",
    "co-ucb-discounted": "#882255", "ucb-discounted": "#44AA99", "random-pairs": "#DDCC77", "thompson": "#332288",
    "rucb": "#117733", "double-thompson": "#AA4499", "bandit-negative": "#999933", "tent": "#CC6677",
    "pseudo-label": "#88CCEE", "weight-average": "#661100", "ensemble": "#6699CC",
}  # fmt: skip
METHODS = {name: (label(name), shade) for name, shade in _COLOURS.items()}
SERIES = ("#332288", "#44AA99", "#999933", "#CC6677", "#AA4499", "#88CCEE", "#117733", "#882255")
"""For things that are not methods, and for users' own methods."""
ORACLE = "Oracle methods start from the source that is best on the labelled dev set. "
_RC: Any = {
    **seaborn.axes_style("ticks"),
    "font.family": "DejaVu Sans", "font.size": 9, "axes.titlesize": 9.5, "axes.labelsize": 9, "legend.fontsize": 8.5,
    "xtick.labelsize": 8, "ytick.labelsize": 8, "axes.spines.top": False, "axes.spines.right": False,
    "legend.frameon": False, "lines.linewidth": 1.6, "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers refuse the default Type 3
    "text.parse_math": False,  # a "$" in a user's name is a dollar
    "axes.formatter.use_mathtext": False,
}  # fmt: skip


def colour(method: str, among: Sequence[str] = ()) -> str:
    own = sorted({*among, method} - set(METHODS))
    return METHODS[method][1] if method in METHODS else SERIES[own.index(method) % len(SERIES)]


def in_order(methods: Sequence[str]) -> list[str]:
    return [method for method in METHODS if method in set(methods)] + sorted(set(methods) - set(METHODS))


class Plot(Figure):
    """A figure that shows in a notebook without pyplot, and saves with the kit's fonts."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with matplotlib.rc_context(_RC):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=90)
        return buffer.getvalue()


@contextmanager
def panels(
    rows: int, columns: int, title: str, caption: str, size: tuple[float, float] = (2.5, 2.2), legend: bool = True
) -> Iterator[tuple[Plot, np.ndarray]]:
    """A grid of axes under a title and over a caption. Labelled artists go into one shared legend."""
    with matplotlib.rc_context(_RC):
        width = max(6.5, size[0] * columns)
        lines = textwrap.wrap(caption, int(width * 16.5))
        figure = Plot(figsize=(width, size[1] * rows))
        axes = figure.subplots(rows, columns, squeeze=False)
        yield figure, axes
        pairs = [pair for ax in axes.flat for pair in zip(*ax.get_legend_handles_labels(), strict=True)]
        handles = {text: handle for handle, text in pairs} if legend else {}
        across = max(1, min(len(handles), int(width / (0.55 + 0.072 * max(map(len, handles), default=1)))))
        legend_rows = -(-len(handles) // across)
        across = -(-len(handles) // max(legend_rows, 1))
        below, above = 0.14 * len(lines) + 0.12, 0.36 + 0.2 * legend_rows
        height = size[1] * rows + below + above
        figure.set_figheight(height)
        figure.text(0.5, 1 - 0.08 / height, title, ha="center", va="top", fontsize=11, weight="bold")
        figure.text(0.01, 0.05 / height, "\n".join(lines), va="bottom", fontsize=7.5, color="#333333")
        if handles:
            figure.legend(
                handles.values(), handles, loc="upper center", bbox_to_anchor=(0.5, 1 - 0.26 / height), ncols=across
            )
        FigureCanvasAgg(figure)  # one renderer for all measurements; without it, each makes its own
        for _ in range(2):  # the first pass resizes the axes, which changes their tick labels
            figure.tight_layout(rect=(0, below / height, 1, 1 - above / height), pad=0.6, h_pad=1, w_pad=1)
        figure.set_layout_engine("none")


def mark_missing(ax: Any, text: str = "not run") -> None:
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color="#777777", style="italic")
    ax.set(xticks=[], yticks=[])
