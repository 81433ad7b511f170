"""A report: any named figure or table of some results, as numbers, drawn, or saved."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd

from tta_lib.disk import PathLike, remove, require_own
from tta_lib.errors import InputError, unknown
from tta_lib.report import batch, cells, saving, style
from tta_lib.report.in_notebook import PARAMETERS
from tta_lib.report.layout import FULL_WIDTH
from tta_lib.report.results import NoRuns, Results
from tta_lib.report.tables import latex as tex
from tta_lib.report.tables.table import Table


class Report:
    """The named figures and tables of some results. Each is made by the notebook cell that is tagged with its name.

    Args:
        results: `Results`, or anything that `Results.load` takes.
        out: Where `draw` and `write_all` save. By default the results' own folder; a view has no default.
        labels: Your own words for methods, targets, backbones and axes, such as `{"challenger": "Ours"}`.
        order: Methods, targets or backbones that come first.
        notebook: An edited copy of an analysis notebook, in place of the kit's.
    """

    def __init__(
        self,
        results: PathLike | Results | None = None,
        out: PathLike | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        order: Sequence[str] = (),
        notebook: PathLike | None = None,
    ) -> None:
        self.results = (results if isinstance(results, Results) else Results.load(results)).worded(labels, order)
        self.out = Path(out).expanduser() if out else saving.own_folder(self.results)
        self._notebook = notebook
        self._notebooks = cells.read_notebooks(notebook)

    @property
    def names(self) -> list[str]:
        """The figures and tables that these results have runs for."""
        found = []
        for name in cells.outputs(self._notebooks):
            with suppress(NoRuns):
                self.data(name)
                found.append(name)
        return found

    def data(self, name: str) -> pd.DataFrame:
        """The tidy numbers behind a figure or table."""
        data = self._run(name, {}, only_data=True).get("data")
        if data is None or data.empty:
            raise NoRuns(f"These results have nothing for {name}: its cell leaves no rows in `data`.")
        return data.reset_index(drop=True)

    def caption(self, name: str, latex: bool = True, **options: Any) -> str:
        """A figure's or table's title and caption, escaped for LaTeX unless `latex` is false."""
        caption = self._run(name, options)["report"].caption
        return tex.escaped(caption) if latex else caption

    def figure(self, name: str, width: float = FULL_WIDTH, **options: Any) -> Any:
        """A matplotlib figure, `width` inches wide, with these [options](analysis.md#options). Nothing is saved.

        Raises:
            TTAError: The name is a table's, or these results have no runs for it.
        """
        made = self._run(name, {"width": width, **options})["report"].made
        if isinstance(made, Table):
            raise InputError(f"{name} is a table: use report.table({name!r}).")
        return made

    def table(self, name: str, **options: Any) -> Table:
        """A table with these [options](analysis.md#options). Nothing is saved.

        Raises:
            TTAError: The name is a figure's, or these results have no runs for it.
        """
        made = self._run(name, options)["report"].made
        if not isinstance(made, Table):
            raise InputError(f"{name} is a figure: use report.figure({name!r}).")
        outputs = cells.outputs(self._notebooks)
        starred = [each for each, cell in outputs.items() if cells.uses(cells.parsed(cell), "baseline")]
        if options.get("baseline") and name not in starred:
            raise InputError(f"{name} takes no baseline. These do: {', '.join(starred)}.")
        return replace(made, name=name)

    def draw(self, name: str) -> Any:
        """The figure or table, also saved under `out` if there is one. `None` if these results have no runs for it."""
        drawn = self.show(name)
        return None if isinstance(drawn, str) else drawn

    def show(self, name: str) -> Any:
        """For a notebook: as `draw`, with the reason in place of `None`."""
        try:
            report = self._run(name, {})["report"]
        except NoRuns as reason:
            return str(reason)
        if self.out:
            saving.save(report.made, report.caption, self.out, name, saving.FORMATS)
        return report.made

    def write_all(
        self,
        names: Iterable[str] = (),
        formats: Sequence[str] = saving.FORMATS,
        figures: Mapping[str, Any] | None = None,
        tables: Mapping[str, Any] | None = None,
    ) -> Path:
        """Execute the notebooks, and save under `out` their figures, tables and executed copies, and one HTML page.

        Args:
            names: Only these figures and tables.
            formats: For figures: any of `png`, `pdf` and `svg`. Each figure's caption goes beside it, as LaTeX.
            figures: Options of `figure`, for each.
            tables: Options of `table`, for each. A table that cannot have a `baseline` goes without.

        Returns:
            The page's path.
        """
        out, only = saving.destination(self.results, self.out), list(names)
        for name in only:
            self.data(name)  # an output that was asked for is not left out in silence
        notebooks = {"report.ipynb" if self._notebook else path.name: each for path, each in self._notebooks.items()}
        wanted = only or list(cells.outputs(self._notebooks))
        require_own(
            out, "report.html", *notebooks, *(file for name in wanted for file in saving.files_of(name, formats))
        )
        for name in notebooks:
            batch.require_unedited(out / name)

        parameters = self._parameters(_checked({**(figures or {}), **(tables or {})})) | {
            "out": out,
            "formats": formats,
        }
        executed = batch.execute(notebooks, only, parameters)
        for name, notebook in executed.items():
            if any(map(batch.drawn, notebook.cells)):
                batch.write_copy(notebook, out, name)
        if out == self.results.folder and not only and not self._notebook:
            drawn = {cells.name_of(cell) for each in executed.values() for cell in filter(batch.drawn, each.cells)}
            remove(out, *(file for name in set(wanted) - drawn for file in saving.files_of(name, formats)))
        return batch.write_page(executed.values(), out, f"tta_lib results: {self.results.facts['name']}")

    def write_page(self) -> Path:
        """As `write_all`, without the pictures' own files."""
        return self.write_all(formats=())

    def _run(self, name: str, look: Mapping[str, Any], only_data: bool = False) -> dict[str, Any]:
        parameters = _checked(look) | {"results": self.results}
        try:
            with matplotlib.rc_context():
                return cells.run_cell(self._notebooks, name, parameters, only_data)
        except NoRuns as reason:
            raise NoRuns(f"There is nothing for {name}. {reason}") from None

    def _parameters(self, look: Mapping[str, Any]) -> dict[str, Any]:
        """What makes a kernel see these results, and draw as this process would."""
        results = self.results.worded(look.get("labels"), look.get("order", ()))
        if look.get("baseline"):
            results.where(method=look["baseline"])  # a mistake stops here, and does not leave the tables out
        view = {"results": results.facts["paths"], "where": results.chosen, "at": results.verdicts}
        words = {"labels": results.labels, "order": results.order, "rc": style.users_rc() | dict(look.get("rc") or {})}
        given = {**look, **view, **words, "notebook": self._notebook}
        return {name: value for name, value in given.items() if value not in (None, {}, [])}


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    for name in options.keys() - set(PARAMETERS):
        raise unknown("option", name, PARAMETERS)
    return {name: value for name, value in options.items() if value is not None}


def headline(folder: PathLike) -> str:
    """What a sweep prints at its end."""
    report, table = Report(folder), "Nothing to compare."
    for name in ("comparison", "tuning", "robustness_effects"):
        with suppress(NoRuns):
            table = str(report.table(name))
            break
    places = {"Figures": "figures", "Tables": "tables", "Report": "report.html"}
    return f"{table}\n" + "".join(f"\n{kind + ':':9}{report.results.folder / name}" for kind, name in places.items())
