"""A table as LaTeX that fits its column or page."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence

_ESCAPES = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "−": "$-$", "×": r"$\times$", "[": "{[}", "]": "{]}",
    "*": "{*}", **{character: "\\" + character for character in "&%$#_{}"},
}  # fmt: skip
_NUMBER = re.compile(r"[-+]?\d[\d,.e-]*( ±[\d.]+)?\*?( \(.*\))?|missing|not planned|")
_COLUMN_POINTS = 218  # the narrowest column in common use
_POINTS_A_LETTER = 4.7  # at \footnotesize in an 11 pt document
_PAGE_POINTS, _PAGE_LINES = 430, 50  # a small page's width, and its height at \footnotesize
Cell = tuple[str, bool]
"""Its text, and whether it is bold."""
Group = tuple[str, Sequence[Sequence[Cell]]]
"""A heading, and the rows under it."""


def escaped(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in text)


def engine(text: str) -> str:
    """pdfLaTeX knows the Latin letters only."""
    return "xelatex" if any(c > "\u017f" and c not in "–—‘’“”…" for c in escaped(text)) else "pdflatex"


def tabulars(header: Sequence[str], groups: Sequence[Group], wide: bool | None, caption: str) -> tuple[list[str], bool]:
    """The table's body for each page that it fills, and whether it needs both columns of a page.

    Numbers keep their width, and columns of words share what is left.
    """
    columns = [[row[at][0] for _, rows in groups for row in rows] for at in range(len(header))]
    numeric = [any(cells) and all(map(_NUMBER.fullmatch, cells)) for cells in columns]
    letters = [
        max(map(_letters, [*cells, *title.split(), "    "])) for cells, title in zip(columns, header, strict=True)
    ]
    least = [size if number else min(size, 14) for size, number in zip(letters, numeric, strict=True)]
    wide = sum(_POINTS_A_LETTER * size + 6 for size in least) > _COLUMN_POINTS if wide is None else wide
    wraps = {at: size**0.75 for at, size in enumerate(letters) if not numeric[at] and size > 14}
    kinds = [
        rf">{{\raggedright\arraybackslash\hsize={len(wraps) * wraps[at] / sum(wraps.values()):.3f}\hsize}}X"
        if at in wraps
        else "lr"[numeric[at]]
        for at in range(len(header))
    ]
    titles = [
        escaped(title) if at in wraps else _stacked(title, max(letters[at], 8), kinds[at])
        for at, title in enumerate(header)
    ]
    width = _PAGE_POINTS if wide else _COLUMN_POINTS
    spare = width - sum(6 + _POINTS_A_LETTER * size * (at not in wraps) for at, size in enumerate(letters))
    room = {at: max(8, int(spare * share / sum(wraps.values()) / _POINTS_A_LETTER)) for at, share in wraps.items()}
    caption_lines = math.ceil(1.5 * len(caption) * _POINTS_A_LETTER / width)  # it is set larger
    kind, size = ("tabularx", r"{\linewidth}") if wraps else ("tabular", "")
    bodies = []
    for page in _pages(groups, room, caption_lines):
        lines = [rf"\begin{{{kind}}}{size}{{@{{}}{''.join(kinds)}@{{}}}}", r"\toprule", " & ".join(titles) + r" \\"]
        for heading, rows in page:
            lines.append(r"\midrule")
            if heading:
                span = r"p{\linewidth}" if wraps else "l"
                lines.append(rf"\multicolumn{{{len(header)}}}{{@{{}}{span}@{{}}}}{{\textit{{{escaped(heading)}}}}} \\")
            lines += [" & ".join(map(_cell, row)) + r" \\" for row in rows]
        bodies.append("\n".join([*lines, r"\bottomrule", rf"\end{{{kind}}}"]))
    return bodies, wide


def _pages(groups: Sequence[Group], room: Mapping[int, int], caption_lines: int) -> list[list[Group]]:
    """A float cannot break, and LaTeX cuts off what passes the page. `room` has the letters a line of each column that
    wraps. A group that goes on overleaf has its heading again."""
    header_lines, heading_lines = 4, 1.5
    pages: list[list[Group]] = [[]]
    used = float(header_lines + caption_lines)
    for heading, rows in groups:
        used += heading_lines
        part: list[Sequence[Cell]] = []
        for row in rows:
            height = max([1, *(len(textwrap.wrap(row[at][0], letters)) for at, letters in room.items())])
            if used + height > _PAGE_LINES and (part or pages[-1]):
                pages[-1] += [(heading, part)] * bool(part)
                pages.append([])
                part, used = [], header_lines + heading_lines
            part.append(row)
            used += height
        pages[-1].append((heading, part))
    return pages


def _letters(text: str) -> int:
    return len(text) - ("±" in text) + sum(character > "\u2e7f" for character in text)


def _stacked(title: str, letters: int, align: str) -> str:
    lines = [escaped(line) for line in textwrap.wrap(title, letters, break_long_words=False, break_on_hyphens=False)]
    joined = r"\\".join(lines)
    return joined if len(lines) < 2 else rf"\begin{{tabular}}[b]{{@{{}}{align}@{{}}}}{joined}\end{{tabular}}"


def _cell(cell: Cell) -> str:
    text, bold = escaped(cell[0]), cell[1]
    if _NUMBER.fullmatch(cell[0]):
        text = re.sub(r"(?<![\de])-", "$-$", text)
        text = re.sub(r" (\$\\pm\$[\d.]+)", r"{\\scriptsize\1}", text).replace("{*}", r"\rlap{*}")
    return rf"\textbf{{{text}}}" if bold else text
