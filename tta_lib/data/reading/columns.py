"""Which column of a file holds what."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from tta_lib.data.reading.cells import YES, is_number, leaves, word
from tta_lib.errors import InputError, unknown


def plain(name: object) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold()) or str(name).strip()


def filled(cell: Any) -> bool:
    return cell is not None and bool(str(cell).strip())


def has_text(cell: Any) -> bool:
    return any(filled(item) and not isinstance(item, Mapping) for item in leaves(cell))


class Field(NamedTuple):
    names: str
    """Patterns for plain names, the likeliest first. Two columns that fit one pattern are rivals."""
    holds: Callable[[Any], bool] = filled
    """A column is passed over unless this is true of one of its cells."""
    main: bool = False
    """Whether it is looked for inside any object. The others are only looked for beside a main field."""
    many: bool = False
    """Whether a row may hold one for each judge."""


def is_withdrawn(status: Any) -> bool:
    ended = "reject(ed)?|cancell?ed|discarded|withdrawn|retracted|deleted|spam|draft"
    return any(isinstance(item, str) and re.fullmatch(ended, word(item)) for item in leaves(status))


def is_set(flag: Any) -> bool:
    return any(not isinstance(item, Mapping) and word(item) in YES for item in leaves(flag))


# What files of questions and logs have in common.
ROW_FIELDS = {
    "question": Field("question questions questiontext query q frage user(question|query|input) prompt", main=True),
    "context": Field(
        "context|passage|kontext (retrieved|reference)?contexts|passages|(positive)?ctxs (passage|context)text "
        "paragraph|document|story|text|content|review",  # these are as often a number, a title or the answer
        lambda cell: filled(cell) and not is_number(cell),
        main=True,
    ),
    "id": Field("qid id questionid exampleid uid qreviewid"),
    "start": Field("answerstarts? answersanswerstart start(char|offset)? offset humanansindices", has_text, many=True),
    "status": Field(".*status(es)?|state", is_withdrawn, many=True),
    "cancelled": Field(".*(cancell?ed|withdrawn|discarded|deleted|rejected)", is_set, many=True),
}


def option(field: str, name: str = "NAME") -> str:
    return f"--column {field}={name}, or columns={{{field!r}: {name!r}}} in Python"


class Columns:
    """Finds fields by their usual names, or by the user's `{field: column}`, where "" means that there is none."""

    def __init__(
        self,
        fields: Mapping[str, Field],
        mapping: Mapping[str, str] | None = None,
        required: tuple[str, ...] = ("question", "context"),
    ) -> None:
        self.fields, self.mapped = dict(fields), dict[str, str]()
        for given, column in (mapping or {}).items():
            meant = [given] if given in fields else [name for name in fields if _rank(fields[name], plain(given))]
            if not meant:
                raise unknown("field", given, fields)
            self.mapped[meant[0]] = column
        for name, column in self.mapped.items():
            names = re.escape(plain(column)) if column else ""
            self.fields[name] = Field(names, lambda _: True, main=True, many=fields[name].many)
        self.required = tuple(dict.fromkeys((*required, *filter(self.mapped.get, self.mapped))))
        self.fitting, self._choose = cache(self._fitting), cache(self._choose_from)
        self.seen: dict[str, None] = {}
        self._holding: frozenset[tuple[str, str]] = frozenset()

    def _fitting(self, column: str) -> dict[str, tuple[bool, int]]:
        """The fields that a column may be. Each has whether only the end of its path says so, and the name's rank."""
        for inner, name in ((False, plain(column)), (True, plain(column.rpartition(".")[2]))):
            ranks = {field: (inner, rank) for field in self.fields if (rank := _rank(self.fields[field], name))}
            if ranks:
                return {field: rank for field, rank in ranks.items() if field in self.mapped} or ranks
        return {}

    def found_in(self, header: Iterable[Any]) -> int:
        """How many of the required fields these names fit."""
        return len({field for column in header for field in self.fitting(str(column)[:200])} & {*self.required})

    def complete(self, header: Iterable[Any]) -> bool:
        return self.found_in(header) == len(self.required)

    def observe(self, column: str, cell: Any) -> bool:
        """Take note of a cell, and say whether a field may need it."""
        self.seen[column] = None
        for name, (inner, _) in self.fitting(column).items():
            field = self.fields[name]
            # The `text` of a list of answers or of negative passages is no passage.
            gathered = inner and isinstance(cell, list) and not field.many
            if (name, column) not in self._holding and not gathered and field.holds(cell):
                self._holding |= {(name, column)}
        return bool(self.fitting(column))

    def chosen(self, row: Iterable[str]) -> dict[str, list[str]]:
        """The likeliest of a row's columns for each field, with its rivals, by the cells observed so far."""
        return self._choose(tuple(row), self._holding)

    def settled(self, row: Iterable[str]) -> bool:
        """Whether the row has what is required, and no cell to come can change which columns are chosen."""
        chosen = self.chosen(row)
        return chosen.keys() >= set(self.required) and chosen == self._choose(tuple(row), None)

    def _choose_from(self, row: tuple[str, ...], holding: frozenset[tuple[str, str]] | None) -> dict[str, list[str]]:
        chosen: dict[str, list[str]] = {}
        free, homes = list(row), set()
        for name, field in sorted(self.fields.items(), key=lambda item: not item[1].main):
            ranks = {}
            for column in free:
                inner, rank = self.fitting(column).get(name, (False, 0))
                in_reach = field.main or not inner or column.split(".")[0] in homes
                if rank and in_reach and (holding is None or (name, column) in holding):
                    ranks[column] = inner, rank
            if ranks:
                chosen[name] = [column for column in ranks if ranks[column] == min(ranks.values())]
                free.remove(chosen[name][0])
                homes |= {chosen[name][0].split(".")[0]} if field.main else set()
        return chosen

    def missing(self, field: str) -> InputError:
        wanted = "context (the passage)" if field == "context" else field
        named = f" named {self.mapped[field]!r}" if self.mapped.get(field) else ""
        seen = [f"{c[:60]!r} (which has none)" if field in self.fitting(c) else repr(c[:60]) for c in self.seen if c]
        listed = ", ".join(seen[:40])
        return InputError(f"no column{named} holds the {wanted}. Columns found: {listed}. Map one with {option(field)}")


def _rank(field: Field, name: str) -> int:
    """From 1 for the likeliest name, or 0 for none of them."""
    return next((rank for rank, pattern in enumerate(field.names.split(), 1) if re.fullmatch(pattern, name)), 0)
