"""Simulated users. They alone hold the gold answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from tta_lib.data.example import Example, Span, index_f1
from tta_lib.data.metrics import score_answer
from tta_lib.online.queries import NEITHER, Choice
from tta_lib.seeding import rng


@dataclass(frozen=True)
class SimulatedUser:
    """Approves a lone answer that is exactly right, and prefers the better of two."""

    judge: Literal["index", "text", "exact"] = "index"
    """Better by overlap of positions (the paper's user), by F1 of the text, or only by being exactly right."""
    gold: Literal["best", "first"] = "best"
    noise_rate: float = 0.0
    seed: int = 0

    def quality(self, example: Example, span: Span) -> Fraction | float:
        if self.judge == "text":
            return round(score_answer(example, span.text)[1], 12)
        golds = example.gold_spans[:1] if self.gold == "first" else example.gold_spans
        overlap = max((index_f1(span, gold) for gold in golds), default=Fraction(0))
        return overlap if self.judge == "index" else Fraction(overlap == 1)

    def honest(self, example: Example, candidates: Sequence[Span]) -> int | Choice:
        qualities = [self.quality(example, span) for span in candidates]
        if len(qualities) == 1:
            return 0 if qualities[0] == 1 else NEITHER
        return NEITHER if qualities[0] == qualities[1] else int(qualities[1] > qualities[0])

    def __call__(self, example: Example, candidates: Sequence[Span], step: int) -> int | Choice:
        """With probability `noise_rate`, one of the other verdicts, each as likely (section 5.2 of the paper)."""
        choice = self.honest(example, candidates)
        if self.noise_rate and (random := rng(self.seed, step, "noise")).random() < self.noise_rate:
            options: list[int | Choice] = [*range(len(candidates)), NEITHER]
            options.remove(choice)
            return options[random.integers(len(options))]
        return choice
