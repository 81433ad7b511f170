"""A table as LaTeX that fits its column or page."""

import math
import re
import textwrap
from collections.abc import Iterator

import pandas as pd

_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # after a line break, they would be its options
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "−": "$-$", "×": r"$\times$"},
}
_NUMBER = re.compile(r"[-+]?\d[\d,.e-]*( ±[\d.]+)?\*?( \(.*\))?|missing|not planned|")
_COLUMN_POINTS, _PAGE_POINTS = 218, 430  # the narrowest column and page in common use
_PAGE_LINES = 50  # at \footnotesize
_POINTS_A_LETTER, _POINTS_BETWEEN = 4.7, 6  # at \footnotesize in an 11 pt document
_WRAPPED = 14  # letters; a column of longer words wraps
_NEEDS = {
    "pdflatex": r"% Needs \usepackage[T1]{fontenc} and \usepackage{booktabs,tabularx}",
    "xelatex": r"% Needs XeLaTeX or LuaLaTeX, \usepackage{booktabs,tabularx,fontspec}, and \setmainfont with a font"
    "\n% that has the letters of every name below. pdfLaTeX cannot set them.",
}


def escaped(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in text)


def engine(text: str) -> str:
    """pdfLaTeX knows the Latin letters only."""
    return "xelatex" if any(c > "\u017f" and c not in "–—‘’“”…" for c in escaped(text)) else "pdflatex"


def floats(text: pd.DataFrame, bold: pd.DataFrame, headings: int, caption: str, name: str, wide: bool | None) -> str:
    """A float cannot break, and LaTeX cuts off what passes its edge. So a large table becomes several."""
    groups = pd.Series([", ".join(row) for row in text.iloc[:, :headings].to_numpy()], text.index, object)
    if groups.nunique() == 1 and groups.iloc[0] in caption:
        groups[:] = ""
    text = text.iloc[:, headings:]
    if wide is None:
        wide = _least_points(text) > _COLUMN_POINTS
    width, kind = (_PAGE_POINTS, "table*") if wide else (_COLUMN_POINTS, "table")

    ending = [rf"\caption{{{escaped(caption)}}}"]
    if name:
        ending.append(rf"\label{{tab:{re.sub(r'[^A-Za-z0-9_:-]', '-', name)}}}")
    caption_lines = math.ceil(1.5 * len(caption) * _POINTS_A_LETTER / width)  # it is set larger
    lines = [_NEEDS[engine(caption + text.to_csv() + "".join(groups))]]
    for strip in _strips(text, width):
        for page in _pages(strip, groups, width, caption_lines):
            lines += [rf"\begin{{{kind}}}", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}"]
            lines += [*_tabular(strip, page, bold, groups), *ending, rf"\end{{{kind}}}"]
            ending = [r"\par\medskip\tablename~\thetable, continued."]
    return "\n".join([*lines, ""])


def _numeric(column: pd.Series) -> bool:
    return any(column) and all(map(_NUMBER.fullmatch, column))


def _letters(column: pd.Series) -> int:
    texts = [*column, *str(column.name).split(), "    "]
    return max(round(sum(map(_width, text))) for text in texts)


def _width(character: str) -> float:
    """In letters. A "±" and the space before it are set as one."""
    if character > "\u2e7f":
        return 2
    return 1.5 if character.isupper() else float(character != "±")


def _shares(text: pd.DataFrame) -> dict[str, float]:
    """Numbers keep their width. The columns of long words wrap, and share what is left."""
    sizes = {name: _letters(column) for name, column in text.items() if not _numeric(column)}
    weights = {name: size**0.75 for name, size in sizes.items() if size > _WRAPPED}
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def _least_points(text: pd.DataFrame, wrapped: int = _WRAPPED) -> float:
    shares = _shares(text)
    letters = [wrapped if name in shares else _letters(column) for name, column in text.items()]
    return sum(_POINTS_A_LETTER * size + _POINTS_BETWEEN for size in letters)


def _strips(text: pd.DataFrame, width: int) -> Iterator[pd.DataFrame]:
    """As many columns at a time as fit, each time with the first, which names the rows."""
    first, *rest = text.columns
    strip = [first]
    for name in rest:
        if len(strip) > 1 and _least_points(text[[*strip, name]]) > width:
            yield text[strip]
            strip = [first]
        strip.append(name)
    yield text[strip]


def _pages(text: pd.DataFrame, groups: pd.Series, width: int, caption_lines: int) -> Iterator[list]:
    """The rows of each page."""
    spare = (width - _least_points(text, wrapped=0)) / _POINTS_A_LETTER
    room = {name: max(8, int(spare * share)) for name, share in _shares(text).items()}
    header_lines, heading_lines = 4, 1.5
    page: list = []
    used = float(header_lines + caption_lines)
    for at in text.index:
        height: float = max([1, *(len(textwrap.wrap(text.at[at, name], letters)) for name, letters in room.items())])
        if not page or groups[at] != groups[page[-1]]:
            height += heading_lines
        if page and used + height > _PAGE_LINES:
            yield page
            page, used = [], header_lines + heading_lines
        page.append(at)
        used += height
    yield page


def _tabular(text: pd.DataFrame, rows: list, bold: pd.DataFrame, groups: pd.Series) -> Iterator[str]:
    shares, kinds, titles = _shares(text), [], []
    for name, column in text.items():
        if name in shares:
            kinds.append(rf">{{\raggedright\arraybackslash\hsize={len(shares) * shares[name]:.3f}\hsize}}X")
            titles.append(escaped(str(name)))
        else:
            kinds.append("r" if _numeric(column) else "l")
            titles.append(_stacked(str(name), max(_letters(column), 8), kinds[-1]))
    kind, size, span = ("tabularx", r"{\linewidth}", r"p{\linewidth}") if shares else ("tabular", "", "l")
    starred = {name: column.str.endswith("*").any() for name, column in text.items()}

    yield rf"\begin{{{kind}}}{size}{{@{{}}{''.join(kinds)}@{{}}}}"
    yield r"\toprule"
    yield " & ".join(titles) + r" \\"
    heading = None
    for at in rows:
        if groups[at] != heading:
            heading = groups[at]
            yield r"\midrule"
            if heading:
                yield rf"\multicolumn{{{len(kinds)}}}{{@{{}}{span}@{{}}}}{{\textit{{{escaped(heading)}}}}} \\"
        yield " & ".join(_cell(text.at[at, name], bold.at[at, name], starred[name]) for name in text) + r" \\"
    yield r"\bottomrule"
    yield rf"\end{{{kind}}}"


def _stacked(title: str, letters: int, align: str) -> str:
    lines = [escaped(line) for line in textwrap.wrap(title, letters, break_long_words=False, break_on_hyphens=False)]
    joined = r"\\".join(lines)
    return joined if len(lines) < 2 else rf"\begin{{tabular}}[b]{{@{{}}{align}@{{}}}}{joined}\end{{tabular}}"


def _cell(cell: str, bold: bool, among_stars: bool) -> str:
    text = escaped(cell)
    if _NUMBER.fullmatch(cell):
        text = re.sub(r"(?<![\de])-", "$-$", text)
        text = re.sub(r" (\$\\pm\$[\d.]+)", r"{\\scriptsize\1}", text)
        if among_stars and not cell.endswith("*"):  # so that the digits line up
            text += r"\phantom{*}"
    return rf"\textbf{{{text}}}" if bold else text
