"""What a verdict teaches: the spans to learn from, and the loss on them."""

import torch
from torch import Tensor

from tta_lib.models.reader import Fit, Lesson
from tta_lib.online.queries import Verdict

REJECTED_REWARD = -0.1  # Gao et al. 2022


def imitate_winner(verdict: Verdict) -> Lesson | None:
    """Eq. 1 on the approved or preferred answer (Eq. 6 and 7); nothing without one."""
    return Lesson(verdict.query.example, (verdict.winner,)) if verdict.winner else None


def imitate_or_avoid(verdict: Verdict) -> Lesson:
    """As `imitate_winner`, and a small negative reward for a rejected answer."""
    return imitate_winner(verdict) or Lesson(verdict.query.example, verdict.query.candidates, _avoidance)


def imitate_self(verdict: Verdict) -> Lesson:
    """Pseudo-labelling: the model's own answer, whatever the verdict."""
    return Lesson(verdict.query.example, verdict.query.candidates)


def sharpen(verdict: Verdict) -> Lesson:
    """Tent (Wang et al. 2021): lower the entropy in the answer's window, whatever the verdict."""
    return Lesson(verdict.query.example, verdict.query.candidates, _entropy)


def _avoidance(fit: Fit) -> Tensor:
    return REJECTED_REWARD * fit.span_losses[0]


def _entropy(fit: Fit) -> Tensor:
    return -(torch.exp(fit.log_probs[0]) * fit.log_probs[0]).sum() / 2
