"""Questions, passages and answer spans."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from tta_lib.errors import InputError
from tta_lib.seeding import digest

MAX_TEXT_CHARACTERS = 1_000_000


@dataclass(frozen=True, slots=True)
class Span:
    """Character offsets into the untouched passage, end exclusive. An empty span means "no answer"."""

    start: int
    """The offset of the first character."""
    end: int
    """The offset just after the last character."""
    text: str = ""
    """The characters between them."""
    score: float = field(default=0.0, compare=False)
    """The probability that the model gave it."""
    tokens: tuple[int, int] | None = None
    """First and last position in a single window. The authors' protocol needs answers that are not text."""


NO_ANSWER = Span(0, 0)


@dataclass(frozen=True, slots=True)
class Example:
    """A question on a passage. Only the first three fields are needed."""

    id: str
    """Unique within its file."""
    question: str
    """The question's text."""
    context: str
    """The passage."""
    answers: tuple[str, ...] = ()
    """The gold answers' texts, for scoring."""
    spans: tuple[Span, ...] = ()
    """Their places in the passage, for learning."""
    unanswerable: bool = False
    """Whether the right answer is `NO_ANSWER`."""
    article: str = ""
    """Questions on one article stay together when a set is split."""
    window: int | None = None
    """Read only this window of the passage."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "id", str(self.id))
        object.__setattr__(self, "answers", (self.answers,) if isinstance(self.answers, str) else tuple(self.answers))
        object.__setattr__(self, "spans", tuple(self.spans))
        for name, text in (("question", self.question), ("passage", self.context)):
            if not isinstance(text, str):
                raise InputError(f"The {name} of {self.id!r} must be text, not {type(text).__name__}.")
            if len(text) > MAX_TEXT_CHARACTERS:
                raise InputError(
                    f"The {name} of {self.id!r} has {len(text):,} characters; the limit is {MAX_TEXT_CHARACTERS:,}."
                )
        for span in self.spans:
            if not isinstance(span, Span) or not 0 <= span.start <= span.end <= len(self.context):
                raise InputError(f"{span!r} is not a Span inside the passage of {self.id!r}.")

    @property
    def labelled(self) -> bool:
        return bool(self.answers) or self.unanswerable

    @property
    def gold_spans(self) -> tuple[Span, ...]:
        return (NO_ANSWER,) if self.unanswerable else self.spans

    def without_gold(self) -> "Example":
        return Example(self.id, self.question, self.context, window=self.window)

    def span(self, start: int, end: int) -> Span:
        return Span(start, end, self.context[start:end])


def index_f1(first: Span, second: Span) -> Fraction:
    """F1 over the positions that two spans cover, as a fraction so that ties are exact."""
    if first.tokens and second.tokens:
        a, b, c, d = first.tokens[0], first.tokens[1] + 1, second.tokens[0], second.tokens[1] + 1
    else:
        a, b, c, d = first.start, first.end, second.start, second.end
        if a == b and c == d:
            return Fraction(1)
    shared = min(b, d) - max(a, c)
    return Fraction(2 * shared, b - a + d - c) if shared > 0 else Fraction(0)


def overlaps(first: Sequence[Span], second: Sequence[Span]) -> np.ndarray:
    """F1 over characters, of shape (first, second). "No answer" matches only itself."""
    a, b = (np.array([(s.start, s.end) if s.start < s.end else (-1, 0) for s in spans]) for spans in (first, second))
    shared = np.minimum(a[:, None, 1], b[None, :, 1]) - np.maximum(a[:, None, 0], b[None, :, 0])
    return 2 * shared.clip(0) / (np.diff(a) + np.diff(b).T)


def fingerprint(examples: Iterable[Example]) -> str:
    """Changes when the content or the order does."""
    parts = (
        digest(e.id, e.question, e.context, e.answers, [(s.start, s.end) for s in e.gold_spans], e.window)
        for e in examples
    )
    return digest(*parts)[:16]
