"""Rows of CSV, TSV, xlsx and Parquet files. Cells stay text: `007` is no number and `None` is not missing."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, time
from itertools import chain, dropwhile, islice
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
    return from_lines(lambda: io.StringIO(text, newline=None), columns, account)


def from_lines(lines: Callable[[], Iterable[str]], columns: Columns, account: Account) -> Records:
    """`lines` starts at the top each time it is called."""
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 27))
    top = [line[: 1 << 18] for line in islice(lines(), 4 * HEADER_WITHIN_ROWS)]
    heads = {s: [cells for _, cells in islice(_split(top, s), HEADER_WITHIN_ROWS)] for s in _SEPARATORS}
    separator = max(heads, key=lambda s: max((_header_fit(cells, columns) for cells in heads[s]), default=(0, 0, 0)))
    account.format = _SEPARATORS[separator]
    header = max(heads[separator], key=lambda cells: _header_fit(cells, columns), default=[])
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])  # typed as "a, b, c"
    dialect: dict[str, Any] = {"strict": True, "skipinitialspace": spaced}
    if separator == "\t" and _never_quotes(lines, len(header), dialect):
        dialect = {"quoting": csv.QUOTE_NONE}
        account.add("file", "noted", "quotation marks do not pair up in their rows, so they are read as characters")
    return _under_header(_split(lines(), separator, **dialect), columns, account)


def _never_quotes(lines: Callable[[], Iterable[str]], width: int, dialect: dict[str, Any]) -> bool:
    """Many TSV writers do not. A stray mark then breaks the file, or swallows rows up to the next one."""
    try:
        swallowed = sum("\n" in cell and "\t" in cell for _, row in _split(lines(), "\t", **dialect) for cell in row)
    except InputError:
        return True
    widths = dropwhile(lambda cells: cells < width, (line.count("\t") + 1 for line in lines() if line.strip()))
    return swallowed > 0 and set(widths) == {width}


def _split(lines: Iterable[str], separator: str, **dialect: Any) -> Rows:
    number = 0
    try:
        for number, cells in enumerate(csv.reader(lines, delimiter=separator, **dialect), 1):
            if cells:
                yield number, cells
    except csv.Error as error:
        raise InputError(f"row {number + 1} has an unclosed or stray quotation mark ({error})") from error


def _header_fit(cells: list[str], columns: Columns) -> tuple[int, int, int]:
    found = len(columns.match(cells))
    return columns.complete(cells), found, 0 if found else sum(bool(cell.strip()) for cell in cells)


def _under_header(rows: Rows, columns: Columns, account: Account, sheet: str | None = None) -> Records:
    """A workbook's rows, which have a `sheet`, may be of any length."""
    rest = ((number, cells) for number, cells in rows if any(cell.strip() for cell in cells))
    if not (filled := list(islice(rest, HEADER_WITHIN_ROWS))):
        raise InputError("the file is empty")
    top = max(range(len(filled)), key=lambda at: _header_fit(filled[at][1], columns))
    header = filled[top][1]
    needed = 1 + max(header.index(column) for f, column in columns.require(header).items() if f in columns.required)
    for number, _ in filled[:top]:
        account.add(f"{sheet or ''}row {number}", "noted", "above the header, taken for a title")
    for number, cells in chain(filled[top + 1 :], rest):
        where = f"{sheet or ''}row {number}"
        if cells == header:
            account.add(where, "skipped", "repeats the header")
        elif sheet is None and any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{where} has {len(cells)} cells but the header has {len(header)}; quote cells that hold the separator"
            )
        elif sheet is None and len(cells) < needed:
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
            numbered = enumerate(map(_displayed_row, sheet.rows), 1)
            sheets[sheet.title] = [(number, cells) for number, cells in numbered if cells]
    except InputError:
        raise
    except Exception as error:  # openpyxl raises a dozen kinds on a broken workbook
        raise InputError(f"this zip archive is not a readable xlsx workbook ({error})") from error
    usable = [name for name, rows in sheets.items() if any(columns.complete(r[1]) for r in rows[:HEADER_WITHIN_ROWS])]
    for name, rows in sheets.items():
        if name in (usable or [max(sheets, key=lambda name: len(sheets[name]))]):
            prefix = f"sheet {name!r}, " if len(sheets) > 1 else ""
            yield from _under_header(rows, columns, account, prefix)
        elif rows:
            account.add(f"sheet {name!r}", "skipped", "lacks the needed columns")


def _displayed_row(cells: Any) -> list[str]:
    """Up to the last cell with a value: formatting alone can reach to column XFD."""
    last = max((at for at, cell in enumerate(cells) if cell.value is not None), default=-1)
    return [_displayed(cell) for cell in cells[: last + 1]]


def _displayed(cell: Any) -> str:
    """A spreadsheet stores a typed "25%" or "$1,200" as a number with a format."""
    is_number = isinstance(cell.value, int | float) and not isinstance(cell.value, bool)
    code = re.sub(r'\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|["\\]', r"\1", cell.number_format) if is_number else ""
    if not (form := re.fullmatch(r"([^#0]*)([#,]*)(0+)(?:\.(0+))?([^#0]*)", code.split(";")[0])):
        return as_text(cell.value).replace("_x000D_", "\r")
    before, grouped, digits, decimals, after = form.groups("")
    width = len(digits) + len(decimals) + bool(decimals)
    number = f"{cell.value * (100 if '%' in after else 1):0{width}{',' * (',' in grouped)}.{len(decimals)}f}"
    return (before + number + after).strip()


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
