"""Which column of a record holds what."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from tta_lib.errors import InputError, unknown

# The names of each field, likeliest first, without case, spaces or punctuation.
QA_NAMES = {
    "id": ("qid", "id", "questionid", "exampleid", "uid"),
    "question": ("question", "questions", "questiontext", "query", "q", "frage"),
    "context": ("context", "passage", "paragraph", "document", "contexts", "passages", "passagetext", "contexttext",
                "story", "text", "content", "kontext"),
    "answers": ("answers", "answer", "answertext", "answerstext", "goldanswer", "gold", "antwort"),
    "start": ("answerstart", "answerstarts", "answersanswerstart", "start", "startchar", "offset"),
    "article": ("title", "article"),
    "unanswerable": ("isimpossible", "unanswerable"),
}  # fmt: skip


@lru_cache(maxsize=1024)
def _plain(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name).casefold())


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
        """The column of each field that `header` has."""
        present = {_plain(column): column for column in header}
        hits = {field: [present[name] for name in names if name in present] for field, names in self.names.items()}
        return {field: columns[0] for field, columns in hits.items() if columns}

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
