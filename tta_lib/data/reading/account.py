"""What a reader did to a file, row by row."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

_EXAMPLES = 3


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
    warnings: list[str] = field(default_factory=list)
    """What looks wrong with the file as a whole."""

    def add(self, where: str, action: Literal["repaired", "skipped", "noted"], detail: str) -> None:
        self.notes.append(Note(where, action, detail))

    def headline(self) -> str:
        counts = Counter(note.action for note in self.notes)
        form = ", ".join(filter(None, (self.format, self.encoding)))
        return (
            f"{self.source} ({form}): {self.read} questions read, {self.labelled} with answers; "
            f"{counts['repaired']} repaired, {counts['skipped']} skipped, {counts['noted']} noted"
        )

    def listing(self) -> str:
        """Every note."""
        return "\n".join([self.headline(), *self.warnings, *(": ".join(note) for note in self.notes)])

    def __str__(self) -> str:
        """A count for each kind of note, and then a few of each."""
        kinds = defaultdict(list)
        for note in self.notes:
            kinds[f"{note.action}: " + re.sub(r"""(?<!\w)'.*'(?!\w)|".*"|(?<![\w-])-?\d+""", "…", note.detail)].append(
                note
            )
        ranked = sorted(kinds.items(), key=lambda kind: -len(kind[1]))
        lines = [self.headline(), *self.warnings, *(f"{len(notes):7,} {kind}" for kind, notes in ranked)]
        for _, notes in ranked:
            lines += ["", *(": ".join(note) for note in notes[:_EXAMPLES])]
            lines += [f"and {len(notes) - _EXAMPLES:,} more; --all lists them"] * (len(notes) > _EXAMPLES)
        return "\n".join(lines)
