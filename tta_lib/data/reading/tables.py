"""Rows of CSV, TSV, xlsx and Parquet files. Cells stay text: `007` is no number and `None` is not missing."""

import csv
import io
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, time
from itertools import islice
from typing import Any

from tta_lib.data.reading.account import Account
from tta_lib.data.reading.columns import Columns
from tta_lib.errors import InputError

HEADER_WITHIN_ROWS = 100
_SEPARATORS = {",": "CSV", ";": "CSV with semicolons", "\t": "TSV", "|": "CSV with bars"}

Rows = Iterable[tuple[int, list[str]]]
Records = Iterator[tuple[str, dict[str, Any]]]


def as_text(value: object) -> str:
    """A cell as its author sees it."""
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def check_unpacked_size(size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"the decompressed size is past the limit of {limit >> 20:,} MiB for a file of this size")


def from_delimited(text: str, columns: Columns, account: Account) -> Records:
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 27))
    heads = {separator: _head(text, separator) for separator in _SEPARATORS}
    separator = max(heads, key=lambda s: max((_header_fit(cells, columns) for cells in heads[s]), default=(0, 0, 0)))
    account.format = _SEPARATORS[separator]
    header = max(heads[separator], key=lambda cells: _header_fit(cells, columns), default=[])
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])  # typed as "a, b, c"
    try:
        rows = list(_split(text, separator, strict=True, skipinitialspace=spaced))
    except InputError:
        if separator != "\t":
            raise
        # Many TSV writers never quote, so a quotation mark is only a character.
        rows = list(_split(text, separator, quoting=csv.QUOTE_NONE))
        account.add("file", "noted", "quotation marks do not pair up, so they are read as ordinary characters")
    return _under_header(rows, columns, account)


def _head(text: str, separator: str) -> list[list[str]]:
    return [cells for _, cells in islice(_split(text[: 1 << 18], separator), HEADER_WITHIN_ROWS)]


def _split(text: str, separator: str, **dialect: Any) -> Rows:
    # Universal newlines, so that a passage reads the same however the file's lines end.
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, **dialect)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if cells:
                yield number, cells
    except csv.Error as error:
        raise InputError(f"row {number + 1} has an unclosed or stray quotation mark ({error})") from error


def _header_fit(cells: list[str], columns: Columns) -> tuple[int, int, int]:
    found = len(columns.match(cells))
    return columns.complete(cells), found, 0 if found else sum(bool(cell.strip()) for cell in cells)


def _under_header(rows: Rows, columns: Columns, account: Account, sheet: str = "") -> Records:
    filled = [(number, cells) for number, cells in rows if any(cell.strip() for cell in cells)]
    if not filled:
        raise InputError("the file is empty")
    top = max(range(min(len(filled), HEADER_WITHIN_ROWS)), key=lambda at: _header_fit(filled[at][1], columns))
    header = filled[top][1]
    needed = 1 + max(header.index(column) for f, column in columns.require(header).items() if f in columns.required)
    for number, _ in filled[:top]:
        account.add(f"{sheet}row {number}", "noted", "above the header, taken for a title")
    for number, cells in filled[top + 1 :]:
        where = f"{sheet}row {number}"
        if cells == header:
            account.add(where, "skipped", "repeats the header")
        elif any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{where} has {len(cells)} cells but the header has {len(header)}; quote cells that hold the separator"
            )
        elif len(cells) < needed:
            account.add(where, "skipped", f"has only {len(cells)} of {len(header)} cells")
        else:
            yield where, dict(zip(header, cells + [""] * len(header), strict=False))


def from_workbook(raw: bytes, columns: Columns, account: Account, limit: int) -> Records:
    """The rows of every sheet that has the columns."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            check_unpacked_size(sum(member.file_size for member in archive.infolist()), limit)
        book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
        sheets = {}
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state them wrongly
            rows = [[as_text(cell).replace("_x000D_", "\r") for cell in row] for row in sheet.values]
            width = max(map(len, rows), default=0)
            sheets[sheet.title] = [cells + [""] * (width - len(cells)) for cells in rows]
    except InputError:
        raise
    except Exception as error:  # openpyxl raises a dozen kinds on a broken workbook
        raise InputError(f"this zip archive is not a readable xlsx workbook ({error})") from error
    usable = [name for name, rows in sheets.items() if any(map(columns.complete, rows[:HEADER_WITHIN_ROWS]))]
    for name, rows in sheets.items():
        if name in (usable or [max(sheets, key=lambda name: len(sheets[name]))]):
            prefix = f"sheet {name!r}, " if len(sheets) > 1 else ""
            yield from _under_header(enumerate(rows, 1), columns, account, prefix)
        elif rows:
            account.add(f"sheet {name!r}", "skipped", "lacks the needed columns")


def from_parquet(raw: bytes, limit: int) -> Records:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(raw))
        size = 0
        check_unpacked_size(sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)), limit)
        number = 0
        for batch in file.iter_batches(batch_size=256):
            size += batch.nbytes  # dictionary-coded columns grow far past their stated size
            check_unpacked_size(size, limit)
            for number, record in enumerate(batch.to_pylist(), number + 1):  # noqa: B020
                yield f"row {number}", record
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"the Parquet file is damaged or cut short ({error})") from error


def from_frame(frame: Any) -> Records:
    """Rows of a pandas DataFrame; a named index counts as a column."""
    if any(frame.index.names):
        with suppress(ValueError):  # the index repeats a column
            frame = frame.reset_index()
    cells = frame.astype(object).where(frame.notna(), None)
    for number, record in enumerate(cells.to_dict("records"), 1):
        yield f"row {number}", record
