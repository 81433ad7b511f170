"""The default look of figures: small type, embedded fonts, a colour for each series. A user's rcParams win."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import matplotlib
import seaborn
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.colors import to_rgb
from matplotlib.text import Text

log = logging.getLogger("tta_lib")
Palette = Mapping[Any, Any] | Sequence[Any] | str | None

# Okabe and Ito's palette for the main methods, and Tol's muted one for the rest: both are colour-blind-safe.
_METHODS = {
    "best-source": "#999999",
    "bandit": "#E69F00",
    "ucb": "#56B4E9",
    "ucb-preference": "#009E73",
    "co-ucb-no-collab": "#CC79A7",
    "co-ucb": "#0072B2",
    "arbiter": "#117733",
    "challenger": "#D55E00",
    "challenger-robust": "#7B3294",
    "gold": "#000000",
}
_SPARE = ("#332288", "#44AA99", "#999933", "#CC6677", "#117733", "#DDCC77", "#AA4499", "#88CCEE", "#882255")
_DISTINCT = 0.25  # a distance in RGB at which two lines are told apart
_RC = {
    "font.size": 8,
    "axes.titlesize": "medium",
    "figure.titleweight": "bold",
    "axes.linewidth": 0.7,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # publishers refuse the default Type 3
    "ps.fonttype": 42,
    "text.hinting": "no_hinting",  # or text that fits at one resolution is cut off at another
    "text.parse_math": False,  # a "$" in a user's name is a dollar
    "svg.hashsalt": "tta_lib",  # the same figure gives the same file
}


def users_rc() -> dict[str, Any]:
    """The current rcParams that differ from matplotlib's defaults."""
    current, defaults = matplotlib.rcParams.copy(), matplotlib.rcParamsDefault
    keys = [key for key in current if not key.startswith(("backend", "interactive"))]
    return {key: current[key] for key in keys if current[key] != defaults[key]}


def rc(given: Mapping[str, Any] | None = None) -> Any:
    return {**_RC, **users_rc(), "text.usetex": False, **(given or {})}


def colours(series: Mapping[Any, Any], palette: Palette = None) -> dict[Any, Any]:
    """A colour of its own for each series, which comes with its method.

    The user's palette comes first, then their `axes.prop_cycle`, then the kit's colour for a method's first series.
    """
    named = palette if isinstance(palette, Mapping) else {}
    if isinstance(palette, Mapping) or not palette:
        cycle = users_rc().get("axes.prop_cycle")
        palette = cycle.by_key().get("color") if cycle else None
    in_turn = list(dict.fromkeys(seaborn.color_palette(palette, len(series)))) if palette else []
    by_method = {**({} if in_turn else _METHODS), **named}

    found = {}
    for name, method in series.items():
        if name in named or method in by_method:
            found[name] = named[name] if name in named else by_method.pop(method)
    for name in series:
        if name not in found:
            found[name] = in_turn.pop(0) if in_turn else _unlike(found.values())
    return {name: found[name] for name in series}


def _unlike(taken: Iterable[Any]) -> Any:
    used = [to_rgb(colour) for colour in taken]
    wheel = [colour for light in (0.6, 0.4, 0.75) for colour in seaborn.husl_palette(24 + len(used), l=light)]

    def distance(colour: Any) -> float:
        return min([_DISTINCT, *(math.dist(to_rgb(colour), each) for each in used)])

    return max([*_SPARE, *wheel], key=distance)


def find_glyphs(artist: Artist) -> None:
    """Give each text a further, installed font where its own lacks some of its characters."""
    for text in artist.findobj(Text):
        if text.get_text().isascii():
            continue
        own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        lacking = frozenset(c for c in text.get_text() if not c.isspace() and not own.get_char_index(ord(c)))
        if lacking:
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
