"""From the nested shapes of JSON to one flat row for each question."""

from collections.abc import Iterator, Mapping
from typing import Any

from tta_lib.data.reading.account import Account
from tta_lib.data.reading.answers import as_list
from tta_lib.data.reading.columns import Columns
from tta_lib.errors import InputError

_CHILDREN = {"data": "item", "paragraphs": "paragraph", "qas": "question"}
_DEEPEST = 4


def rows_of(where: str, record: Any, names: Columns, account: Account) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each with its place in the file. A stack, since depth is the file's choice."""
    stack: list[tuple[str, Any, dict[str, Any]]] = [(where, record, {})]
    while stack:
        where, record, inherited = stack.pop()
        if isinstance(record, list) and not where:
            record = {"data": record}
        if not isinstance(record, Mapping):
            raise InputError(f"{where or 'the top level'} holds a {type(record).__name__} where an object is expected")
        if where in ("", "line 1") and (rows := _written_by_pandas(record, names)):
            where, record = "", {"data": rows}
        key = next((key for key in _CHILDREN if _is_list(record.get(key))), None)
        if key and not names.complete(record):
            shared = {**inherited, **{k: v for k, v in record.items() if k not in (key, "id", "qid", "version")}}
            places = (f"{where}, {_CHILDREN[key]} {n}".lstrip(", ") for n in range(1, len(record[key]) + 1))
            stack += reversed([(place, item, shared) for place, item in zip(places, record[key], strict=True)])
        elif set(record) == {"header"}:
            account.format = "MRQA"
        elif "ctxs" in record:
            yield where, {**record, **_retrieved_passage(record, where, account)}
        else:
            row = {**inherited, **record}
            yield where or "item 1", row if names.complete(row) else {**_nested(row, names), **row}


def _is_list(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def _written_by_pandas(record: Mapping[str, Any], names: Columns) -> list[Any]:
    """The rows of a whole table in one object: column by column, row by row, or as `columns` and `data`."""
    values = list(record.values())
    if _is_list(record.get("columns")) and _is_list(record.get("data")):
        return [dict(zip(record["columns"], row, strict=False)) for row in record["data"]]
    if names.complete(record) and (all(map(_is_list, values)) or all(isinstance(value, Mapping) for value in values)):
        columns = {name: each if isinstance(each, Mapping) else dict(enumerate(each)) for name, each in record.items()}
        if len({len(column) for column in columns.values()}) > 1:
            raise InputError("its columns differ in length")
        return [{name: column.get(at) for name, column in columns.items()} for at in next(iter(columns.values()))]
    return values if all(isinstance(value, Mapping) and names.complete(value) for value in values) else []


def _nested(row: Mapping[str, Any], names: Columns) -> dict[str, Any]:
    """Inner fields by their dotted paths, and those one level down also by their own names."""
    inner = (value for key, value in row.items() if isinstance(value, Mapping) and not names.match([key]))
    found, level = {key: value for fields in inner for key, value in fields.items()}, dict(row)
    for _ in range(_DEEPEST):
        level = {f"{path}.{key}": value for path, each in level.items() for key, value in _fields(each).items()}
        found |= level
    return found


def _fields(value: Any) -> Mapping[str, Any]:
    """An object's fields. A path goes through a list of objects, and gathers what they hold."""
    if isinstance(value, Mapping):
        return value
    gathered: dict[str, list[Any]] = {}
    for item in value if _is_list(value) else ():
        if isinstance(item, Mapping) and not item.get("was_cancelled"):  # Label Studio keeps withdrawn annotations
            for key, inner in item.items():
                gathered.setdefault(key, []).extend(inner if _is_list(inner) else [inner])
    return gathered


def _retrieved_passage(record: Mapping[str, Any], where: str, account: Account) -> dict[str, Any]:
    passages = [passage for passage in as_list(record["ctxs"]) if isinstance(passage, Mapping)]
    marked = (p for flag in ("isgold", "hasanswer", "has_answer") for p in passages if p.get(flag))
    chosen = next(marked, passages[0] if passages else {})
    if len(passages) > 1:
        account.add(where, "noted", f"read passage {passages.index(chosen) + 1} of its {len(passages)}")
    return {"context": chosen.get("text"), "title": chosen.get("title")}
