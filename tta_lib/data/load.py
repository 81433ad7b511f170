"""Examples from a file, a DataFrame, a `datasets.Dataset` or a hub id."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tta_lib.data.example import Example
from tta_lib.data.reading.account import Account
from tta_lib.data.reading.answers import as_list, detected_spans, locate, stated_answers
from tta_lib.data.reading.columns import Columns
from tta_lib.data.reading.records import Records, read_records
from tta_lib.data.reading.tables import as_text, from_frame
from tta_lib.errors import InputError

log = logging.getLogger("tta_lib")
_HUB_ID = re.compile(r"(?:hf:)?(?P<id>\w[\w.-]*/[\w.-]+?)(?:@(?P<subset>[\w.-]+))?(?::(?P<split>\w+(?:\[.*\])?))?")
_FILE_ENDING = re.compile(r"\.(jsonl?|gz|[ct]sv|txt|xlsx?|parquet)$", re.IGNORECASE)


def load_examples(
    source: Any, *, columns: Mapping[str, str] | None = None, encoding: str | None = None
) -> list[Example]:
    """Read questions, and warn once if anything was repaired or skipped.

    Args:
        source: A path, a DataFrame, a `datasets.Dataset`, a list of dicts, or a hub id such as
            `rajpurkar/squad:validation`.
        columns: Maps fields to unusual column names: `{"context": "Ticket body"}`.
        encoding: The file's encoding, if it is guessed wrongly.

    Returns:
        An `Example` for each question, in the file's order.

    Raises:
        TTAError: The source cannot be read. The message names the row or line.
    """
    examples, account = check_examples(source, columns=columns, encoding=encoding)
    if account.notes:
        log.warning("%s. `tta check` lists them.", account.headline())
    return examples


def check_examples(
    source: Any, *, columns: Mapping[str, str] | None = None, encoding: str | None = None
) -> tuple[list[Example], Account]:
    """As `load_examples`, with the account of every repair."""
    account = Account(os.fspath(source) if isinstance(source, str | os.PathLike) else type(source).__name__)
    names = Columns(columns)
    try:
        found: list[tuple[str, Example]] = []
        for place, record in open_records(source, names, account, encoding):
            for where, row in _questions(place, record, account):
                try:
                    if example := _example(row, where, names, account, first=not found):
                        found.append((where, example))
                except InputError as error:
                    raise InputError(f"{where}: {error}") from error
                except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
                    raise InputError(f"{where}: the answers are not in a known form ({error!r})") from error
        if not found:
            reason = f" ({account.notes[-1].where}: {account.notes[-1].detail})" if account.notes else ""
            raise InputError(f"it holds no usable question{reason}")
    except InputError as error:
        raise InputError(f"{account.source}: {str(error).rstrip('.')}.") from error
    examples = _with_unique_ids(found, account)
    # Empty answer lists throughout mark an unlabelled file, not unanswerable questions.
    has_answers = any(example.answers for example in examples)
    examples = [replace(e, unanswerable=has_answers) if e.unanswerable is _IMPLIED else e for e in examples]
    account.read, account.labelled = len(examples), sum(example.labelled for example in examples)
    return examples, account


_IMPLIED: Any = object()  # unanswerable by an empty answer list, not by a flag


def open_records(source: Any, names: Columns, account: Account, encoding: str | None = None) -> Records:
    """Numbered records from anything that `load_examples` takes."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        hub = isinstance(source, str) and not path.exists() and _HUB_ID.fullmatch(source)
        if not hub or _FILE_ENDING.search(str(source)) or (path.parent.exists() and not str(source).startswith("hf:")):
            return read_records(path, names, account, encoding)
        source = _from_hub(hub["id"], hub["subset"], hub["split"])
    account.format = "in memory"
    if hasattr(source, "iloc"):
        return from_frame(source)
    if isinstance(source, Mapping) and "data" not in source:
        raise InputError(f"it has the parts {', '.join(map(str, source))}; pass one of them")
    if isinstance(source, Mapping):
        return iter([("", source)])
    if not isinstance(source, Iterable):
        raise InputError("expected a path, a DataFrame, a Dataset or a list of dicts")
    return ((f"row {number}", record) for number, record in enumerate(source, 1))


def _from_hub(name: str, subset: str | None, split: str | None) -> Any:
    import datasets

    try:
        # MRQA's domains are values of a column; elsewhere a subset is a configuration.
        by_column = subset and name.endswith("/mrqa")
        data = datasets.load_dataset(name, None if by_column else subset, split=split)
    except Exception as error:  # the hub client raises many kinds
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"no such file, and loading it as a hub data set failed: {reason}") from error
    if split is None:
        if len(data) > 1:
            raise InputError(f"name a split, as in {name}:{next(iter(data))}; it has {', '.join(data)}")
        (data,) = data.values()
    return data.filter(lambda domain: domain == subset, input_columns="subset") if by_column else data


