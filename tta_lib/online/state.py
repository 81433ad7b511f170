"""What a journal's events add up to: the ledger, the policy's counts, and the updates that the weights need."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tta_lib.data.example import Example, Span
from tta_lib.errors import InputError
from tta_lib.models.reader import Lesson
from tta_lib.models.training import fine_tune
from tta_lib.online.methods.definition import Method
from tta_lib.online.methods.lessons import from_log
from tta_lib.online.methods.policies import Policy
from tta_lib.online.pool import Pool
from tta_lib.online.queries import SKIP, Query, Verdict
from tta_lib.online.settings import SessionSettings
from tta_lib.online.store.ledger import Draw, Ledger
from tta_lib.online.updates import Update, Updates
from tta_lib.online.verification import Verification
from tta_lib.revisions import DUEL, Event, revised
from tta_lib.seeding import rng


class SessionState:
    """It changes only through events, so a live session and a resumed one hold the same. It touches no file."""

    def __init__(self, settings: SessionSettings, method: Method, pool: Pool) -> None:
        self.settings, self.method, self.pool = settings, method, pool
        self._updates = Updates()
        self._replay([])

    def _replay(self, events: Sequence[Event]) -> None:
        """Start over from these events. Updates are planned only for those that the weights have not reached."""
        self.ledger = Ledger()
        self.notes: list[dict[str, Any]] = []
        self.verifications: list[Verification] = []
        """Every attempt, oldest first."""
        self._batched = 0
        self._selected: tuple[int, ...] | None = None
        self._updates.waiting.clear()
        self._use_policy(len(self.pool) - sum(event["event"] == "source" for event in events))
        kept, self._changes = revised(events)
        for event in kept:
            if event["event"] == "ask":
                self.policy.select()  # keeps a policy's own state in step; the logged arms are what counts
            self._apply(event)

    def _use_policy(self, arms: int) -> None:
        self.policy = self.method.policy(arms, self.settings.seed)
        if not isinstance(self.policy, Policy):
            raise InputError(f"The policy of {self.method.name!r} must be a subclass of tta_lib.Policy.")
        self.policy.untried_bonus = 1.0 if self.settings.untried_bonus == "one" else math.inf
        self._merger = self.method.merge(self.policy)

    @property
    def pending(self) -> list[Query]:
        """The queries that wait for a verdict, oldest first."""
        return list(self.ledger.pending.values())

    @property
    def skipped(self) -> list[Query]:
        """The queries that were only skipped. `tell` still takes a verdict on them."""
        return [self.ledger.queries[query] for query, choice in self.ledger.choices.items() if choice is SKIP]

    @property
    def learned(self) -> int:
        """How many of the verdicts the models have stepped on."""
        return 0 if self._updates.stale else self._updates.learned

    @property
    def lag(self) -> int:
        """How many verdicts of complete batches wait for learning in the background."""
        return self._batched - self.learned

    @property
    def verdicts(self) -> list[Verdict]:
        """One verdict for each judged query, in the order in which they came. Skips are left out."""
        return self.ledger.verdicts

    @property
    def merged(self) -> tuple[int, ...]:
        """The arms that became one model, in the place of the first."""
        return self.pool.merged

    @property
    def verification(self) -> Verification | None:
        """The latest attempt of `verify`: its `outcome`, its counts, and whether one `can_stop`."""
        return self.verifications[-1] if self.verifications else None

    def best(self) -> int:
        """The arm that `answer` and `export` use."""
        return self.policy.best() if self.settings.returned == "mean" else self.policy.best_with_bonus()

    def answer(self, examples: Sequence[Example]) -> list[Span]:
        """The adapted model's answer to each example. Nothing is logged or learned."""
        if self.method.combine != "votes":
            return self.pool[self.best()].answer(examples)
        rankings = [self.pool[arm].rank(examples, self.method.depth) for arm in range(len(self.pool))]
        return [self.method.show(spans)[0] for spans in zip(*rankings, strict=True)]

    def _rewards(self, verdict: Verdict) -> Event:
        """Logged with a verdict for reports, which cannot run a method's code. A replay computes them again."""
        if verdict.choice is SKIP or verdict.query.id.startswith(DUEL):
            return {}
        return {"rewards": [round(float(reward), 4) for reward in self.method.credit(verdict)]}

    def _apply(self, event: Event) -> Any:
        if not (handler := getattr(self, f"_on_{event['event']}", None)):
            raise InputError(
                f"Line {event['n'] + 1} of the journal holds the unknown event {event['event']!r}. Upgrade tta_lib."
            )
        return handler(event)

    def _on_ask(self, event: Event) -> list[Query]:
        self._selected = None
        self.policy.expect(event["arms"], len(event["queries"]))
        return self.ledger.add_ask(event)

    def _on_verdict(self, event: Event) -> None:
        if query := self.ledger.pending.get(event["query"]):
            self.policy.expect(query.arms, -1)
        first = self.ledger.choices.get(event["query"], SKIP) is SKIP
        before, verdict = len(self.verdicts), self.ledger.add_verdict(event)
        if first and verdict.choice is not SKIP and event["query"] in self.ledger.draw.adapted:
            self._count_duel(verdict)
        if len(self.verdicts) > before:
            self._credit(verdict, event)
            if not self.settings.offline and len(self.verdicts) - self._batched >= self.settings.batch_size:
                self._on_flush(event)

    def _on_logged(self, event: Event) -> None:
        self.ledger.add_logged(event)
        self._on_verdict(event)

    def _on_flush(self, event: Event) -> None:
        self._plan(event, self._step, len(self.verdicts))

    def _on_fine_tune(self, event: Event) -> None:
        self._plan(event, lambda: [self._fine_tuning(event["epochs"])], len(self.verdicts))

    def _on_merge(self, event: Event) -> None:
        self._merger.merged(event["arms"])
        if len(event["arms"]) > 1:
            self._plan(event, lambda: [partial(self.pool.merge, event["arms"])], self._batched)

    def _on_source(self, event: Event) -> None:
        earlier, self._selected = self.policy, None
        self._use_policy(earlier.arms + 1)
        for verdict in self.verdicts:
            self._credit(verdict, self.ledger.said[verdict.query.id][0])
        self.policy.pending = earlier.pending
        self.policy.carry_over(earlier)

    def _on_verify(self, event: Event) -> None:
        self.ledger.withdraw_duels()
        self.ledger.draw, attempt = Draw(event["arm"]), len(self.verifications) + 1
        self.verifications.append(Verification(attempt, event["source"], event["verdicts"], event["fingerprint"]))

    def _on_duels(self, event: Event) -> None:
        draw, latest = self.ledger.draw, self.verifications[-1]
        draw.adapted |= dict(zip((query.id for query in self.ledger.add_ask(event)), event["adapted"], strict=True))
        draw.same |= set(event["same"])
        self.verifications[-1] = replace(latest, same=len(draw.same), drawn=len(draw.same) + len(draw.adapted))
        if latest.outcome != "undecided":
            self.ledger.withdraw_duels()

    def _count_duel(self, verdict: Verdict) -> None:
        won = None if verdict.winner is None else verdict.choice == self.ledger.draw.adapted[verdict.query.id]
        self.verifications[-1] = self.verifications[-1].after(won)
        if self.verifications[-1].outcome != "undecided":
            self.ledger.withdraw_duels()

    def _on_note(self, event: Event) -> None:
        self.notes.append(event["content"])

    def _credit(self, verdict: Verdict, event: Event) -> None:
        if verdict.query.arms:
            self.policy.update(verdict.query.arms, self.method.credit(verdict), 1)
        else:
            its = event.get("counted", event)
            for arm, reward in zip(its["tried"], its["rewards"], strict=True):
                self.policy.observe(arm, reward)

    def _plan(self, event: Event, work: Callable[[], list[Callable[[], object]]], verdicts: int) -> None:
        updates = self._updates
        if not updates.stale and event["n"] > updates.reached:
            updates.waiting.append(Update(event, verdicts, deque(work())))
        elif not updates.running:
            updates.learned = verdicts
        self._batched = verdicts

    def _lessons(self, verdicts: Sequence[Verdict]) -> Iterator[tuple[Verdict, Lesson]]:
        for verdict in verdicts if (teach := self.method.teach) else ():
            if verdict.correction:
                yield verdict, Lesson(verdict.query.example, (verdict.correction,))
            elif teach and (lesson := (teach if verdict.query.arms else from_log)(verdict)):
                yield verdict, lesson

    def _learners(self, verdict: Verdict) -> Sequence[int]:
        if not verdict.query.arms:
            return [0] if self.method.oracle else getattr(self.policy, "alive", range(self.policy.arms))
        return verdict.query.arms if verdict.correction else self.method.learners(verdict, self.policy)

    def _step(self) -> list[Callable[[], object]]:
        batch = self.verdicts[self._batched :]
        if again := min(round(self.settings.replay * len(batch)), self._batched):
            earlier = rng(self.settings.seed, self._batched, "replay").choice(self._batched, again, replace=False)
            batch += [self.verdicts[index] for index in earlier]
        lessons: dict[int, list[Lesson]] = defaultdict(list)
        for verdict, lesson in self._lessons(batch):
            for arm in self._learners(verdict):
                lessons[arm].append(lesson)

        def learn(arm: int) -> None:
            self.pool[arm].learn(lessons[arm], len(batch) if self.settings.loss_over == "batch" else None)

        def forget_graphs() -> None:
            for reader in self.pool.readers:
                reader.engine.forget()

        return [*(partial(learn, arm) for arm in lessons), forget_graphs]

    def _fine_tuning(self, epochs: int) -> Callable[[], object]:
        arm, lessons = self.best(), [lesson for _, lesson in self._lessons(self.verdicts)]
        return lambda: (
            lessons and fine_tune(self.pool[arm], lessons, epochs=epochs, batch_size=self.settings.batch_size)
        )
