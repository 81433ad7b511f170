"""The default look of figures: a colour for each method, small type, embedded fonts. A user's rcParams win."""

import io
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, wraps
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text

from tta_lib.names import label

log = logging.getLogger("tta_lib")

# Okabe and Ito's palette for the main methods, Tol's muted one for the rest: both are colour-blind-safe.
_COLOURS = {
    "best-source": "#999999", "bandit": "#E69F00", "ucb": "#56B4E9", "ucb-preference": "#009E73",
    "co-ucb-no-collab": "#CC79A7", "co-ucb": "#0072B2", "challenger": "#D55E00",
    "challenger-robust": "#7B3294", "gold": "#000000",
    "co-ucb-discounted": "#882255", "ucb-discounted": "#44AA99", "random-pairs": "#DDCC77", "thompson": "#332288",
    "rucb": "#117733", "double-thompson": "#AA4499", "bandit-negative": "#999933", "tent": "#CC6677",
    "pseudo-label": "#88CCEE", "weight-average": "#661100", "ensemble": "#6699CC",
}  # fmt: skip
METHODS = {name: (label(name), shade) for name, shade in _COLOURS.items()}
SERIES = ("#332288", "#44AA99", "#999933", "#CC6677", "#AA4499", "#88CCEE", "#117733", "#882255")
"""For things that are not methods, and for users' own methods."""
VARIANTS = ("#DDAA33", "#CC3311", "#332288", "#117733", "#EE3377", "#44AA99", "#000000")
"""For a method's further curves, such as those under noise."""
ORACLE = "Oracle methods start from the source that is best on the labelled dev set. "
_RC = {
    "font.size": 8, "axes.titlesize": "medium", "figure.titleweight": "bold", "axes.spines.top": False,
    "axes.spines.right": False, "axes.linewidth": 0.7, "legend.frameon": False, "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5, "lines.linewidth": 1.3, "lines.markersize": 3.5, "savefig.dpi": 200,
    "pdf.fonttype": 42, "ps.fonttype": 42,  # publishers refuse the default Type 3
    "text.parse_math": False,  # a "$" in a user's name is a dollar
    "svg.hashsalt": "tta_lib",  # the same figure gives the same file
}  # fmt: skip


def rc(given: Mapping[str, Any] | None = None) -> Any:
    """The current rcParams, with the kit's values where the user has left matplotlib's defaults."""
    current: Any = {key: value for key, value in matplotlib.rcParams.copy().items() if not key.startswith("backend")}
    defaults: Any = matplotlib.rcParamsDefault
    ours = {key: value for key, value in _RC.items() if current[key] == defaults[key]}
    return {**current, **ours, "text.usetex": False, **(given or {})}


def colour(method: str, among: Sequence[str] = ()) -> str:
    own = sorted({*among, method} - set(METHODS))
    return METHODS[method][1] if method in METHODS else SERIES[own.index(method) % len(SERIES)]


def variants_beside(methods: Iterable[str]) -> list[str]:
    """`VARIANTS`, with those that look like one of the methods' colours last."""
    taken = [to_rgb(_COLOURS[method]) for method in set(methods) & set(_COLOURS)]
    return sorted(VARIANTS, key=lambda shade: any(math.dist(to_rgb(shade), each) < 0.25 for each in taken))


def in_order(methods: Sequence[str]) -> list[str]:
    return [method for method in METHODS if method in set(methods)] + sorted(set(methods) - set(METHODS))


class Plot(Figure):
    """A matplotlib figure that shows in a notebook without pyplot, and keeps the rcParams that it was made under."""

    caption = ""

    @wraps(Figure.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._rc = rc()

    def draw(self, renderer: Any) -> None:
        with matplotlib.rc_context({key: value for key, value in self._rc.items() if key.startswith("font.")}):
            super().draw(renderer)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with matplotlib.rc_context(self._rc):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=120)
        return buffer.getvalue()


def find_glyphs(artist: Artist) -> None:
    """Give each text a further, installed font where its own lacks some of its characters."""
    for text in artist.findobj(Text):
        if not text.get_text().isascii():
            own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
            if lacking := frozenset(c for c in text.get_text() if not c.isspace() and not own.get_char_index(ord(c))):
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *_font_with(lacking)])))


@cache
def _font_with(characters: frozenset[str]) -> tuple[str, ...]:
    # matplotlib's own list of fonts lacks those that were installed after it first ran.
    paths = [font_manager.findfont("DejaVu Sans"), *sorted(font_manager.findSystemFonts(), key=_plainest_first)]
    for path in paths:
        with suppress(RuntimeError, OSError):  # bitmap fonts
            if all(font_manager.get_font(path).get_char_index(ord(character)) for character in characters):
                font_manager.fontManager.addfont(path)
                return (font_manager.get_font(path).family_name,)
    log.warning(
        "No installed font has the characters %s. Install one, such as Noto Sans CJK.", "".join(sorted(characters))
    )
    return ()


def _plainest_first(path: str) -> tuple[bool, bool, str]:
    return "Serif" in path, any(word in path for word in ("Bold", "Italic", "Light", "Mono")), path


def mark_missing(ax: Any, text: str = "not run") -> None:
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color="#777777", style="italic")
    ax.set(xticks=[], yticks=[])
