"""A method is a row of data: a policy, what is shown, who is credited, and who learns what."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from tta_lib.data.example import Span
from tta_lib.models.reader import Lesson
from tta_lib.online.lessons import imitate_winner
from tta_lib.online.policies import Policy
from tta_lib.online.queries import Verdict

Rankings = Sequence[Sequence[Span]]
"""For each selected arm, its best spans, best first."""


def best_of_each(rankings: Rankings) -> list[Span]:
    return [spans[0] for spans in rankings]


def top_two(rankings: Rankings) -> list[Span]:
    return [*rankings[0], *rankings[0]][:2]  # a one-word passage has a single span


def pooled(rankings: Rankings) -> list[Span]:
    """All the arms' spans, ordered by their mean probability."""
    votes: dict[Span, float] = defaultdict(float)
    for spans in rankings:
        for span in spans:
            votes[span] += span.score / len(rankings)
    return [replace(span, score=votes[span]) for span in sorted(votes, key=lambda span: -votes[span])]


def vote(rankings: Rankings) -> list[Span]:
    return pooled(rankings)[:1]


def credit_winner(verdict: Verdict) -> list[float]:
    """Eq. 5. A lone arm is rewarded when any of its answers wins."""
    arms = verdict.query.arms
    if len(arms) == len(verdict.query.candidates):
        return [float(index == verdict.choice) for index in range(len(arms))]
    return [float(verdict.winner is not None)] * len(arms)


def all_shown(verdict: Verdict, policy: Policy) -> Sequence[int]:
    return verdict.query.arms


def winner_only(verdict: Verdict, policy: Policy) -> Sequence[int]:
    return [arm for arm, won in zip(verdict.query.arms, credit_winner(verdict), strict=True) if won]


@dataclass(frozen=True)
class Method:
    """With only a name and a policy, this is UCB's loop for one arm and Co-UCB's for two."""

    name: str
    policy: Callable[[int, int], Policy]
    """Called with the number of sources and the seed."""
    show: Callable[[Rankings], Sequence[Span]] = best_of_each
    """The first two spans are the candidates; any more are logged as the query's reserve."""
    depth: int = 1
    """How many spans `show` needs of each arm."""
    credit: Callable[[Verdict], Sequence[float]] = credit_winner
    """Each selected arm's reward, from 0 to 1."""
    teach: Callable[[Verdict], Lesson | None] | None = imitate_winner
    learners: Callable[[Verdict, Policy], Sequence[int]] = all_shown
    combine: Literal["weights", "votes"] | None = None
    """Serve all sources as one: their mean weights, or their vote."""
    uses_feedback: bool = True
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Settings that it prefers, unless the user gives others."""
