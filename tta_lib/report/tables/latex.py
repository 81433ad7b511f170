"""A table as LaTeX that fits the width of its column or page."""

import re
import textwrap
from collections.abc import Sequence

_ESCAPES = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "−": "$-$", "×": r"$\times$", "[": "{[}", "]": "{]}",
    "*": "{*}", **{character: "\\" + character for character in "&%$#_{}"},
}  # fmt: skip
_NUMBER = re.compile(r"[-+]?\d[\d,.e-]*( ±[\d.]+)?\*?( \(.*\))?|missing|not planned|")
_COLUMN_POINTS = 218  # the narrowest column in common use
_POINTS_A_LETTER = 4.7  # at \footnotesize in an 11 pt document
Cell = tuple[str, bool]
"""Its text, and whether it is bold."""


def escaped(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in text)


def engine(text: str) -> str:
    """pdfLaTeX knows the Latin letters only."""
    return "xelatex" if any(c > "\u017f" and c not in "–—‘’“”…" for c in escaped(text)) else "pdflatex"


def tabular(
    header: Sequence[str], groups: Sequence[tuple[str, Sequence[Sequence[Cell]]]], wide: bool | None
) -> tuple[str, bool]:
    """The table's body, with a heading over each group of rows, and whether it needs both columns of a page.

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
    lines = [r"\toprule", " & ".join(titles) + r" \\"]
    for heading, rows in groups:
        lines.append(r"\midrule")
        if heading:
            span = r"p{\linewidth}" if wraps else "l"
            lines.append(rf"\multicolumn{{{len(header)}}}{{@{{}}{span}@{{}}}}{{\textit{{{escaped(heading)}}}}} \\")
        lines += [" & ".join(map(_cell, row)) + r" \\" for row in rows]
    kind, size = ("tabularx", r"{\linewidth}") if wraps else ("tabular", "")
    body = [rf"\begin{{{kind}}}{size}{{@{{}}{''.join(kinds)}@{{}}}}", *lines, r"\bottomrule", rf"\end{{{kind}}}"]
    return "\n".join(body), wide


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
