"""The one update loop: `ask`, then `tell`."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from tta_lib.data.example import Example, Span
from tta_lib.disk import PathLike
from tta_lib.errors import InputError, RunError
from tta_lib.online import review, startup
from tta_lib.online.feedback import sheets
from tta_lib.online.methods.definition import Method
from tta_lib.online.pool import Source
from tta_lib.online.queries import Choice, Query, Verdict, askable
from tta_lib.online.state import SessionState
from tta_lib.online.store.branching import branch
from tta_lib.online.store.journal import Event
from tta_lib.online.store.session_store import Store


class Session(SessionState):
    """Picks and adapts a model from verdicts. Every change is first written to the journal, then applied."""

    def __init__(self, opened: startup.Opened) -> None:
        super().__init__(opened.settings, opened.method, opened.pool)
        self.folder = opened.folder
        self._store = Store(opened.journal, opened.lock, opened.settings.checkpoint_seconds)
        self._guard = threading.RLock()
        self._selected: tuple[int, ...] | None = None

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
            session._replay(events, session._store.checkpoint_within(events))
        return session

    def ask(self, examples: Iterable[Example]) -> list[Query]:
        """Choose arms once, and return a query for each example. Gold answers are stripped."""
        questions = askable(examples)
        with self._writing():
            if not questions:
                return []
            if any(example.window is not None for example in questions):
                self.pool.require_one_tokenizer("A stream of windows (the authors' protocol)")
            self._merge_if_due()
            # An ask that fails leaves its selection to the next, so the policy is called once for each logged ask.
            arms = self._selected = self._selected or self._select()
            learning = self.method.learns and not self.settings.offline
            rankings = [self.pool[arm].propose(questions, self.method.depth, keep=learning) for arm in arms]
            offers = [self.method.show(spans) for spans in zip(*rankings, strict=True)]
            queries = self._commit(self.ledger.ask_event(arms, questions, offers))
            self._selected = None
            return queries

    def tell(self, query_id: str, choice: int | Choice) -> None:
        """Record a verdict, which is on disk when this returns. A repeat does nothing.

        Args:
            query_id: The `id` of a query that `ask` returned.
            choice: An index into the query's candidates, `NEITHER` or `SKIP`.

        Raises:
            TTAError: The id or the index is unknown, or the query has another verdict. Nothing is written.
        """
        with self._writing():
            if event := self.ledger.verdict_event(query_id, choice):
                self._commit(event | self._rewards(Verdict(self.ledger.find(query_id), event["choice"])))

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

    def answer(self, examples: Sequence[Example]) -> list[Span]:
        with self._guard:
            return super().answer(examples)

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
        return sheets.write_queries(path, self.pending, self.settings.seed)

    def import_verdicts(self, path: PathLike) -> int:
        """Tell the verdicts of a filled-in sheet, or none if a row is wrong. Returns how many were new."""
        choices = sheets.read_verdicts(path, self.ledger, self.settings.seed)
        for query_id, choice in choices.items():
            self.tell(query_id, choice)
        return len(choices)

    def rewind(self, verdicts: int | None, to: PathLike, **settings: Any) -> Self:
        """A new session in the folder `to`, from the first `verdicts` verdicts. This one stays as it is."""
        branch(self.folder, to, verdicts, settings)
        machine = self.settings.model_dump(include=set(self.settings.INCIDENTAL))
        return self.open(to, self.pool.sources, self.method, **{**machine, **settings})

    def checkpoint(self) -> None:
        """Save the weights now, so that a resume need not compute them again."""
        with self._writing():
            self._store.checkpoint(self.pool.readers, self._weights_changed_by)

    def close(self, checkpoint: bool = True) -> None:
        """Let another writer open the folder. A `with` block does this too."""
        with self._guard, closing(self._store):
            if checkpoint and self._store.writable:
                self.checkpoint()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._guard:
            if not self._store.writable:
                raise RunError(f"This session is closed or read-only. Open {self.folder} again to go on.")
            yield

    def _merge_if_due(self) -> None:
        # A fresh mean needs some steps to catch up with its parts, so this comes before more questions and never last.
        arms = self._merger.to_merge()
        if arms and self.pool.readers[arms[0]].steps and not self.settings.offline:
            questions = [verdict.query.example for verdict in self.verdicts]
            self._commit({"event": "merge", "arms": self.pool.mergeable(arms, questions)})
            self._selected = None

    def _select(self) -> tuple[int, ...]:
        arms = tuple(int(arm) for arm in self.policy.select())
        if not arms or len(set(arms)) < len(arms) or not all(0 <= arm < len(self.pool) for arm in arms):
            raise InputError(f"The policy selected {arms}; arms must be distinct and below {len(self.pool)}.")
        return arms

    def _commit(self, event: Event) -> Any:
        written = None
        try:
            written = self._store.append(event)
            result = self._apply(written)
        except BaseException as error:
            if written or not isinstance(error, RunError):  # memory may be halfway through a step
                self.close(checkpoint=False)
            raise
        if self._store.checkpoint_due:
            self.checkpoint()
        return result