def _questions(where: str, record: Any, account: Account) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Flatten the nested forms into one mapping for each question. A stack, since depth is the file's choice."""
    stack: list[tuple[str, Any, dict[str, Any]]] = [(where, record, {})]
    while stack:
        where, record, inherited = stack.pop()
        if isinstance(record, list) and not where:
            record = {"data": record}
        if not isinstance(record, Mapping):
            raise InputError(f"{where or 'the top level'} holds a {type(record).__name__} where an object is expected")
        key = next((key for key in ("data", "paragraphs", "qas") if hasattr(record.get(key), "__len__")), None)
        if key and not isinstance(record[key], str | Mapping):
            noun = {"data": "item", "paragraphs": "paragraph", "qas": "question"}[key]
            shared = {**inherited, **{k: v for k, v in record.items() if k not in (key, "id", "qid", "version")}}
            children = [(f"{where}, {noun} {n}".lstrip(", "), item, shared) for n, item in enumerate(record[key], 1)]
            stack += reversed(children)
        elif set(record) == {"header"}:
            account.format = "MRQA"
        elif "ctxs" in record:
            yield where, {**record, **_retrieved_passage(record, where, account)}
        else:
            yield where or "item 1", {**inherited, **record}


def _retrieved_passage(record: Mapping[str, Any], where: str, account: Account) -> dict[str, Any]:
    passages = [passage for passage in as_list(record["ctxs"]) if isinstance(passage, Mapping)]
    marked = (p for flag in ("isgold", "hasanswer", "has_answer") for p in passages if p.get(flag))
    chosen = next(marked, passages[0] if passages else {})
    if len(passages) > 1:
        account.add(where, "noted", f"read passage {passages.index(chosen) + 1} of its {len(passages)}")
    return {"context": chosen.get("text"), "title": chosen.get("title")}


def _example(row: Mapping[str, Any], where: str, names: Columns, account: Account, first: bool) -> Example | None:
    def report(action: Any, detail: str) -> None:
        if (where, action, detail) not in account.notes[-8:]:  # several people often gave one answer
            account.add(where, action, detail)

    cells = {field: row[column] for field, column in (names.require(row) if first else names.match(row)).items()}
    for field in ("question", "context", "id"):
        if isinstance(cells.get(field), list | dict) or getattr(cells.get(field), "shape", None):
            raise InputError(f"the {field} is a {type(cells[field]).__name__}, not text")
    question, context = as_text(cells.get("question")).strip(), as_text(cells.get("context"))
    if not question or not context.strip():
        report("skipped", f"the {'passage' if question else 'question'} is empty")
        return None
    example = Example(as_text(cells.get("id")).strip(), question, context, article=as_text(cells.get("article")))
    if as_text(cells.get("unanswerable")).strip().lower() in ("true", "1", "yes"):
        return replace(example, unanswerable=True)

    stated = stated_answers(cells.get("answers"), cells.get("start"))
    if row.get("detected_answers") is not None:
        spans = list(detected_spans(context, row["detected_answers"], report))
    else:
        spans = [span for text, start in dict.fromkeys(stated) for span in locate(context, text, start, report)]
    answers = tuple(dict.fromkeys(text.strip() for text, _ in stated)) or tuple(span.text for span in spans)
    empty_list = not answers and any(isinstance(item, Mapping) for item in as_list(cells.get("answers")))
    empty_list |= cells.get("answers") is not None and not as_list(cells["answers"])
    implied = _IMPLIED if empty_list and not answers else False
    return replace(example, answers=answers, spans=tuple(dict.fromkeys(spans)), unanswerable=implied)


def _with_unique_ids(found: list[tuple[str, Example]], account: Account) -> list[Example]:
    stated, used, examples = {example.id for _, example in found}, set[str](), []
    for number, (where, example) in enumerate(found, 1):
        name = example.id
        if not name or name in used:
            name = f"{example.id}#{number}" if example.id else str(number)
            while name in stated or name in used:
                name += "+"
            if stated != {""}:
                problem = f"the id {example.id!r} is taken" if example.id else "the id is empty"
                account.add(where, "repaired", f"{problem}; this question is now {name!r}")
        used.add(name)
        examples.append(example if name == example.id else replace(example, id=name))
    return examples
