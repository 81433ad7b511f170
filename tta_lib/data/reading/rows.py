"""The one reader of questions, logs and sheets: from any source to the fields of each row."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from tta_lib.data.reading.account import Account
from tta_lib.data.reading.cells import as_list, parsed, paths
from tta_lib.data.reading.columns import Columns, is_set, is_withdrawn, option
from tta_lib.data.reading.records import open_records
from tta_lib.errors import InputError

Cells = dict[str, Any]
_CHILDREN = {"data": "item", "paragraphs": "paragraph", "qas": "question"}


def read_rows(source: Any, columns: Columns, account: Account, encoding: str | None = None) -> Iterator[Cells]:
    """Each row's cells by field, while `account.place` names the row.

    Columns are chosen over all rows, so a row is held back for as long as a later one could change the choice.
    """
    waiting: deque[tuple[str, Cells]] = deque()

    def oldest() -> Iterator[Cells]:
        account.place, needed = waiting.popleft()
        yield from _unless_withdrawn(fields_of(needed, columns, account), columns, account)
        account.place = ""

    for place, needed, _ in observed_rows(source, columns, account, encoding):
        waiting.append((place, needed))
        while waiting and columns.settled(waiting[0][1]):
            yield from oldest()
    while waiting:
        yield from oldest()


def observed_rows(
    source: Any, columns: Columns, account: Account, encoding: str | None
) -> Iterator[tuple[str, Cells, Cells]]:
    """Each row's place, those of its cells that a field may need, and the row as it is."""
    for place, record in open_records(source, columns, account, encoding):
        for where, row in _rows_of(place, record, {}, columns):
            yield where, {column: cell for column, cell in paths(row) if columns.observe(column, cell)}, row
    for field in columns.required:
        if columns.seen and field not in columns.chosen(columns.seen):
            raise columns.missing(field)


def fields_of(row: Cells, columns: Columns, account: Account) -> Cells:
    chosen = columns.chosen(row)
    for field, rivals in chosen.items():
        account.columns.setdefault(field, {}).update(dict.fromkeys(rivals))
        if any(row[column] != row[rivals[0]] for column in rivals[1:]):
            names, meant = " and ".join(map(repr, rivals)), "passage" if field == "context" else field
            raise InputError(f"the columns {names} could each be the {meant}. Name it with {option(field)}")
    return {field: row[rivals[0]] for field, rivals in chosen.items()}


def _unless_withdrawn(cells: Cells, columns: Columns, account: Account) -> Iterator[Cells]:
    """A status takes out its row or, if there is one for each judge, that judge's part of it."""
    for field, ends in (("status", is_withdrawn), ("cancelled", is_set)):
        gone = [ends(mark) for mark in as_list(cells.get(field))]
        if any(gone):
            account.add("skipped", f"rejected or cancelled according to {account.named(field)}")
            if all(gone):
                return
            for name, cell in cells.items():
                if columns.fields[name].many and len(items := as_list(cell)) == len(gone):
                    cells[name] = [item for item, out in zip(items, gone, strict=True) if not out]
    yield cells


def _rows_of(where: str, record: Any, inherited: Cells, columns: Columns) -> Iterator[tuple[str, Cells]]:
    """The rows in a record. Those inside it, such as a paragraph's questions, inherit its other fields."""
    if isinstance(record, list):
        record = {"data": record}
    if not isinstance(record, Mapping):
        raise InputError(f"{where or 'the top level'} holds a {type(record).__name__} where an object is expected")
    if not where and (table := _written_by_pandas(record, columns)):
        record = {"data": table}
    key = None if columns.complete(record) else _key_of_rows(record, columns)
    if key is not None:
        shared = inherited | {name: cell for name, cell in record.items() if name not in (key, "id", "qid")}
        for number, item in enumerate(as_list(record[key]), 1):
            yield from _rows_of(f"{where}, {_CHILDREN.get(key, 'item')} {number}".lstrip(", "), item, shared, columns)
    elif set(record) != {"header"}:  # MRQA's first line
        yield where or "item 1", {**inherited, **record}


def _key_of_rows(record: Mapping[str, Any], columns: Columns) -> str | None:
    for key, cell in record.items():
        if isinstance(items := parsed(cell), list):
            first = next(iter(items), None)
            if key in _CHILDREN or (isinstance(first, Mapping) and columns.found_in(first) > columns.found_in(record)):
                return key
    return None


def _written_by_pandas(record: Mapping[str, Any], columns: Columns) -> list[Any]:
    """The rows of a whole table in one object: column by column, row by row, or as `columns` and `data`."""
    if isinstance(record.get("columns"), list) and isinstance(record.get("data"), list):
        return [dict(zip(record["columns"], as_list(row), strict=False)) for row in record["data"]]
    parts = {name: parsed(part) for name, part in record.items()}
    if all(isinstance(part, Mapping) and columns.complete(part) for part in parts.values()):
        return list(parts.values())
    by_number = all(isinstance(part, Mapping) and "".join(map(str, part)).isdigit() for part in parts.values())
    if not by_number and not (columns.complete(record) and all(isinstance(p, list | Mapping) for p in parts.values())):
        return []
    table = {name: part if isinstance(part, Mapping) else dict(enumerate(part)) for name, part in parts.items()}
    if len({len(column) for column in table.values()}) > 1:
        raise InputError("its columns differ in length")
    return [{name: column.get(at) for name, column in table.items()} for at in next(iter(table.values()))]
