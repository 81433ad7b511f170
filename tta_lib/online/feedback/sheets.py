"""Pending queries as a spreadsheet, and the filled-in sheet as verdicts."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from tta_lib.data.example import Span
from tta_lib.data.reading.account import Account
from tta_lib.data.reading.columns import Columns
from tta_lib.data.reading.records import read_records
from tta_lib.data.reading.tables import as_text
from tta_lib.disk import FORMAT, PathLike, check_format, inert_cell, written_aside
from tta_lib.errors import InputError
from tta_lib.online.queries import NEITHER, SKIP, Choice, Query
from tta_lib.online.store.ledger import Ledger
from tta_lib.seeding import rng

HEADER = ("id", "question", "answer_a", "answer_b", "verdict", "write", "passage", "format")
NO_ANSWER_TEXT = "(no answer)"
_CELL_CHARACTERS = 32_000  # Excel's limit is 32,767
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_UNDECIDED: dict[str, int | Choice] = {"neither": NEITHER, "skip": SKIP}
_ON_ONE = {**_UNDECIDED, **dict.fromkeys(("right", "yes", "a"), 0), **dict.fromkeys(("wrong", "no"), NEITHER)}
_ON_TWO = {**_UNDECIDED, **dict.fromkeys(("tie", "no preference", "none", "both", "same"), NEITHER)}


def sides(query: Query, seed: int) -> list[int]:
    """Candidate indices from left to right: shuffled, and the same each time a query is shown."""
    return rng(seed, query.id, "sides").permutation(len(query.candidates)).tolist()


def write_queries(path: PathLike, queries: Sequence[Query], seed: int) -> Path:
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"Name the sheet .xlsx or .csv, not {path.name}.")
    if path.exists():
        raise InputError(f"{path} exists and may hold verdicts. Choose another name, or remove it first.")
    rows = [list(HEADER)] + [[_inert(cell) for cell in _row(query, seed)] for query in queries]
    with written_aside(path) as scratch:
        if path.suffix.lower() == ".xlsx":
            _write_workbook(rows, scratch)
        else:
            with scratch.open("w", encoding="utf-8-sig", newline="") as file:
                csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    return path


def _row(query: Query, seed: int) -> list[str]:
    shown = [query.candidates[index] for index in sides(query, seed)]
    first, second = ([span.text or NO_ANSWER_TEXT for span in shown] + [""])[:2]
    hint = "A, B, tie or skip" if second else "right, wrong or skip"
    passage = _excerpt(query.example.context, shown)
    return [query.id, query.example.question, first, second, "tie" * query.identical, hint, passage, str(FORMAT)]


def _excerpt(context: str, spans: list[Span]) -> str:
    if len(context) <= _CELL_CHARACTERS:
        return context
    reach = _CELL_CHARACTERS // 5
    return "[…] " + " […] ".join(context[max(0, span.start - reach) : span.end + reach] for span in spans) + " […]"


def _inert(text: str) -> str:
    return inert_cell(_NOT_IN_XML.sub("\ufffd", text)[:_CELL_CHARACTERS])


def _write_workbook(rows: list[list[str]], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font

    book = Workbook()
    sheet = book.active
    for row in rows:
        sheet.append(row)
    for column, width in zip(sheet.columns, (14, 40, 28, 28, 10, 20, 100, 7), strict=True):
        sheet.column_dimensions[column[0].column_letter].width = width
        for cell in column:
            cell.alignment, cell.number_format, cell.data_type = Alignment(wrap_text=True, vertical="top"), "@", "s"
        column[0].font = Font(bold=True)
    sheet.freeze_panes = "A2"
    book.save(path)


def read_verdicts(path: PathLike, ledger: Ledger, seed: int) -> dict[str, int | Choice]:
    """The choices that are new to the ledger, by query id."""
    path = Path(path).expanduser()
    columns = Columns(names={name: (name,) for name in ("id", "verdict", "format")}, required=("id", "verdict"))
    choices: dict[str, int | Choice] = {}
    where = ""
    try:
        for place, record in read_records(path, columns, Account(str(path))):
            where = f"{place}: "
            cells = {field: as_text(record[column]).strip() for field, column in columns.require(record).items()}
            if cells.get("format", "").isdigit():
                check_format(int(cells["format"]), path)
            if cells["verdict"]:
                choice = _choice(sides(ledger.find(cells["id"]), seed), cells["verdict"])
                if ledger.verdict_event(cells["id"], choice) and choices.setdefault(cells["id"], choice) != choice:
                    raise InputError(f"it contradicts an earlier row for {cells['id']}")
            where = ""
    except InputError as error:
        raise InputError(f"{path}: {where}{str(error).rstrip('.')}. No verdict was imported.") from error
    return choices


def _choice(order: list[int], written: str) -> int | Choice:
    meanings = _ON_ONE if len(order) == 1 else {"a": order[0], "b": order[1], **_ON_TWO}
    if written.casefold() not in meanings:
        raise InputError(f"the verdict {written!r} is none of {', '.join(meanings)}")
    return meanings[written.casefold()]
