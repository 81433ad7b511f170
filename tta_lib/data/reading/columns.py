"""Which column of a record holds what."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from tta_lib.errors import InputError, unknown

# The names of each field, likeliest first, without case, spaces or punctuation.
_VAGUE = ("paragraph", "document", "story", "text", "content", "review")  # as often a number, a title or the answer
QA_NAMES = {
    "id": ("qid", "id", "questionid", "exampleid", "uid", "qreviewid"),
    "question": ("question", "questions", "questiontext", "query", "q", "frage"),
    "context": ("context", "passage", "contexts", "passages", "passagetext", "contexttext", "kontext", *_VAGUE),
    "answers": ("answers", "answer", "answertext", "answerstext", "goldanswer", "gold", "antwort", "humanansspans",
                "annotationsresultvalue"),
    "start": ("answerstart", "answerstarts", "answersanswerstart", "start", "startchar", "offset", "humanansindices"),
    "article": ("title", "article"),
    "unanswerable": ("isimpossible", "unanswerable"),
    "accepted": ("iscorrectanswer", "iscorrect", "correct", "accepted", "approved", "feedback", "verdict", "thumbs"),
}  # fmt: skip


@lru_cache(maxsize=1024)
def _plain(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name).casefold())


def is_number(cell: object) -> bool:
    return isinstance(cell, int | float) or (isinstance(cell, str) and bool(re.fullmatch(r"\s*[-+]?[\d.,]+\s*", cell)))


class Columns:
    """Finds fields by their usual names, or by the user's `{field: column}` mapping."""

    def __init__(
        self,
        mapping: Mapping[str, str] | None = None,
        names: Mapping[str, tuple[str, ...]] = QA_NAMES,
        required: tuple[str, ...] = ("question", "context"),
    ) -> None:
        self.mapped: dict[str, str] = {}
        for given, column in (mapping or {}).items():
            field = next((field for field in names if _plain(given) in (field, *names[field])), None)
            if field is None:
                raise unknown("field", given, names)
            self.mapped[field] = column
        taken = {field: (_plain(column),) for field, column in self.mapped.items()}
        free = {field: tuple(n for n in usual if (n,) not in taken.values()) for field, usual in names.items()}
        self.names = {**free, **taken}
        self.required = tuple(dict.fromkeys((*required, *self.mapped)))

    def match(self, header: Iterable[str]) -> dict[str, str]:
        """The likeliest column of each field that `header` has."""
        return {field: columns[0] for field, columns in self._candidates(header).items()}

    def _candidates(self, header: Iterable[str]) -> dict[str, list[str]]:
        present = {_plain(column): column for column in header}
        hits = {field: [present[name] for name in names if name in present] for field, names in self.names.items()}
        return {field: columns for field, columns in hits.items() if columns}

    def choose(self, row: Mapping[str, Any]) -> dict[str, str]:
        """As `match`, where a row's values help to tell the passage from other columns with a fitting name."""
        found, fitting = self.match(row), self._candidates(row).get("context", [])
        texts = [column for column in fitting[1:] if _plain(column) == "text"]
        if texts and "start" in found:  # beside an offset, it is the answer
            found.setdefault("answers", texts[0])
        fitting = [column for column in fitting if column != found.get("answers") and not is_number(row[column])]
        if len(fitting) > 1 and _plain(fitting[0]) in _VAGUE:
            raise InputError(
                f"the columns {' and '.join(map(repr, fitting))} could each be the passage. "
                "Name it with --column context=NAME, or columns={'context': 'NAME'} in Python"
            )
        return found | {"context": fitting[0]} if fitting else found

    def complete(self, header: Iterable[str]) -> bool:
        return set(self.required) <= set(self.match(header))

    def require(self, header: Iterable[str]) -> dict[str, str]:
        header = list(header)
        found = self.match(header)
        for field in self.required:
            if field not in found:
                wanted = "context (the passage)" if field == "context" else field
                named = f" named {self.mapped[field]!r}" if field in self.mapped else ""
                seen = ", ".join(repr(str(column)[:40]) for column in header[:30] if str(column).strip())
                raise InputError(
                    f"no column{named} holds the {wanted}. Columns found: {seen}. "
                    f"Map one with --column {field}=NAME, or columns={{'{field}': 'NAME'}} in Python"
                )
        for column in found.values():
            if sum(_plain(other) == _plain(column) for other in header) > 1:
                raise InputError(f"two columns are named {column!r}; rename one")
        return found
