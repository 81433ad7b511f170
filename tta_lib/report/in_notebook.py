"""What an analysis notebook calls `report`: it gives a cell its colours, and finishes what the cell has made."""

import ast
import io
import warnings
from collections.abc import Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any

import matplotlib
import pandas as pd
from IPython import get_ipython
from IPython.display import display
from matplotlib import pyplot

from tta_lib import names
from tta_lib.disk import PathLike
from tta_lib.errors import InputError
from tta_lib.report import cells, layout, robustness, saving, style
from tta_lib.report.results import NoRuns, Results, listed
from tta_lib.report.tables import scores
from tta_lib.report.tables.table import Table
from tta_lib.settings import checked_parameters, injected


@dataclass(frozen=True)
class Parameters:
    """Those of the analysis notebooks, whose parameters cell says what each means."""

    results: Any = None
    where: Mapping[str, Any] = field(default_factory=dict)
    at: int | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    order: Sequence[str] = ()
    width: float = layout.FULL_WIDTH
    height: float | None = None
    title: bool | str = True
    caption: bool | str = True
    palette: style.Palette = None
    rc: Mapping[str, Any] | None = None
    baseline: str | None = None
    rows: Sequence[Any] | None = None
    columns: Sequence[Any] | None = None
    transpose: bool = False
    spread: bool = True
    out: PathLike | None = None
    formats: Sequence[str] = saving.FORMATS
    notebook: PathLike | None = None


PARAMETERS = [each.name for each in fields(Parameters)]


