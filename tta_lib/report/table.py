"""A table with its caption, as CSV, Markdown, LaTeX and HTML. Text stays text in each."""

import html
import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from tta_lib.report.results import as_csv

_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "−": "$-$", "×": r"$\times$", "[": "{[}", "]": "{]}",
    **{character: "\\" + character for character in "&%$#_{}"},
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Table:
    frame: pd.DataFrame
    title: str
    caption: str

    def cells(self) -> list[list[str]]:
        """The header, then the rows."""
        return [[_shown(cell) for cell in row] for row in (self.frame.columns, *self.frame.itertuples(index=False))]

    def markdown(self) -> str:
        header, *rows = [[_markdown(cell) for cell in row] for row in self.cells()]
        lines = ["| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)]
        return "\n".join([f"**{_markdown(self.title)}**", "", *lines, "", _markdown(self.caption), ""])

    def latex(self) -> str:
        header, *rows = [" & ".join(map(_latex, row)) + r" \\" for row in self.cells()]
        columns = "".join("r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in self.frame.dtypes)
        return "\n".join([
            r"% Needs \usepackage{booktabs}", r"\begin{table}", r"\centering", rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}",
            rf"\caption{{{_latex(self.title)}. {_latex(self.caption)}}}", r"\end{table}", "",
        ])  # fmt: skip

    def _repr_html_(self) -> str:
        header, *rows = [[html.escape(cell) for cell in row] for row in self.cells()]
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

    def save(self, stem: Path) -> None:
        for ending, text in ((".csv", as_csv(self.frame)), (".md", self.markdown()), (".tex", self.latex())):
            stem.with_name(stem.name + ending).write_text(text, encoding="utf-8")


def _shown(cell: object) -> str:
    if cell is None or cell != cell:
        return "missing"
    return f"{cell:.6g}" if isinstance(cell, float) else " ".join(str(cell).split())


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", html.escape(text, quote=False))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def mean_and_spread(values: pd.Series, digits: int = 1) -> str:
    """Mean ± sample standard deviation (n − 1) of planned runs; says so where some are missing."""
    done = values.dropna()
    if done.empty:
        return "missing"
    spread = f" ±{done.std():.{digits}f}" if len(done) > 1 else ""
    return f"{done.mean():.{digits}f}{spread}" + (f" ({len(done)} of {len(values)})" if len(done) < len(values) else "")
