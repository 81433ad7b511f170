"""A report: any named figure or table of some results, as numbers, drawn, or saved."""

import inspect
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any, Self

import pandas as pd

from tta_lib.disk import PathLike, written_aside
from tta_lib.errors import InputError, unknown
from tta_lib.report import plots
from tta_lib.report.figures.chart import FULL_WIDTH, Chart, NamedFigure
from tta_lib.report.outputs import OUTPUTS, Output  # noqa: F401 (released here)
from tta_lib.report.page import page
from tta_lib.report.results import Results
from tta_lib.report.style import Plot
from tta_lib.report.tables import latex as tex
from tta_lib.report.tables.table import Table
from tta_lib.settings import checked_parameters

_UNDATED = {"png": {"Software": None}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


@dataclass(frozen=True)
class _Note:
    text: str

    def _repr_html_(self) -> str:
        return f"<p><i>{escape(self.text)}</i></p>"


class Report:
    """The named figures and tables of some results.

    Args:
        results: `Results`, or anything that `Results.load` takes.
        out: Where `draw` and `write_all` save. By default the results' own folder; a view has no default.
        labels: Your own words for methods, targets, backbones and axes, such as `{"challenger": "Ours"}`.
        order: Methods, targets or backbones that come first.
    """

    def __init__(
        self, results: PathLike | Results | None = None, out: PathLike | None = None, *,
        labels: Mapping[str, str] | None = None, order: Sequence[str] = (),
    ) -> None:  # fmt: skip
        self.results = _worded(results if isinstance(results, Results) else Results.load(results), labels, order)
        self.out = Path(out).expanduser() if out else None if self.results.chosen else self.results.folder

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> Self:
        checked_parameters(namespace, ["results", "out"])
        return cls(namespace["results"], namespace["out"])

    @property
    def names(self) -> list[str]:
        """The figures and tables that these results have runs for."""
        return [name for name in OUTPUTS if _made(name, self.results)]

    def data(self, name: str) -> pd.DataFrame:
        """The tidy numbers behind a figure or table."""
        return pd.DataFrame(_required(name, self.results).data).reset_index(drop=True)

    def caption(self, name: str, latex: bool = True, **wording: Any) -> str:
        """A figure's or table's title and caption, escaped for LaTeX unless `latex` is false. Takes `labels` too."""
        made = _required(name, _worded(self.results, **wording))
        return (tex.escaped if latex else str)(f"{made.title}. {made.caption}")

    def figure(
        self, name: str, width: float = FULL_WIDTH, *, height: float | None = None, title: bool | str = True,
        caption: bool | str = True, labels: Mapping[str, str] | None = None, order: Sequence[str] = (),
        palette: plots.Palette = None, rc: Mapping[str, Any] | None = None,
    ) -> Plot:  # fmt: skip
        """A matplotlib figure. Nothing is saved: call its `savefig`.

        Args:
            name: One of `names`.
            width: In inches. The panels reflow to fit.
            height: In inches. By default, as much as the panels need.
            title: `False` for none, or your own.
            caption: The same for the caption under the figure.
            labels: As for the report, for this figure only.
            order: The same.
            palette: Colours by method, a list of colours, or a seaborn palette's name.
            rc: rcParams for this figure only.

        Raises:
            TTAError: The name is a table's, or these results have no runs for it.
        """
        results = _worded(self.results, labels, order)
        if not isinstance(chart := _required(name, results), Chart):
            raise InputError(f"{name} is a table: use report.table({name!r}).")
        return chart.plot(width, height, title, caption, palette, results.all_labels, results.order, rc)

    def table(
        self, name: str, *, baseline: str | None = None, rows: Sequence[Any] | None = None,
        columns: Sequence[Any] | None = None, transpose: bool = False, spread: bool = True,
        labels: Mapping[str, str] | None = None, order: Sequence[str] = (),
    ) -> Table:  # fmt: skip
        """A table. Nothing is saved: call its `save`.

        Args:
            name: One of `names`.
            baseline: Mark the values that differ significantly from this method's.
            rows: The rows to keep, such as methods.
            columns: The columns to keep, such as targets.
            transpose: Swap rows and columns, after choosing them.
            spread: `False` leaves out the standard deviations.
            labels: As for the report, for this table only.
            order: The same.

        Raises:
            TTAError: The name is a figure's, or these results have no runs for it.
        """
        results = _worded(self.results, labels, order)
        if targets := [t for t in results.runs["target"].unique() if {t, results.label(t)} & set(columns or ())]:
            results = results.where(target=targets)  # so that the mean and the caption follow
        if not isinstance(table := _required(name, results, baseline), Table):
            raise InputError(f"{name} is a figure: use report.figure({name!r}).")
        table = table.select(*(each and [results.all_labels.get(n, n) for n in each] for each in (rows, columns)))
        table = table if spread else table.without_spread()
        return table.transposed() if transpose else table

    def draw(self, name: str) -> Plot | Table | None:
        """The figure or table, also saved under `out` if there is one. `None` if these results have no runs for it."""
        made = _made(name, self.results)
        drawn = made.plot(labels=self.results.all_labels, order=self.results.order) if isinstance(made, Chart) else made
        if drawn and self.out:
            _save(drawn, self.out, name, ("png", "pdf"))
        return drawn

    def show(self, name: str) -> Any:
        """For a notebook: as `draw`, with the reason in place of `None`."""
        return self.draw(name) or _Note(_reason(name))

    def write_all(
        self, names: Iterable[str] = (), formats: Sequence[str] = ("png", "pdf"),
        figures: Mapping[str, Any] | None = None, tables: Mapping[str, Any] | None = None,
    ) -> Path:  # fmt: skip
        """Save everything under `out`, with one HTML page that holds it all, and return the page's path.

        Args:
            names: Only these figures and tables.
            formats: For figures: any of `png`, `pdf` and `svg`. Each figure's caption goes beside it, as LaTeX.
            figures: Arguments of `figure`, for each.
            tables: Arguments of `table`, for each. A table that cannot have a `baseline` goes without.
        """
        if self.out is None:
            raise InputError("A filtered view, or several folders, saves only where it is told to: give out= or --out.")
        made = {name: _required(name, self.results) for name in names} or self._all()
        pictures = {}
        for name, each in made.items():
            if isinstance(each, Table):
                options = {key: value for key, value in (tables or {}).items() if key != "baseline" or _compares(name)}
                made[name] = table = self.table(name, **options) if options else each
                _save(table, self.out, name, formats)
            else:
                _save(figure := self.figure(name, **figures or {}), self.out, name, formats)
                if "png" not in formats:
                    figure.savefig(buffer := io.BytesIO(), format="png")
                    pictures[name] = buffer.getvalue()
        return self._write_page(made, pictures)

    def write_page(self) -> Path:
        """Write the HTML page alone, from the figures that `draw` has saved."""
        return self._write_page(self._all(), {})

    def _all(self) -> dict[str, Table | Chart]:
        return {name: made for name in OUTPUTS if (made := _made(name, self.results))}

    def _write_page(self, made: Mapping[str, Table | Chart], pictures: Mapping[str, bytes]) -> Path:
        out = self.out or self.results.folder
        saved = {
            n: out / "figures" / f"{n}.png" for n, each in made.items() if isinstance(each, Chart) and n not in pictures
        }
        content = page(self.results, made, {**pictures, **{name: path.read_bytes() for name, path in saved.items()}})
        with written_aside(out / "report.html") as scratch:
            scratch.write_text(content, encoding="utf-8")
        return out / "report.html"


def _worded(results: Results, labels: Mapping[str, str] | None = None, order: Sequence[str] = ()) -> Results:
    if not labels and not order:
        return results
    return replace(results, labels={**results.labels, **(labels or {})}, order=[*order, *results.order])


def _compares(name: str) -> bool:
    return "baseline" in inspect.signature(OUTPUTS[name].make).parameters


def _made(name: str, results: Results, baseline: str | None = None) -> Table | Chart | None:
    if name not in OUTPUTS:
        raise unknown("figure or table", name, OUTPUTS)
    if baseline and not _compares(name):
        raise InputError(f"{name} takes no baseline. These do: {', '.join(filter(_compares, OUTPUTS))}.")
    if not OUTPUTS[name].planned(results):
        return None
    make: Any = OUTPUTS[name].make
    if isinstance(make, NamedFigure):
        return make.chart(results)
    table = make(results, baseline) if baseline else make(results)
    return table and replace(table, name=name)


def _required(name: str, results: Results, baseline: str | None = None) -> Table | Chart:
    if not (made := _made(name, results, baseline)):
        raise InputError(_reason(name))
    return made


def _reason(name: str) -> str:
    _, studies, method = OUTPUTS[name]
    needs = (
        f"runs{f' of {method}' * bool(method)} in the study {' or '.join(studies.split())}"
        if studies
        else "simulated runs"
    )
    special = {
        "sweep_axes": "runs that vary a numeric setting",
        "robustness_own": "a sweep with `study: robustness`",
        "claims_by_verdicts": f"{needs}, with each question's score at several points",
        "what_winners_teach": f"{needs}, with a record of their winning answers",
    }
    return f"These results have nothing for {name}: it needs {special.get(name, needs)}."


def _save(drawn: Plot | Table, out: Path, name: str, formats: Sequence[str]) -> None:
    if isinstance(drawn, Table):
        return drawn.save(out / "tables" / name)
    for ending in formats:
        if ending not in _UNDATED:
            raise unknown("format", ending, _UNDATED)
        with written_aside(out / "figures" / f"{name}.{ending}") as scratch:
            drawn.savefig(scratch, format=ending, metadata=_UNDATED[ending])
        drawn.set_layout_engine("none")  # once is enough for all formats
    drawn.set_layout_engine("constrained")
    with written_aside(out / "figures" / f"{name}.tex") as scratch:
        scratch.write_text(tex.escaped(drawn.caption) + "\n", encoding="utf-8")


def headline(folder: PathLike) -> str:
    """What a sweep prints at its end."""
    results = Results.load(folder)
    table = _made("comparison", results) or _made("robustness_effects", results) or "Nothing to compare."
    places = {"Figures": "figures", "Tables": "tables", "Report": "report.html"}
    return f"{table}\n" + "".join(f"\n{kind + ':':9}{results.folder / name}" for kind, name in places.items())
