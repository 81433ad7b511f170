"""What a reader did to a file, row by row."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Note(NamedTuple):
    where: str
    action: str
    detail: str


@dataclass
class Account:
    source: str
    format: str = ""
    encoding: str = ""
    read: int = 0
    labelled: int = 0
    notes: list[Note] = field(default_factory=list)

    def add(self, where: str, action: Literal["repaired", "skipped", "noted"], detail: str) -> None:
        self.notes.append(Note(where, action, detail))

    def headline(self) -> str:
        counts = Counter(note.action for note in self.notes)
        form = ", ".join(filter(None, (self.format, self.encoding)))
        return (
            f"{self.source} ({form}): {self.read} questions read, {self.labelled} with answers; "
            f"{counts['repaired']} repaired, {counts['skipped']} skipped, {counts['noted']} noted"
        )

    def __str__(self) -> str:
        return "\n".join([self.headline(), *(f"{where}: {action}: {detail}" for where, action, detail in self.notes)])
