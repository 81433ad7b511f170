"""Robust Challenger: Challenger for judges who err. Stored sessions replay through it, so it must not change.

People often approve an answer that only contains the right one, and often see no difference where there is one. So a
tie teaches nothing, and a win is not taken to mean that the winner is right: only that the right answer is more like
the winner than like the loser.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from tta_lib.data.example import Span, overlaps
from tta_lib.models.reader import Fit, Lesson
from tta_lib.online.methods.challenger import CHALLENGER, Elimination, Shortlist, expected_overlap, posterior_lesson
from tta_lib.online.methods.lessons import outranking
from tta_lib.online.queries import Verdict

OTHER_SIDE = 0.2  # the weight that a span keeps when the verdict does not speak for it


def _leaning(verdict: Verdict, spans: Sequence[Span]) -> np.ndarray:
    """Above 0 for a span that overlaps the winner more than the loser, and below for the reverse. All 0 for a tie."""
    if verdict.winner is None or verdict.loser is None:
        return np.zeros(len(spans))
    return np.subtract(*overlaps([verdict.winner, verdict.loser], spans))


def agreement_with_side(verdict: Verdict) -> list[float]:
    """Each arm's credit: its answer's expected F1 under all arms' probabilities, weighted towards the winner's side."""
    spans, own_best = Shortlist.of(verdict.query)
    weights = np.where(_leaning(verdict, spans) > 0, 1, OTHER_SIDE) * [span.score + 1e-6 for span in spans]
    return np.minimum(overlaps(own_best, spans) @ weights / weights.sum(), 1).tolist()


def sides_lesson(verdict: Verdict) -> Lesson | None:
    """The likely spans on the winner's side should together outweigh those on the loser's."""
    spans = tuple(Shortlist.of(verdict.query).likeliest)
    sides = [np.flatnonzero(sign * _leaning(verdict, spans) > 0).tolist() for sign in (1, -1)]

    def loss(fit: Fit) -> Tensor:
        # Eq. 1 is half a span's negative log-probability. This is the same for a side as a whole.
        return outranking(*(-torch.logsumexp(-2 * fit.span_losses[side], 0) / 2 for side in sides))

    return Lesson(verdict.query.example, spans, loss) if all(sides) else None


_DEFAULTS = {**CHALLENGER.defaults, "learning_rate": "half-auto"}
ROBUST = replace(
    CHALLENGER, name="challenger-robust", credit=agreement_with_side, teach=sides_lesson, defaults=_DEFAULTS
)
ROWS = (
    ROBUST,
    ROBUST.variant("no-side-loss", teach=posterior_lesson),
    ROBUST.variant("no-side-credit", credit=expected_overlap),
    ROBUST.variant("no-merge", policy=Elimination),
    ROBUST.variant("no-average", defaults=_DEFAULTS | {"average": 0.0}),
    ROBUST.variant("no-small-batch", defaults=_DEFAULTS | {"batch_size": 16}),
)
