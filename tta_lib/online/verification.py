"""Whether judges prefer the adapted model to its source: a test that stays valid however often one looks.

Each decided duel settles a few bets on the adapted model. If it is no better, their wealth is expected not to grow, so
it ever reaches 1/α with a chance of at most α (Ville's inequality). Stored sessions replay through this test, so its
numbers must not change.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

ERROR_RATE = 0.05  # for all of a session's attempts together
_BETS = {0.55: 0.05, 0.62: 0.2, 0.7: 0.55, 0.82: 0.2}  # a share of duels won, and the stake on it
ENOUGH = 200  # decided duels


def evidence(wins: int, losses: int) -> float:
    """The log of the wealth."""
    shares, stakes = np.array(list(_BETS.items())).T
    return float(np.logaddexp.reduce(np.log(stakes) + wins * np.log(2 * shares) + losses * np.log(2 - 2 * shares)))


@dataclass(frozen=True)
class Verification:
    """One attempt to show that judges prefer the adapted model. It certifies their preference, and not F1."""

    attempt: int
    """From 1."""
    source: str
    """The unadapted source that it duels."""
    verdicts: int
    """How many the session had when the model was frozen."""
    fingerprint: str
    """Of the frozen weights."""
    wins: int = 0
    """Duels that the adapted model won. The counts stop when the test decides."""
    losses: int = 0
    """Duels that the source won."""
    ties: int = 0
    """Duels without a preference."""
    same: int = 0
    """Questions that were drawn and not shown, as both gave one answer."""
    drawn: int = 0
    """All questions that were drawn, with the duels that nobody judged."""

    @property
    def error_rate(self) -> float:
        """This attempt's share of 5%: a half, a sixth, a twelfth, and so on."""
        return ERROR_RATE / (self.attempt * (self.attempt + 1))

    @property
    def outcome(self) -> Literal["preferred", "not preferred", "undecided"]:
        """`not preferred` means that the judges prefer the source, by the same test."""
        needed = -math.log(self.error_rate)
        if evidence(self.wins, self.losses) >= needed:
            return "preferred"
        return "not preferred" if evidence(self.losses, self.wins) >= needed else "undecided"

    @property
    def can_stop(self) -> bool:
        """The test has decided, or 200 decided duels have shown no clear preference."""
        return self.outcome != "undecided" or self.wins + self.losses >= ENOUGH

    def after(self, won: bool | None) -> Self:
        """With one more duel; `None` is a tie."""
        if self.outcome != "undecided":
            return self
        return replace(
            self, wins=self.wins + (won is True), losses=self.losses + (won is False), ties=self.ties + (won is None)
        )

    def __str__(self) -> str:
        finding = {
            "preferred": f"Judges preferred the adapted model to {self.source}.",
            "not preferred": f"Judges preferred the source, {self.source}, to the adapted model. Keep the source.",
            "undecided": f"It is undecided whether judges prefer the adapted model to {self.source}.",
        }[self.outcome]
        return (
            f"{finding} In blind duels on new questions, the model after {self.verdicts} verdicts won {self.wins}, "
            f"lost {self.losses} and tied {self.ties} (attempt {self.attempt}, error rate {self.error_rate:.2%}). Both "
            f"gave the same answer to {self.same} of the {self.drawn} questions drawn. "
            "This tests preference, and not F1."
        )
