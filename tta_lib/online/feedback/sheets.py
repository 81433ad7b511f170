"""Pending queries as a spreadsheet, and the filled-in sheet as verdicts."""

import csv
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tta_lib.data.example import NO_ANSWER, Span
from tta_lib.data.reading.account import Account
from tta_lib.data.reading.columns import Columns, is_number
from tta_lib.data.reading.records import read_records
from tta_lib.data.reading.tables import as_text
from tta_lib.disk import FORMAT, PathLike, check_format, inert_cell, written_aside
from tta_lib.errors import InputError
from tta_lib.online.feedback.words import BUTTONS, NO_ANSWER_TEXT, meanings, plain, sides, worded
from tta_lib.online.queries import SKIP, Choice, Query, Verdict
from tta_lib.online.store.ledger import Ledger, place_of
from tta_lib.revisions import Event

log = logging.getLogger("tta_lib")
HEADER = ("id", "question", "answer_a", "answer_b", "verdict", "correction", "passage", "allowed", "judge", "format")
_WIDTHS = (14, 40, 28, 28, 15, 24, 100, 24, 12, 7)
_HINTS = {1: "right, wrong or skip", 2: "A, B, both right, both wrong, tie or skip"}
_ALL_HINTS = (*_HINTS.values(), "A, B, tie or skip")  # format 1 had these in a column named "write"
_COLUMNS = Columns(
    names={**{name: (name.replace("_", ""),) for name in HEADER}, "allowed": ("allowed", "write")},
    required=("id", "verdict"),
)
_CELL_CHARACTERS = 32_000  # Excel's limit is 32,767
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_queries(path: PathLike, queries: Sequence[Query], seed: int, judge: str = "") -> Path:
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"Name the sheet .xlsx or .csv, not {path.name}.")
    if path.exists():
        raise InputError(f"{path} exists and may hold verdicts. Choose another name, or remove it first.")
    rows = [list(HEADER)] + [[_inert(cell) for cell in _row(query, seed, judge)] for query in queries]
    with written_aside(path) as scratch:
        if path.suffix.lower() == ".xlsx":
            _write_workbook(rows, scratch)
        else:
            with scratch.open("w", encoding="utf-8-sig", newline="") as file:
                csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    return path


def _row(query: Query, seed: int, judge: str) -> list[str]:
    shown = [query.candidates[index] for index in sides(query, seed)]
    first, second = ([span.text or NO_ANSWER_TEXT for span in shown] + [""])[:2]
    passage, verdict = _excerpt(query.example.context, shown), "tie" * query.identical
    return [
        query.id,
        query.example.question,
        first,
        second,
        verdict,
        "",
        passage,
        _HINTS[len(shown)],
        judge,
        str(FORMAT),
    ]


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
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    sheet = book.active
    for row in rows:
        sheet.append(row)
    for column, width in zip(sheet.columns, _WIDTHS, strict=True):
        sheet.column_dimensions[column[0].column_letter].width = width
        for cell in column:
            cell.alignment, cell.number_format, cell.data_type = Alignment(wrap_text=True, vertical="top"), "@", "s"
        column[0].font = Font(bold=True)
    for answers, buttons in BUTTONS.items():
        drop_down = DataValidation("list", f'"{",".join(buttons)},No answer"', showErrorMessage=False)
        for number, row in enumerate(rows, 1):
            if row[HEADER.index("allowed")] == _HINTS[answers]:
                drop_down.add(sheet.cell(number, HEADER.index("verdict") + 1))
        if drop_down.sqref:
            sheet.add_data_validation(drop_down)
    sheet.freeze_panes = "A2"
    book.save(path)


class Row(NamedTuple):
    query: str
    judge: str
    choice: int | Choice | None
    correction: Span | None
    automatic: bool
    """The tie that the sheet came with, between two equal answers."""

    def events(self, ledger: Ledger) -> Iterator[Event | None]:
        """Each is made when it is asked for, as the second depends on whether the first was recorded."""
        if self.choice is not None:
            event = ledger.verdict_event(self.query, self.choice, self.judge)
            yield event and event | ({"automatic": True} if self.automatic else {})
        if self.correction:
            yield ledger.correction_event(self.query, self.correction, self.judge)


