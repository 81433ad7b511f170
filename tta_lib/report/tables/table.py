"""A table with its caption, as CSV, Markdown, LaTeX and HTML. Text stays text in each."""

import html
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import pandas as pd

from tta_lib.disk import PathLike, written_aside
from tta_lib.errors import InputError, unknown
from tta_lib.highlight import as_markdown
from tta_lib.names import label
from tta_lib.report.reading.csv_files import as_csv
from tta_lib.report.tables import latex

log = logging.getLogger("tta_lib")
SPREAD = "Mean ± sample standard deviation (n − 1) over seeds. "


class Best(str):
    """A cell that is set in bold."""


@dataclass(frozen=True, eq=False)
class Table:
    """A table for a report. In a notebook it shows as HTML."""

    frame: pd.DataFrame
    """The cells as they are printed."""
    title: str
    """The caption's first sentence."""
    caption: str
    """How to read it, and what it was measured on."""
    data: pd.DataFrame | None = None
    """The tidy numbers behind the cells."""
    headings: int = 0
    """How many of the first columns become headings over their rows in LaTeX."""
    name: str = ""
    """LaTeX's label is `tab:NAME`."""

    def cells(self) -> list[list[str]]:
        return [[_shown(cell) for cell in row] for row in (self.frame.columns, *self.frame.to_numpy(object))]

    def select(self, rows: Sequence[Any] | None = None, columns: Sequence[Any] | None = None) -> Self:
        """Only these rows and columns, in this order. A row is named by any of its cells."""
        frame, keys = self.frame, list(self.frame.columns[: self.headings + 1])
        if columns is not None:
            frame = frame[list(dict.fromkeys([*keys, *(_among(name, frame.columns, "column") for name in columns)]))]
        if rows is not None:
            cells = self.frame.map(_shown)
            hits = [cells.index[cells.eq(_among(name, cells[keys].values.flat, "row")).any(axis=1)] for name in rows]
            frame = frame.loc[list(dict.fromkeys(index for found in hits for index in found))]
            if self.headings:  # rows stay under their headings
                frame = frame.iloc[frame.groupby(keys[:-1], sort=False).ngroup().argsort(kind="stable")]
            headings = frame[keys[:-1]].assign(all=0)
            frame = pd.DataFrame({name: self._bold_again(frame[name], headings) for name in frame}, dtype=object)
        return replace(self, frame=frame)

    def _bold_again(self, column: pd.Series, headings: pd.DataFrame) -> pd.Series:
        if not any(isinstance(cell, Best) for cell in self.frame[column.name]):
            return column
        values = column.str.extract(r"^(-?[\d.]+)")[0].astype(float)
        best = values == values.groupby([headings[name] for name in headings]).transform("max")
        return pd.Series(
            [Best(c) if bold else "".join(c) for c, bold in zip(column, best, strict=True)], column.index, object
        )

    def transposed(self) -> Self:
        """Rows become columns, under each heading."""
        *headings, key = self.frame.columns[: self.headings + 1]
        if self.frame.duplicated([*headings, key]).any():
            raise InputError(f"This table cannot be transposed: several rows have the same {key}.")
        # In plain Python, as pandas' reshaping turns bold cells into ordinary text.
        turned: dict[tuple[Any, ...], dict[str, Any]] = {}
        for row in self.frame.to_numpy(object):
            for name, cell in list(zip(self.frame.columns, row, strict=True))[self.headings + 1 :]:
                turned.setdefault((*row[: self.headings], name), {})[row[self.headings]] = cell
        names = list(self.frame[key].unique())
        rows = [[*start, *(cells.get(name, "") for name in names)] for start, cells in turned.items()]
        return replace(self, frame=pd.DataFrame(rows, columns=[*headings, "", *names], dtype=object))

    def without_spread(self) -> Self:
        """Means alone, which takes about half the width."""
        rows = [
            [type(cell)(re.sub(r"(?<=\d) ±[\d.]+", "", cell)) if isinstance(cell, str) else cell for cell in row]
            for row in self.frame.to_numpy(object)
        ]
        bare = pd.DataFrame(rows, columns=self.frame.columns, dtype=object)
        return replace(self, frame=bare, caption=self.caption.replace(SPREAD, "Means over seeds. "))

    @property
    def engine(self) -> str:
        """`pdflatex`, or `xelatex` where a name has letters outside the Latin alphabet."""
        return latex.engine(str(self))

    def latex(self, wide: bool | None = None) -> str:
        """A float with booktabs rules. With `wide`, it spans both columns; by default it does if it must.

        A table that is taller than a page goes on in further floats."""
        header, *rows = self.cells()
        groups = [
            (", ".join(key), [[(cell, isinstance(cell, Best)) for cell in row[self.headings :]] for row in own])
            for key, own in groupby(rows, lambda row: row[: self.headings])
        ]
        if len(groups) == 1 and groups[0][0] in self.caption:
            groups = [("", groups[0][1])]
        words = f"{self.title}. {self.caption}".strip()
        (body, *more), wide = latex.tabulars(header[self.headings :], groups, wide, words)
        needs = [r"% Needs \usepackage[T1]{fontenc} and \usepackage{booktabs,tabularx}"]
        if self.engine != "pdflatex":
            needs = [
                r"% Needs XeLaTeX or LuaLaTeX, \usepackage{booktabs,tabularx,fontspec}, and \setmainfont with a font",
                "% that has the letters of every name below. pdfLaTeX cannot set them.",
            ]
        caption = rf"\caption{{{latex.escaped(words)}}}"
        name = [rf"\label{{tab:{re.sub(r'[^A-Za-z0-9_:-]', '-', self.name)}}}"] * bool(self.name)
        kind = "table*" if wide else "table"
        opening = [rf"\begin{{{kind}}}", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}"]
        floats = [[body, caption, *name], *([part, r"\par\medskip\tablename~\thetable, continued."] for part in more)]
        return "\n".join([*needs, *(line for own in floats for line in (*opening, *own, rf"\end{{{kind}}}")), ""])

    def markdown(self) -> str:
        """The title, a pipe table and the caption."""
        header, *rows = self._styled(as_markdown, "**{}**")
        lines = ["| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)]
        return "\n".join([f"**{as_markdown(self.title)}**", "", *lines, "", as_markdown(self.caption), ""])

    def _styled(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        return [[bold.format(escape(c)) if isinstance(c, Best) else escape(c) for c in row] for row in self.cells()]

    def _repr_html_(self) -> str:
        header, *rows = self._styled(html.escape, "<b>{}</b>")
        body = "".join("<tr><td>" + "</td><td>".join(row) + "</td></tr>" for row in rows)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><h4>{html.escape(self.title)}</h4><table><thead><tr><th>'
            f"{'</th><th>'.join(header)}</th></tr></thead><tbody>{body}</tbody></table>"
            f"<p><small>{html.escape(self.caption)}</small></p></div>"
        )

    def __str__(self) -> str:
        rows = self.cells()
        widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
        lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
        return "\n".join([self.title, "", *lines, "", self.caption])

    def save(self, stem: PathLike, wide: bool | None = None) -> None:
        """Write a file that ends in `.tex`, `.md` or `.csv`. For any other name, write all three with those endings."""
        stem = Path(stem).expanduser()
        forms = {".csv": as_csv(self.frame), ".md": self.markdown(), ".tex": self.latex(wide)}
        paths = [stem] if stem.suffix in forms else [stem.with_name(stem.name + ending) for ending in forms]
        for path in paths:
            with written_aside(path) as scratch:
                scratch.write_text(forms[path.suffix], encoding="utf-8")
            if path.suffix == ".tex" and self.engine != "pdflatex":
                log.warning("%s has letters that pdfLaTeX cannot set. Compile it with XeLaTeX or LuaLaTeX.", path)


def _among(name: Any, present: Iterable[str], kind: str) -> str:
    present = list(dict.fromkeys(present))
    if not (found := [each for each in (str(name), label(name)) if each in present]):
        raise unknown(kind, name, present)
    return found[0]


def _shown(cell: object) -> str:
    if cell is None or cell != cell:
        return "missing"
    if isinstance(cell, Best):
        return cell
    return f"{cell:.6g}" if isinstance(cell, float) else " ".join(str(cell).split())


def mean_and_spread(values: pd.Series, digits: int = 1) -> str:
    """Mean ± sample standard deviation (n − 1) of planned runs; says so where some are missing."""
    done = values.dropna()
    if done.empty:
        return "missing"
    spread = f" ±{done.std():.{digits}f}" if len(done) > 1 else ""
    return f"{done.mean():.{digits}f}{spread}" + (f" ({len(done)} of {len(values)})" if len(done) < len(values) else "")