class NotebookReport:
    """The `report` of an analysis notebook. Its `results` are those that the notebook's parameters choose.

    Args:
        namespace: The notebook's `globals()`.
    """

    def __init__(self, namespace: dict[str, Any]) -> None:
        checked_parameters(namespace, PARAMETERS)
        values = {name: namespace[name] for name in PARAMETERS if namespace.get(name) is not None}
        values |= {name: listed(values[name]) for name in ("order", "rows", "columns", "formats") if name in values}
        switches = {name: values.get(name) for name in ("title", "caption", "transpose", "spread")}
        values |= {name: text == "true" for name, text in switches.items() if text in ("true", "false")}
        self._given = given = Parameters(**values)
        self._namespace = namespace

        results = given.results if isinstance(given.results, Results) else Results.load(listed(given.results))
        results = results.where(**given.where).worded(given.labels, given.order)
        self.results = results.at(given.at) if given.at is not None else results
        matplotlib.rcParams.update(style.rc(given.rc))
        warnings.filterwarnings("ignore", "Glyph", module="seaborn")  # it measures text before `finish` finds the fonts

        self.made: Any = None
        self.caption = ""
        self._shell = get_ipython() if namespace is getattr(get_ipython(), "user_ns", None) else None
        if self._shell:
            plain = set(injected(namespace)) and given == Parameters(given.results, formats=given.formats)
            self._out = saving.destination(self.results, given.out) if given.out or plain else None
            others = [each for each in self._shell.ast_transformers if not isinstance(each, _LeavingOut)]
            self._shell.ast_transformers = [*others, _LeavingOut()]

    def hue(self, data: pd.DataFrame) -> dict[str, Any]:
        """The options that make seaborn colour `data` by its `series`, in order and with the chosen palette."""
        self.require(len(data), "These runs did not record it.")
        if "method" in data:
            data = data.sort_values("method", key=self.results.ranks, kind="stable")
        owner = next(column for column in ("source", "method", "series") if column in data)
        shades = style.colours(dict(zip(data["series"], data[owner], strict=True)), self._given.palette)
        return {"hue": "series", "hue_order": list(shades), "palette": shades}

    def by_target(self, runs: pd.DataFrame, value: str = "f1", **options: Any) -> Table:
        """A table of `value`, with a row for each series and a column for each target.

        Args:
            runs: From `Results.select`.
            value: A numeric column.
            **options: `baseline`, a method against which differences are starred; `differences=True` to print them;
                `under`, further columns to group the rows by; and `form`, such as `".0f"`.
        """
        wanted = set(self._given.columns or ())
        chosen = runs["target"].isin(wanted) | runs["target"].map(self.results.label).isin(wanted)
        return scores.by_target(self.results, runs[chosen] if chosen.any() else runs, value, **options)

    def require(self, condition: Any, reason: str) -> None:
        """Leave the cell's output out, with this sentence, unless the condition holds."""
        if not condition:
            raise NoRuns(reason)

    def finish(
        self,
        made: Any,
        title: str,
        caption: str = "",
        *,
        runs: pd.DataFrame | None = None,
        panel: tuple[float, float] = (2.1, 1.8),
        headings: int = 1,
    ) -> None:
        """Give a figure or table its labels, width and caption, and show it. A batch run also saves it under its tag.

        Args:
            made: A matplotlib or seaborn figure, a DataFrame, or a `Table`.
            title: What it shows.
            caption: How to read it. The backbone, data, stream length and seeds are added.
            runs: The runs that it rests on, if the cell's `data` does not list them all.
            panel: A panel's least width and its height, in inches.
            headings: How many of a DataFrame's first columns become headings in LaTeX.
        """
        data = self._namespace.get("data", self.results.runs)
        self.require(len(data), "These runs did not record it.")
        if isinstance(made, pd.DataFrame):
            words = [", ".join(map(str, name)) if isinstance(name, tuple) else name for name in made.columns]
            plain = made.set_axis(words, axis=1).reset_index(drop=made.index.names == [None])
            made = Table(plain, title, "", data, min(headings, plain.shape[1] - 1))
        if isinstance(made, Table):
            caption, data = f"{caption} {made.caption}", data if made.data is None else made.data
        caption = " ".join(f"{caption} {self._scale(data, runs)}".split())

        finish = self._table if isinstance(made, Table) else self._figure
        self.made = finish(made, title, caption, panel)
        if self._shell:
            self._show()

    @contextmanager
    def leaving_out(self) -> Any:
        try:
            yield
        except NoRuns as reason:
            pyplot.close("all")
            display({"text/plain": f"Left out. {reason}"}, raw=True, metadata={"left_out": True})

    def _scale(self, data: pd.DataFrame, runs: pd.DataFrame | None) -> str:
        if "intervention" in data:
            return robustness.scale(self.results, data)
        if runs is None:
            runs = self.results.runs
            runs = runs[runs["run"].isin(data["run"])] if "run" in data else runs
        return self.results.scale(runs) if len(runs) else ""

    def _heading(self, column: Any) -> str:
        return self.results.labels.get(column) or names.heading(str(column))

    def _table(self, table: Table, title: str, caption: str, panel: object) -> Table:
        given, label = self._given, self.results.label
        targets = set(self.results.runs["target"])
        words = [label(name) if name in targets else self._heading(name) for name in table.cells]
        worded = table.cells.map(lambda cell: label(cell) if isinstance(cell, str) else cell)
        table = replace(table, cells=worded.set_axis(_distinct(words), axis=1), title=title, caption=caption)
        rows = given.rows and [label(name) for name in given.rows]
        columns = given.columns and [label(name) if name in targets else self._heading(name) for name in given.columns]
        table = table.select(rows, columns)
        table = table if given.spread else table.without_spread()
        self.caption = f"{title}. {table.caption}"
        return table.transposed() if given.transpose else table

    def _figure(self, drawn: Any, title: str, caption: str, panel: tuple[float, float]) -> Any:
        given, figure = self._given, drawn.figure
        title = given.title if isinstance(given.title, str) else title
        caption = given.caption if isinstance(given.caption, str) else caption
        self.caption = f"{title}. {caption}"
        layout.reword(drawn, self.results.label, self._heading)
        texts = (title if given.title else "", caption if given.caption else "")
        layout.fit(figure, given.width, given.height, panel, *texts, self.results.label)
        figure.savefig = matplotlib.rc_context(style.rc())(figure.savefig)  # it keeps its fonts wherever it is saved
        return figure

    def _show(self) -> None:
        if self._out:
            source = self._namespace["In"][-1].strip()
            known = cells.outputs(cells.read_notebooks(self._given.notebook))
            name = next((name for name, cell in known.items() if cell.source.strip() == source), None)
            if name is None:
                raise InputError("To save a cell of your own, tag it, and give this file's path as `notebook`.")
            saving.save(self.made, self.caption, self._out, name, self._given.formats)
        if isinstance(self.made, Table):
            display({"text/html": self.made._repr_html_(), "text/plain": str(self.made)}, raw=True)
        else:
            self.made.savefig(picture := io.BytesIO(), format="png", dpi=130)
            bundle = {"image/png": picture.getvalue(), "text/plain": self.caption}
            display(bundle, raw=True, metadata={"image/png": {"alt": self.caption}})


def _distinct(words: list[str]) -> list[str]:
    """A user's target may be called "Mean"."""
    return [f"{word} ({at + 1})" if word in words[:at] else word for at, word in enumerate(words)]


class _LeavingOut(ast.NodeTransformer):
    """Runs each output's cell inside `leaving_out`, so that one without runs does not stop the notebook."""

    def visit_Module(self, cell: ast.Module) -> ast.Module:
        if "report.finish(" not in ast.unparse(cell):
            return cell
        guard: Any = ast.parse("with report.leaving_out(): pass")
        guard.body[0].body = cell.body
        return guard
