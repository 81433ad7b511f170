"""What is put to a user, and what comes back."""

from dataclasses import dataclass
from enum import StrEnum

from tta_lib.data.example import Example, Span


class Choice(StrEnum):
    NEITHER = "neither"
    """Wrong, or no preference: a trial without reward."""
    SKIP = "skip"
    """Not judged: counts as nothing."""


NEITHER, SKIP = Choice.NEITHER, Choice.SKIP


@dataclass(frozen=True, slots=True)
class Query:
    id: str
    number: int
    example: Example
    """Without its gold answers."""
    arms: tuple[int, ...]
    candidates: tuple[Span, ...]
    """The one or two answers to show."""
    reserve: tuple[Span, ...] = ()
    """Further spans that the method logs for its own use."""

    @property
    def identical(self) -> bool:
        """Two answers that read the same, so there is nothing to ask."""
        texts = [span.text.strip() for span in self.candidates]
        return len(texts) == 2 and texts[0] == texts[1]


@dataclass(frozen=True, slots=True)
class Verdict:
    query: Query
    choice: int | Choice

    @property
    def winner(self) -> Span | None:
        return None if isinstance(self.choice, Choice) else self.query.candidates[self.choice]

    @property
    def loser(self) -> Span | None:
        decided = not isinstance(self.choice, Choice) and len(self.query.candidates) == 2
        return self.query.candidates[1 - int(self.choice)] if decided else None
