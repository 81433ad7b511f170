"""Questions, passages and answer spans."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction

from tta_lib.errors import InputError
from tta_lib.seeding import digest

MAX_TEXT_CHARACTERS = 1_000_000


@dataclass(frozen=True, slots=True)
class Span:
    """Character offsets into the untouched passage, end exclusive. An empty span means "no answer"."""

    start: int
    end: int
    text: str = ""
    score: float = field(default=0.0, compare=False)
    """The probability that the model gave it."""
    tokens: tuple[int, int] | None = None
    """First and last position in a single window. The authors' protocol needs answers that are not text."""


NO_ANSWER = Span(0, 0)


@dataclass(frozen=True, slots=True)
class Example:
    """A question on a passage. `answers` are texts for scoring; `spans` are places for learning."""

    id: str
    question: str
    context: str
    answers: tuple[str, ...] = ()
    spans: tuple[Span, ...] = ()
    unanswerable: bool = False
    article: str = ""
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


def fingerprint(examples: Iterable[Example]) -> str:
    """Changes when the content or the order does."""
    parts = (
        digest(e.id, e.question, e.context, e.answers, [(s.start, s.end) for s in e.gold_spans], e.window)
        for e in examples
    )
    return digest(*parts)[:16]
