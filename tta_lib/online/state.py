"""What a journal's events add up to: the ledger, the policy's counts and the models' weights."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from tta_lib.data.example import Example, Span
from tta_lib.errors import InputError, RunError
from tta_lib.models.checkpoint import Checkpoint
from tta_lib.models.reader import Lesson
from tta_lib.models.training import fine_tune
from tta_lib.online.methods.definition import Method
from tta_lib.online.methods.policies import Policy
from tta_lib.online.pool import Pool
from tta_lib.online.queries import SKIP, Query, Verdict
from tta_lib.online.settings import SessionSettings
from tta_lib.online.store.journal import Event
from tta_lib.online.store.ledger import Ledger
from tta_lib.seeding import rng


class SessionState:
    """It changes only through events, so a live session and a resumed one hold the same. It touches no file."""

    def __init__(self, settings: SessionSettings, method: Method, pool: Pool) -> None:
        self.settings, self.method, self.pool = settings, method, pool
        self.policy = method.policy(len(pool), settings.seed)
        if not isinstance(self.policy, Policy):
            raise InputError(f"The policy of {method.name!r} must be a subclass of tta_lib.Policy.")
        self.policy.untried_bonus = 1.0 if settings.untried_bonus == "one" else math.inf
        self.ledger = Ledger()
        self.notes: list[dict[str, Any]] = []
        self.learned = 0
        """How many of the verdicts the models have stepped on."""
        self._merger = method.merge(self.policy)
        self._weights_changed_by: Event | None = None
        self._checkpointed_until = -1

    @property
    def pending(self) -> list[Query]:
        """The queries that wait for a verdict, oldest first."""
        return list(self.ledger.pending.values())

    @property
    def verdicts(self) -> list[Verdict]:
        """The verdicts in the order in which they came, without skips."""
        return self.ledger.verdicts

    @property
    def merged(self) -> tuple[int, ...]:
        """The arms that became one model, in the place of the first."""
        return self.pool.merged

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
        return {} if verdict.choice is SKIP else {"rewards": [round(float(r), 4) for r in self.method.credit(verdict)]}

    def _replay(self, events: Sequence[Event], checkpoint: Checkpoint | None) -> None:
        """Apply stored events. Up to the checkpoint nothing is learned, as it holds the result."""
        self._checkpointed_until = checkpoint.position["n"] if checkpoint else -1
        for event in events:
            if event["event"] == "ask":
                self.policy.select()  # keeps a policy's own state in step; the logged arms are what counts
            try:
                self._apply(event)
            except RunError as error:
                raise RunError(
                    f"{error} `tta rewind` copies the verdicts into a session with other settings."
                ) from error
            if checkpoint and event["n"] == self._checkpointed_until:
                checkpoint.restore(self.pool.readers)

    def _apply(self, event: Event) -> Any:
        if not (handler := getattr(self, f"_on_{event['event']}", None)):
            raise InputError(
                f"Line {event['n'] + 1} of the journal holds the unknown event {event['event']!r}. Upgrade tta_lib."
            )
        return handler(event)

    def _on_ask(self, event: Event) -> list[Query]:
        self.policy.expect(event["arms"], len(event["queries"]))
        return self.ledger.add_ask(event)

    def _on_verdict(self, event: Event) -> None:
        verdict = self.ledger.add_verdict(event)
        self.policy.expect(verdict.query.arms, -1)
        if verdict.choice is not SKIP:
            self.policy.update(verdict.query.arms, self.method.credit(verdict), 1)
        if not self.settings.offline and len(self.verdicts) - self.learned >= self.settings.batch_size:
            self._on_flush(event)

    def _on_flush(self, event: Event) -> None:
        if self._must_learn(event):
            self._step()
        self.learned, self._weights_changed_by = len(self.verdicts), event

    def _on_fine_tune(self, event: Event) -> None:
        if self._must_learn(event) and (lessons := [lesson for _, lesson in self._lessons(self.verdicts)]):
            fine_tune(self.pool[self.best()], lessons, epochs=event["epochs"], batch_size=self.settings.batch_size)
        self.learned, self._weights_changed_by = len(self.verdicts), event

    def _on_merge(self, event: Event) -> None:
        self._merger.merged(event["arms"])
        if len(event["arms"]) > 1:
            self.pool.merge(event["arms"])  # also before a checkpoint, which leaves out the frozen weights
            self._weights_changed_by = event

    def _on_note(self, event: Event) -> None:
        self.notes.append(event["content"])

    def _must_learn(self, event: Event) -> bool:
        return event["n"] > self._checkpointed_until

    def _lessons(self, verdicts: Sequence[Verdict]) -> list[tuple[Verdict, Lesson]]:
        teach = self.method.teach
        return [(verdict, lesson) for verdict in verdicts if teach and (lesson := teach(verdict))]

    def _step(self) -> None:
        batch = self.verdicts[self.learned :]
        if again := min(round(self.settings.replay * len(batch)), self.learned):
            earlier = rng(self.settings.seed, self.learned, "replay").choice(self.learned, again, replace=False)
            batch += [self.verdicts[index] for index in earlier]
        lessons: dict[int, list[Lesson]] = defaultdict(list)
        for verdict, lesson in self._lessons(batch):
            for arm in self.method.learners(verdict, self.policy):
                lessons[arm].append(lesson)
        for arm, own in lessons.items():
            self.pool[arm].learn(own, len(batch) if self.settings.loss_over == "batch" else None)
        for reader in self.pool.readers:
            reader.engine.forget()
