"""The one update loop: `ask`, then `tell`."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

from tta_lib.data.example import Example, Span
from tta_lib.disk import PathLike
from tta_lib.errors import InputError
from tta_lib.models.reader import Reader
from tta_lib.online import duels, review, startup
from tta_lib.online.feedback import agreement, crediting, logs, sheets
from tta_lib.online.journalled import JournalledState
from tta_lib.online.methods.definition import Method
from tta_lib.online.pool import Source
from tta_lib.online.queries import Choice, Query, Verdict, askable
from tta_lib.online.store.branching import branch
from tta_lib.online.verification import Verification
from tta_lib.revisions import DUEL, Event
from tta_lib.seeding import digest


class Session(JournalledState):
    """Picks and adapts a model from verdicts. Every change is first written to the journal, then applied."""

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
        """Create a session, or resume the one in `folder`.

        Args:
            folder: Where the session is kept.
            sources: Hub names, model folders or `Reader`s. A resume needs them only if they have moved.
            method: A built-in method's name, or your own `Method`. A new session takes `co-ucb` by default.
            read_only: Take no lock and write nothing.
            verdicts: Open the state after this many verdicts, read-only.
            experiment: Stored with the settings. It must be the same on a resume.
            **settings: Any session setting.

        Raises:
            TTAError: The folder is open for writing elsewhere, is damaged, or has other sources or settings.
        """
        with startup.opened(folder, sources, method, settings, read_only, verdicts, experiment) as (parts, events):
            session = cls(parts)
            parts.begin()
            session._restore(lambda: events)
            session.catch_up()
        return session

    def ask(self, examples: Iterable[Example], shuffle: bool = False) -> list[Query]:
        """Choose arms once, and return a query for each example. Gold answers are stripped."""
        questions = askable(examples)
        with self._models:
            self._require_open()
            if not questions:
                return []
            if any(example.window is not None for example in questions):
                self.pool.require_one_tokenizer("A stream of windows (the authors' protocol)")
            self._merge_if_due()
            with self._guard:
                # An ask that fails leaves its selection to the next, so the policy is called once for each logged ask.
                arms = self._selected = self._selected or self._select()
            learns_next = self.method.learns and not self.settings.offline and not self._background
            rankings = [self.pool[arm].propose(questions, self.method.depth, keep=learns_next) for arm in arms]
            offers = [self.method.show(spans) for spans in zip(*rankings, strict=True)]
            with self._writing():
                return self._commit(self.ledger.ask_event(arms, questions, offers))

    def ask_new(self, examples: Iterable[Example], count: int) -> list[Query]:
        """`ask` the first `count` examples that this session has not asked."""
        _require_count(count)
        with self._models:
            with self._guard:
                new = list(islice(self.ledger.unasked(examples), count))
            return self.ask(new)

    def tell(self, query_id: str, choice: int | Choice, judge: str = "") -> None:
        """Record a verdict, which is on disk when this returns. A repeat does nothing.

        Args:
            query_id: The `id` of a query that `ask` returned.
            choice: An index into the query's candidates, `NEITHER`, `BOTH_RIGHT`, `BOTH_WRONG` or `SKIP`.
            judge: Who says so. Several may judge one query: it counts once, with the majority's verdict or the first.

        Raises:
            TTAError: The id or the index is unknown, or this judge gave another verdict. Nothing is written.
        """
        with self._writing():
            self._commit_verdict(self.ledger.verdict_event(query_id, choice, judge))

    def correct(self, query_id: str, answer: str | Span, judge: str = "") -> None:
        """Record the right answer: a text from the passage, a `Span` or `NO_ANSWER`. It is learned as a label."""
        with self._writing():
            self._commit_verdict(self.ledger.correction_event(query_id, answer, judge))

    def undo(self) -> Verdict:
        """Take back the last verdict, correction or skip that a person gave, and return it.

        Its query is pending again, and the weights become those of a session without it.
        """
        with self._writing():
            if not self.ledger.by_people:
                raise InputError("There is no verdict to undo.")
            last = self.ledger.by_people[-1]
            self._commit({"event": "undo", "of": last["n"]})
            return self.ledger.verdict_of(last | {"counted": last})

    def flush(self) -> None:
        """Step on the verdicts of an unfinished batch."""
        with self._writing():
            if self._batched < len(self.verdicts) and not self.settings.offline:
                self._commit({"event": "flush"})
        self.catch_up()

    def fine_tune(self, epochs: int = 1) -> None:
        """Train the chosen model on the whole journal: the second half of the offline mode."""
        if not isinstance(epochs, int) or epochs < 1:
            raise InputError(f"epochs must be a whole number of at least 1, not {epochs!r}.")
        with self._models, self._writing():
            self.catch_up()
            # It is logged only once it is done, so that an interrupted call can simply be made again.
            self._updates.torn = True
            self._fine_tuning(epochs)()
            self._updates.reached = self._store.next_number
            self._updates.finished = self._store.append({"event": "fine_tune", "epochs": epochs})
            self._apply(self._updates.finished)
            self._updates.torn = False

    def note(self, **content: Any) -> None:
        """Log something beside the verdicts, such as an evaluation. `notes` holds them."""
        with self._writing():
            self._commit({"event": "note", "content": content})

    def add_source(self, source: Source) -> int:
        """Let another source join, and return its arm. It starts untried, and learns from the verdicts to come."""
        if self.method.oracle or self.method.combine:
            raise InputError(f"{self.method.name} does not choose among sources, so none can join.")
        with self._models, self._writing():
            self.pool.add(source)
            *others, new = [(each["fingerprint"], each["tokenizer"]) for each in self.pool.described]
            try:
                if new not in others:
                    self._commit({"event": "source", "source": self.pool.described[-1]})
            finally:
                if len(self.pool) > self.policy.arms:
                    self.pool.remove_last()
            return [*others, new].index(new)

    def learn_from(
        self, log: Any, *, columns: Mapping[str, str] | None = None, words: Mapping[Any, Any] | None = None,
        no_answer: str | None = None, encoding: str | None = None,
    ) -> int:  # fmt: skip
        """Learn from feedback that another system collected, and return how many rows were new.

        Args:
            log: A file or a DataFrame, with a question, a passage, the answer that was shown and a verdict in each row.
            columns: Maps `question`, `context`, `answer`, `verdict`, `start`, `second`, `correction` and `judge` to
                unusual names.
            words: Maps the log's verdicts to the kit's words or to grades: `{5: "right", 4: 0.75, 1: "wrong"}`.
            no_answer: The text that stands for "no answer".
            encoding: The file's encoding, if it is guessed wrongly.

        Raises:
            TTAError: A row cannot be read. Nothing is imported.
        """
        rows = logs.read_log(log, columns, words, no_answer, encoding)
        with self._models:
            self._require_open()
            self.catch_up()
            events = crediting.new_events(rows, self)
            with self._writing():
                for event in events:
                    self._commit(event)
        return len(events)

    def answer(self, examples: Sequence[Example]) -> list[Span]:
        with self._models:
            self.catch_up()
            return super().answer(examples)

    def standings(self) -> list[review.Standing]:
        """Each model's mean reward, with a 95% interval."""
        with self._guard:
            return review.standings(self)

    def agreement(self) -> agreement.Agreement:
        """How far the judges agree, and the queries on which they do not."""
        with self._guard:
            return agreement.measure(self.ledger)

    def summary(self, labelled: Sequence[Example]) -> review.Summary:
        """Whether the adapted model beats the best source on these labelled questions."""
        with self._models:
            return review.summarise(self, labelled)

    def verify(self, examples: Iterable[Example], count: int = 8, again: bool = False) -> list[Query]:
        """Blind duels between the adapted model and the leading source as it was. `tell` takes their verdicts.

        The first call freezes the model, and later ones go on with it until `verification` has decided. A new attempt
        starts once the model has changed after that. Nothing is learned from the duels.

        Args:
            examples: Questions like those that the model will get. Only those not yet asked are drawn, at random.
            count: How many duels should wait for a verdict.
            again: Give up the attempt, and start a new one with the model as it is now.

        Returns:
            The duels that wait. There are none once the test has decided, or when no question is left.

        Raises:
            TTAError: The model has not learned anything.
        """
        _require_count(count)
        questions = askable(examples)
        with self._models:
            self._require_open()
            latest = self.verification
            if again or not latest or (latest.outcome != "undecided" and self._changed_since(latest)):
                self.flush()
                event = duels.freeze(self, self.folder)
                with self._writing():
                    self._commit(event)
            if self.verifications[-1].outcome != "undecided":
                self._duellists = None
            elif (lacking := count - len(self._waiting_duels())) > 0:
                self._draw_duels(questions, lacking)
            return self._waiting_duels()

    def export(self, folder: PathLike, summary: review.Summary | None = None) -> Path:
        """Write the adapted model as a plain Hugging Face folder, with a card that quotes `summary` if given.

        The card also reports the `verification`. If the judges preferred the source, a warning says so.
        """
        if self.method.combine == "votes":
            raise InputError("An ensemble is all of its sources, not one model to export.")
        with self._models:
            reader, card = self._to_export(summary)
            for warning in review.export_warnings(self):
                logging.getLogger("tta_lib").warning(warning)
            return reader.save(folder, card)

    def export_name(self, summary: review.Summary | None = None) -> str:
        """A folder name that changes whenever the export would."""
        with self._models:
            reader, card = self._to_export(summary)
            return f"after-{len(self.verdicts)}-verdicts-{digest(reader.fingerprint(), card)[:6]}"

    def export_pending(self, path: PathLike, judge: str = "", second_opinions: bool = False) -> Path:
        """Write the pending queries as a spreadsheet (.xlsx or .csv) with an empty verdict column.

        The sheet carries the `judge`'s name. With `second_opinions`, it also has the queries that only others judged.
        """
        with self._guard:
            queries = self.ledger.judged_by_others(judge) * second_opinions + self.pending
        return sheets.write_queries(path, queries, self._sides_seed, judge)

    def import_verdicts(self, path: PathLike, judge: str = "") -> int:
        """Tell the verdicts of a filled-in sheet, or none if a row is wrong. Returns how many were new.

        `judge` stands for the rows that name none.
        """
        with self._writing():
            rows = sheets.read_verdicts(path, self.ledger, self._sides_seed, judge)
            for row in rows:
                for event in row.events(self.ledger):
                    self._commit_verdict(event)
        return len(rows)

    def rewind(self, verdicts: int | None, to: PathLike, **settings: Any) -> Self:
        """A new session in the folder `to`, from the first `verdicts` verdicts. This one stays as it is.

        The new one takes its folder's lock when it is first written to, so you can also open `to` anew.
        """
        sources = self.pool.sources[: branch(self.folder, to, verdicts, settings)]
        machine = self.settings.model_dump(include=set(self.settings.INCIDENTAL))
        session = self.open(to, sources, self.method, **{**machine, **settings})
        session.checkpoint()
        session._store.release()
        return session

    def _to_export(self, summary: review.Summary | None) -> tuple[Reader, str]:
        self.catch_up()
        with self._guard:
            return self.pool[self.best()], review.model_card(self, summary)

    def _changed_since(self, verification: Verification) -> bool:
        self.flush()
        return duels.changed_since(self, verification)

    def _waiting_duels(self) -> list[Query]:
        with self._guard:
            return [query for query in self.pending if query.id in self.ledger.draw.adapted]

    def _draw_duels(self, questions: Sequence[Example], count: int) -> None:
        if not self._duellists or self._duellists.attempt != len(self.verifications):
            self._duellists = duels.Duellists(self, self.folder)
        with self._guard:
            unseen = self._duellists.unseen(questions)
        drawn, offers, facts = self._duellists.differing(unseen, count)
        if drawn or facts["same"]:
            with self._writing():
                self._commit(self.ledger.ask_event((), drawn, offers, DUEL) | facts)

    def _commit_verdict(self, event: Event | None) -> None:
        if event:
            self._commit(event | self._rewards(self.ledger.verdict_of(event)))

    def _merge_if_due(self) -> None:
        # A fresh mean needs some steps to catch up with its parts, so this comes before more questions and never last.
        with self._writing():
            arms, questions = self._merger.to_merge(), self.verdicts
        if arms and self.pool.readers[arms[0]].steps and not self.settings.offline:
            merging = self.pool.mergeable(arms, [verdict.query.example for verdict in questions])
            with self._writing():
                self._commit({"event": "merge", "arms": merging})
                self._selected = None

    def _select(self) -> tuple[int, ...]:
        arms = tuple(int(arm) for arm in self.policy.select())
        if not arms or len(set(arms)) < len(arms) or not all(0 <= arm < len(self.pool) for arm in arms):
            raise InputError(f"The policy selected {arms}; arms must be distinct and below {len(self.pool)}.")
        return arms


def _require_count(count: int) -> None:
    if not isinstance(count, int) or count < 0:
        raise InputError(f"count must be a whole number of at least 0, not {count!r}.")