def read_verdicts(path: PathLike, ledger: Ledger, seed: int, judge: str = "") -> list[Row]:
    """The rows that are new to the ledger."""
    path, where = Path(path).expanduser(), ""
    rows: dict[tuple[str, str], Row] = {}
    try:
        for place, record in read_records(path, _COLUMNS, Account(str(path))):
            where = f"{place}: "
            cells = {field: _as_typed(record[column]) for field, column in _COLUMNS.require(record).items()}
            row = _read_row(cells, ledger, seed, judge)
            if row and rows.setdefault(row[:2], row) != row:
                raise InputError(f"it contradicts an earlier row for {row.query}")
            where = ""
    except InputError as error:
        raise InputError(f"{path}: {where}{str(error).rstrip('.')}. No verdict was imported.") from error
    if rows and "answer_a" not in cells:
        log.warning("%s has no answer columns, so A and B are taken as this session shows them.", path)
    return [row for row in rows.values() if any(row.events(ledger))]


def _as_typed(cell: object) -> str:
    text = as_text(cell).strip()
    return text[1:].strip() if text.startswith("'") and inert_cell(text[1:]) == text else text


def _read_row(cells: Mapping[str, str], ledger: Ledger, seed: int, judge: str) -> Row | None:
    if not re.match(r"q\d+-", cells["id"]) and (not cells["verdict"] or is_number(cells["verdict"])):
        return None  # totals or remarks under the table
    if cells.get("format", "").isdigit():
        check_format(int(cells["format"]), Path("the sheet"))
    # People also type into the column of hints.
    typed = [cells["verdict"], re.sub("|".join(_ALL_HINTS), "", cells.get("allowed", "")).strip()]
    written, correction = typed[0] or typed[1], cells.get("correction", "")
    if not written and not correction:
        return None
    query, judge = ledger.find(cells["id"]), cells.get("judge") or judge
    order, words = _order_in(cells, query, seed), meanings(len(query.candidates))
    if all(typed) and words.get(plain(typed[0]), typed[0]) != words.get(plain(typed[1]), typed[1]):
        raise InputError(f"it has two verdicts, {typed[0]!r} and {typed[1]!r}")
    if (given := re.fullmatch(r"(?is)(?:answer|correction)\s*:(.+)|(\(?no answer\)?)", written)) and not correction:
        written, correction = "", given[1] or given[2]
    if written and plain(written) not in words:
        raise InputError(
            f"the verdict {written!r} is none of {_HINTS[len(order)]}. To give the right answer, copy it into the "
            "correction column"
        )
    side = words.get(plain(written))
    choice = order[side] if isinstance(side, int) else side
    if choice is not None and (earlier := ledger.own_choice(query.id, judge)) not in (None, SKIP, choice):
        assert earlier is not None
        raise InputError(
            f"{written!r} contradicts the earlier verdict {worded(Verdict(query, earlier), order)!r}. If this is "
            "another person's sheet, put their name in the judge column"
        )
    none = plain(correction).strip("()") == "no answer"
    span = NO_ANSWER if none else place_of(correction, query.example, query.candidates) if correction else None
    return Row(query.id, judge, choice, span, query.identical and plain(written) == "tie")


def _order_in(cells: Mapping[str, str], query: Query, seed: int) -> list[int]:
    """The candidates that this row shows as A and B, by their texts."""
    usual = sides(query, seed)
    if "question" in cells and not _alike(cells["question"], query.example.question):
        raise InputError(f"its question is not that of {query.id}. Was the sheet sorted without its id column?")
    shown = [cells[name] for name in ("answer_a", "answer_b")[: len(usual)] if name in cells]
    texts = [span.text or NO_ANSWER_TEXT for span in query.candidates]
    # A spreadsheet may have turned an answer into a date or a number, and then the other one decides.
    fits = [
        (sum(_alike(cell, texts[at]) + (cell == texts[at]) for cell, at in zip(shown, order, strict=False)), order)
        for order in (usual, usual[::-1])
    ]
    fit, order = max(fits, key=lambda each: each[0])
    strange = [cell for cell, at in zip(shown, order, strict=False) if not _alike(cell, texts[at])]
    if shown and (not fit and len(usual) == 2 or not all(re.search(r"\d|^(true|false)$", c, re.I) for c in strange)):
        raise InputError(
            f"its answers are not those of {query.id}. Was the sheet edited, or sorted without some columns?"
        )
    return order


def _alike(cell: str, text: str) -> bool:
    return plain(cell) == plain(_as_typed(_inert(text)))
