"""The files of one finished figure or table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tta_lib.disk import PathLike, claim, replacing
from tta_lib.errors import InputError, unknown
from tta_lib.report.results import Results
from tta_lib.report.tables import latex
from tta_lib.report.tables.table import ENDINGS, Table

FORMATS = ("png", "pdf")
_UNDATED = {"png": {"Software": None}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


def own_folder(results: Results) -> Path | None:
    """Where a report goes by default. A view has no such place: it would overwrite the report of the whole."""
    whole = not results.chosen and results.verdicts is None and len(results.facts["folders"]) == 1
    return results.folder if whole else None


def destination(results: Results, out: PathLike | None) -> Path:
    folder = Path(out).expanduser() if out else own_folder(results)
    if folder is None:
        raise InputError("A filtered view, or several folders, saves only where it is told to: give out= or --out.")
    return folder


def files_of(name: str, formats: Sequence[str]) -> list[str]:
    """Those that an output may have, as a figure or as a table."""
    for ending in set(formats) - set(_UNDATED):
        raise unknown("format", ending, _UNDATED)
    return [
        *(f"figures/{name}.{ending}" for ending in (*formats, "tex")),
        *(f"tables/{name}{each}" for each in ENDINGS),
    ]


def save(made: Any, caption: str, out: Path, name: str, formats: Sequence[str]) -> None:
    files = files_of(name, formats)
    if isinstance(made, Table):
        claim(out, *(file for file in files if file.startswith("tables/")))
        replace(made, name=name).save(out / "tables" / name)
        return
    for ending in formats:
        with replacing(out, f"figures/{name}.{ending}") as scratch:
            made.savefig(scratch, metadata=_UNDATED[ending])
    with replacing(out, f"figures/{name}.tex") as scratch:
        scratch.write_text(latex.escaped(caption) + "\n", encoding="utf-8")
