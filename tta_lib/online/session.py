"""The one update loop: `ask`, then `tell`."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from tta_lib.data.example import Example, Span
from tta_lib.errors import InputError, RunError
from tta_lib.models import checkpoint
from tta_lib.models.reader import Lesson
from tta_lib.models.training import fine_tune
from tta_lib.online import merging, opening, review, sheets
from tta_lib.online.journal import Event
from tta_lib.online.ledger import Ledger
from tta_lib.online.method import Method
from tta_lib.online.policies import Policy
from tta_lib.online.pool import Source
from tta_lib.online.queries import SKIP, Choice, Query, Verdict
from tta_lib.seeding import rng
from tta_lib.storage import PathLike


class Session:
    """Picks and adapts a model from verdicts. Every change is first written to the journal, then applied."""

    def __init__(self, opened: opening.Opened) -> None:
        self.folder, self.settings, self.method, self.pool = opened.folder, opened.settings, opened.method, opened.pool
        self.policy = self.method.policy(len(self.pool), self.settings.seed)
        if not isinstance(self.policy, Policy):
            raise InputError(f"The policy of {self.method.name!r} must be a subclass of tta_lib.Policy.")
        self.policy.untried_bonus = 1.0 if self.settings.untried_bonus == "one" else math.inf
        self.ledger = Ledger()
        self.notes: list[dict[str, Any]] = []
        self.learned = 0
        """How many of the verdicts the models have stepped on."""
        self.merged: tuple[int, ...] = ()
        """The arms that became one model, in the place of the first."""
        self._journal, self._lock = opened.journal, opened.lock
        self._guard = threading.RLock()
        self._selected: tuple[int, ...] | None = None
        self._stepped: dict[str, int] | None = None
        self._saved: tuple[dict[str, Any] | None, float] = (None, time.monotonic())

    @classmethod
    def open(
        cls,
        folder: PathLike,
        sources: Sequence[Source] | None = None,
        method: str | Method | None = None,
        *,
        read_only: bool = False,
        verdicts: int | None = None,
        experiment: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> Self:
        """Create a session, or resume the one in `folder`, for which sources, method and settings may be left out.

        `read_only` takes no lock and writes nothing. `verdicts=n` opens, read-only, the state after the nth verdict.
        `experiment` is stored with the settings and must be the same on a resume.
        """
        with opening.opened(folder, sources, method, settings, read_only, verdicts, experiment) as (parts, events):
            session = cls(parts)
            parts.begin()
            session._resume(events)
        return session

    def ask(self, examples: Iterable[Example]) -> list[Query]:
        """Choose arms once, and return a query for each example. Gold answers are stripped."""
        questions = _checked(examples)
        with self._writing():
            if not questions:
                return []
            if any(example.window is not None for example in questions):
                self.pool.require_one_tokenizer("A stream of windows (the authors' protocol)")
            self._merge_if_due()
            # An ask that fails leaves its selection to the next, so the policy is called once for each logged ask.
            arms = self._selected = self._selected or self._select()
            learning = self.method.teach is not None and not self.settings.offline
            rankings = [self.pool[arm].propose(questions, self.method.depth, keep=learning) for arm in arms]
            offers = [self.method.show(spans) for spans in zip(*rankings, strict=True)]
            return self._commit(self.ledger.ask_event(arms, questions, offers))

    def tell(self, query_id: str, choice: int | Choice) -> None:
        """Record a verdict: an index into the query's candidates, `NEITHER` or `SKIP`. A repeat does nothing."""
        with self._writing():
            if event := self.ledger.verdict_event(query_id, choice):
                self._commit(event)

    def flush(self) -> None:
        """Step on the verdicts of an unfinished batch."""
        with self._writing():
            if self.learned < len(self.verdicts) and not self.settings.offline:
                self._commit({"event": "flush"})

    def fine_tune(self, epochs: int = 1) -> None:
        """Train the chosen model on the whole journal: the second half of the offline mode."""
        if not isinstance(epochs, int) or epochs < 1:
            raise InputError(f"epochs must be a whole number of at least 1, not {epochs!r}.")
        with self._writing():
            self._commit({"event": "fine_tune", "epochs": epochs})

    def note(self, **content: Any) -> None:
        """Log something beside the verdicts, such as an evaluation. `notes` holds them."""
        with self._writing():
            self._commit({"event": "note", "content": content})

    @property
    def pending(self) -> list[Query]:
        return list(self.ledger.pending.values())

    @property
    def verdicts(self) -> list[Verdict]:
        return self.ledger.verdicts

    def best(self) -> int:
        """The arm that `answer` and `export` use."""
        return self.policy.best() if self.settings.returned == "mean" else self.policy.best_with_bonus()

    def answer(self, examples: Sequence[Example]) -> list[Span]:
        """The adapted model's answers. Nothing is logged or learned."""
        with self._guard:
            if self.method.combine != "votes":
                return self.pool[self.best()].answer(examples)
            rankings = [self.pool[arm].rank(examples, self.method.depth) for arm in range(len(self.pool))]
            return [self.method.show(spans)[0] for spans in zip(*rankings, strict=True)]

    def standings(self) -> list[review.Standing]:
        """Each model's mean reward, with a 95% interval."""
        return review.standings(self)

    def summary(self, labelled: Sequence[Example]) -> review.Summary:
        """Whether the adapted model beats the best source on these labelled questions."""
        return review.summarise(self, labelled)

    def export(self, folder: PathLike, summary: review.Summary | None = None) -> Path:
        """Write the adapted model as a plain Hugging Face folder, with a card that quotes `summary` if given."""
        if self.method.combine == "votes":
            raise InputError("An ensemble is all of its sources, not one model to export.")
        with self._guard:
            return self.pool[self.best()].save(folder, review.model_card(self, summary))

    def export_pending(self, path: PathLike) -> Path:
        """Write the pending queries as a spreadsheet (.xlsx or .csv) with an empty verdict column."""
        return sheets.write_sheet(self, path)

    def import_verdicts(self, path: PathLike) -> int:
        """Tell the verdicts of a filled-in sheet, or none if a row is wrong. Returns how many were new."""
        return sheets.read_sheet(self, path)

    def rewind(self, verdicts: int | None, to: PathLike, **settings: Any) -> Self:
        """A new session in the folder `to`, from the first `verdicts` verdicts. This one stays as it is."""
        opening.branch(self.folder, to, verdicts, settings)
        machine = self.settings.model_dump(include=set(self.settings.INCIDENTAL))
        return self.open(to, self.pool.sources, self.method, **{**machine, **settings})

    def checkpoint(self) -> None:
        with self._writing():
            if self._stepped and self._stepped != self._saved[0]:
                self._saved = (self._saved[0], time.monotonic())
                try:
                    checkpoint.save(self.folder, self.pool.readers, self._stepped)
                except RunError as error:
                    raise RunError(f"{error} Every verdict is safe in the journal.") from error
                self._saved = (self._stepped, time.monotonic())

    def close(self, checkpoint: bool = True) -> None:
        with self._guard:
            try:
                if checkpoint and self._lock:
                    self.checkpoint()
            finally:
                self._journal.close()
                if self._lock:
                    self._lock.release()
                self._lock = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._guard:
            if not self._lock:
                raise RunError(f"This session is closed or read-only. Open {self.folder} again to go on.")
            yield

    def _merge_if_due(self) -> None:
        # A fresh mean needs some steps to catch up with its parts, so this comes before more questions and never last.
        arms = self.policy.to_merge()
        if arms and self.pool.readers[arms[0]].steps and not self.settings.offline:
            questions = [verdict.query.example for verdict in self.verdicts[-merging.PROBE_QUESTIONS :]]
            self._commit({"event": "merge", "arms": merging.mergeable(self.pool, arms, questions)})
            self._selected = None

    def _select(self) -> tuple[int, ...]:
        arms = tuple(int(arm) for arm in self.policy.select())
        if not arms or len(set(arms)) < len(arms) or not all(0 <= arm < len(self.pool) for arm in arms):
            raise InputError(f"The policy selected {arms}; arms must be distinct and below {len(self.pool)}.")
        return arms

    def _commit(self, event: Event) -> Any:
        try:
            self._journal.append(event)
        except RunError:
            raise  # nothing changed
        except BaseException:
            self.close(checkpoint=False)
            raise
        try:
            result = self._apply({**event, "n": self._journal.length - 1, "crc": self._journal.crc}, learn=True)
        except BaseException:
            self.close(checkpoint=False)  # memory may be halfway through a step; the journal is whole
            raise
        if time.monotonic() - self._saved[1] >= self.settings.checkpoint_seconds:
            self.checkpoint()
        return result

    def _resume(self, events: list[Event]) -> None:
        def in_journal(position: dict[str, int]) -> bool:
            return position["n"] < len(events) and events[position["n"]]["crc"] == position["crc"]

        position = checkpoint.load(self.folder, self.pool.readers, in_journal)
        self._saved = (position, time.monotonic())
        for event in events:
            if event["event"] == "ask":
                self.policy.select()  # keeps a policy's own state in step; the logged arms are what counts
            try:
                self._apply(event, learn=position is None or event["n"] > position["n"])
            except RunError as error:
                raise RunError(
                    f"{error} `tta rewind` copies the verdicts into a session with other settings."
                ) from error

    def _apply(self, event: Event, learn: bool) -> Any:
        kind = event["event"]
        if kind == "ask":
            self._selected = None
            self.policy.pending[tuple(sorted(event["arms"]))] += len(event["queries"])
            return self.ledger.add_ask(event)
        if kind == "note":
            self.notes.append(event["content"])
            return None
        if kind == "merge":
            return self._merge(event, learn)
        if kind == "verdict":
            verdict = self.ledger.add_verdict(event)
            self.policy.pending[tuple(sorted(verdict.query.arms))] -= 1
            if verdict.choice is not SKIP:
                self.policy.update(verdict.query.arms, self.method.credit(verdict), 1)
            if self.settings.offline or len(self.verdicts) - self.learned < self.settings.batch_size:
                return None
        if learn and self.method.teach:
            self._train_chosen(event["epochs"]) if kind == "fine_tune" else self._step()
        self.learned, self._stepped = len(self.verdicts), {"n": event["n"], "crc": event["crc"]}
        return None

    def _merge(self, event: Event, learn: bool) -> None:
        leader, *others = event["arms"]
        self.policy.merged(event["arms"])
        if others:
            self.pool.readers[leader].absorb([self.pool.readers[arm] for arm in others], frozen_only=not learn)
            self.merged, self._stepped = (leader, *others), {"n": event["n"], "crc": event["crc"]}

    def _step(self) -> None:
        assert self.method.teach
        batch = self.verdicts[self.learned :]
        if again := min(round(self.settings.replay * len(batch)), self.learned):
            earlier = rng(self.settings.seed, self.learned, "replay").choice(self.learned, again, replace=False)
            batch += [self.verdicts[index] for index in earlier]
        lessons: dict[int, list[Lesson]] = defaultdict(list)
        for verdict in batch:
            if lesson := self.method.teach(verdict):
                for arm in self.method.learners(verdict, self.policy):
                    lessons[arm].append(lesson)
        for arm, own in lessons.items():
            self.pool[arm].learn(own, len(batch) if self.settings.loss_over == "batch" else None)
        for reader in self.pool.readers:
            reader.engine.forget()

    def _train_chosen(self, epochs: int) -> None:
        assert self.method.teach
        if lessons := [lesson for verdict in self.verdicts if (lesson := self.method.teach(verdict))]:
            fine_tune(self.pool[self.best()], lessons, epochs=epochs, batch_size=self.settings.batch_size)


def _checked(examples: Iterable[Example]) -> list[Example]:
    listed = list(examples) if isinstance(examples, Iterable) else None
    if listed is None or not all(isinstance(example, Example) for example in listed):
        raise InputError("ask takes a list of Example, such as load_examples returns.")
    for example in listed:
        if not example.context.strip() or not example.question.strip():
            raise InputError(f"The question or the passage of {example.id!r} is empty.")
    return [example.without_gold() for example in listed]
