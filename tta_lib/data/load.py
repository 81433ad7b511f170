"""Examples from a file, a DataFrame, a `datasets.Dataset` or a hub id."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tta_lib.data.example import Example
from tta_lib.data.reading.account import Account
from tta_lib.data.reading.columns import Columns
from tta_lib.data.reading.questions import QuestionReader
from tta_lib.data.reading.records import Records, read_records
from tta_lib.data.reading.shapes import rows_of
from tta_lib.data.reading.tables import from_frame
from tta_lib.errors import InputError

log = logging.getLogger("tta_lib")
_HUB_ID = re.compile(r"(?:hf:)?(?P<id>\w[\w.-]*/[\w.-]+?)(?:@(?P<subset>[\w.-]+))?(?::(?P<split>\w+(?:\[.*\])?))?")
_FILE_ENDING = re.compile(r"\.(jsonl?|gz|[ct]sv|txt|xlsx?|parquet|arrow)$", re.IGNORECASE)


def load_examples(
    source: Any, *, columns: Mapping[str, str] | None = None, encoding: str | None = None, no_answer: str | None = None
) -> list[Example]:
    """Read questions, and warn once if anything was repaired or skipped.

    Args:
        source: A path, a DataFrame, a `datasets.Dataset`, a list of dicts, or a hub id such as
            `rajpurkar/squad:validation`.
        columns: Maps fields to unusual column names: `{"context": "Ticket body"}`. A dotted path reaches into
            nested JSON.
        encoding: The file's encoding, if it is guessed wrongly.
        no_answer: The answer text that stands for "no answer". It is also taken off the end of passages.

    Returns:
        An `Example` for each question, in the file's order.

    Raises:
        TTAError: The source cannot be read. The message names the row or line.
    """
    examples, account = check_examples(source, columns=columns, encoding=encoding, no_answer=no_answer)
    if account.notes:
        log.warning("%s. `tta check` lists them.", account.headline())
    for warning in account.warnings:
        log.warning("%s: %s", account.source, warning)
    return examples


def check_examples(
    source: Any, *, columns: Mapping[str, str] | None = None, encoding: str | None = None, no_answer: str | None = None
) -> tuple[list[Example], Account]:
    """As `load_examples`, with the account of every repair."""
    account = Account(os.fspath(source) if isinstance(source, str | os.PathLike) else type(source).__name__)
    names = Columns(columns)
    reader = QuestionReader(names, account, no_answer or "")
    try:
        for place, record in open_records(source, names, account, encoding):
            for where, row in rows_of(place, record, names, account):
                reader.add(where, row)
        return reader.finished(), account
    except InputError as error:
        raise InputError(f"{account.source}: {str(error).rstrip('.')}.") from error
    except MemoryError:
        raise InputError(f"{account.source} does not fit into this machine's memory. Split it into parts.") from None


def is_local(spec: str) -> bool:
    """Whether it is written as a file's name, and not as a hub id."""
    return bool(_FILE_ENDING.search(spec)) or Path(spec).expanduser().is_absolute() or spec.startswith(".")


def open_records(source: Any, names: Columns, account: Account, encoding: str | None = None) -> Records:
    """Numbered records from anything that `load_examples` takes."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        hub = isinstance(source, str) and not path.exists() and _HUB_ID.fullmatch(source)
        if (saved := _from_datasets(path)) is not None:
            source = saved
        elif (
            not hub or _FILE_ENDING.search(str(source)) or (path.parent.exists() and not str(source).startswith("hf:"))
        ):
            return read_records(path, names, account, encoding)
        else:
            source = _from_hub(hub["id"], hub["subset"], hub["split"])
    account.format = "in memory"
    if hasattr(source, "iloc"):
        return from_frame(source)
    if isinstance(source, Mapping) and all(hasattr(part, "column_names") for part in source.values()):
        raise InputError(f"it has the parts {', '.join(map(str, source))}; pass one of them")
    if isinstance(source, Mapping):
        return iter([("", source)])
    if not isinstance(source, Iterable):
        raise InputError("expected a path, a DataFrame, a Dataset or a list of dicts")
    return ((f"row {number}", record) for number, record in enumerate(source, 1))


def _from_datasets(path: Path) -> Any:
    """What `save_to_disk` wrote, or one of its Arrow files; `None` for anything else."""
    folder = (path / "state.json").is_file() or (path / "dataset_dict.json").is_file()
    magic = b""
    if not folder and path.is_file() and os.access(path, os.R_OK):
        with path.open("rb") as file:
            magic = file.read(6)
    if not folder and not magic.startswith((b"\xff\xff\xff\xff", b"ARROW1")):
        return None
    import datasets
    import pyarrow.feather

    try:
        if magic == b"ARROW1":
            return datasets.Dataset(pyarrow.feather.read_table(path))
        data = datasets.load_from_disk(str(path)) if folder else datasets.Dataset.from_file(str(path))
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"the Arrow data is damaged or cut short ({error})") from error
    if isinstance(data, Mapping) and len(data) > 1:
        raise InputError(f"it has the parts {', '.join(data)}; name one, as in {path / next(iter(data))}")
    return next(iter(data.values())) if isinstance(data, Mapping) else data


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
