"""Keeping a session's state, its journal and its weights in step, across threads and interruptions."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Self

from tta_lib.errors import RunError, TTAError
from tta_lib.online.duels import Duellists
from tta_lib.online.startup import Opened
from tta_lib.online.state import SessionState
from tta_lib.online.store.session_store import Store, position
from tta_lib.online.updates import Updates
from tta_lib.revisions import Event, revised

log = logging.getLogger("tta_lib")


class JournalledState(SessionState):
    """Every change is first written to the journal, then applied. The weights follow, at once or in the background."""

    def __init__(self, opened: Opened) -> None:
        super().__init__(opened.settings, opened.method, opened.pool)
        self.folder = opened.folder
        self._sides_seed = opened.settings.seed if opened.sides_seed is None else opened.sides_seed
        self._store = Store(opened.journal, opened.lock, opened.settings.checkpoint_seconds)
        # `_guard` is held briefly, for the ledger and the journal. Who needs both takes `_models` first.
        self._guard, self._models = threading.RLock(), threading.RLock()
        self._background: set[Any] = set()
        self._duellists: Duellists | None = None

    @property
    def closed(self) -> bool:
        """Whether it takes no more verdicts, as it was closed or is read-only."""
        return not self._store.writable

    def catch_up(self) -> None:
        """Do the learning that lags behind. Whatever answers with or exports the model calls this first."""
        with self._models:
            while self._learn_some():
                pass

    def checkpoint(self) -> None:
        """Save the weights now, so that a resume need not compute them again."""
        with self._models:
            self._require_open()
            while self._updates.running and self._learn_some():
                pass
            with self._guard:
                updates = self._updates
                sound = not (updates.stale or updates.torn)
                at = position(updates.finished, self._changes) if sound and updates.finished else None
            self._store.checkpoint(self.pool.readers, at)

    def close(self, checkpoint: bool = True) -> None:
        """Let another writer open the folder. A `with` block does this too."""
        with self._models, self._guard, closing(self._store):
            if checkpoint and not self.closed:
                self.checkpoint()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self.closed:
            raise RunError(f"This session is closed or read-only. Open {self.folder} again to go on.")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """For a block that commits events. Their updates follow it, unless a background thread will do them."""
        with self._guard:
            self._require_open()
            yield
        if not self._background:
            self.catch_up()

    def _commit(self, event: Event) -> Any:
        written = None
        try:
            written = self._store.append(event)
            if (since := self.ledger.revised_by(written)) is None:
                return self._apply(written)
            self._updates.stale |= since <= self._updates.reached
            return self._replay(self._store.events())
        except BaseException as error:
            if written or not isinstance(error, TTAError):
                self._recover()
            raise

    def _recover(self) -> None:
        """After an interruption, memory may be halfway through an event. The journal is whole."""
        try:
            before, events = self._changes, self._store.events(check=False)
            after = revised(events)[1]
            changed = [n for n in {*before, *after} if before.get(n, 0) != after.get(n, 0)]
            self._updates.stale |= any(n <= self._updates.reached for n in changed)
            self._replay(events)
        except BaseException:
            self._store.close()

    def _learn_some(self, before: float = float("inf")) -> bool:
        """Do one piece of an update whose event's number is below `before`. Returns whether there was one."""
        with self._models:
            with self._guard:
                updates = self._updates
                spoilt, updates.torn = updates.stale or updates.torn, True
                if not spoilt and not updates.running and updates.waiting and updates.waiting[0].event["n"] < before:
                    updates.running = updates.waiting.popleft()
                    updates.reached = updates.running.event["n"]
            if spoilt:
                self._restore(self._store.events)
                return True
            if update := updates.running:
                self._run(update.work.popleft())
                if not update.work:
                    updates.running, updates.finished, updates.learned = None, update.event, update.verdicts
            updates.torn = False
            if not updates.running and self._store.checkpoint_due:
                self._timed_checkpoint()
            return update is not None

    def _run(self, work: Callable[[], object]) -> None:
        try:
            work()
        except RunError as error:  # it would fail again at every try
            self.close(checkpoint=False)
            raise RunError(f"{error} `tta rewind` copies the verdicts into a session with other settings.") from error

    def _timed_checkpoint(self) -> None:
        try:
            self.checkpoint()
        except RunError as error:  # the call that set it off has succeeded, and must not be repeated
            log.warning("%s", error)

    def _restore(self, read: Callable[[], Sequence[Event]]) -> None:
        """Take the weights back to the sources' or to a checkpoint's, and plan every update from there."""
        self.pool.reset()
        with self._guard:
            events = read()
            found = self._store.checkpoint_within(events, revised(events)[1])
            finished = events[found.position["n"]] if found else None
            self._updates = Updates(finished=finished, reached=finished["n"] if finished else -1, torn=True)
            self._replay(events)
        if found:
            for event in events[: found.position["n"] + 1]:
                if event["event"] == "merge" and len(event["arms"]) > 1:
                    self.pool.merge(event["arms"])  # a checkpoint leaves out the frozen weights
            found.restore(self.pool.readers)
        self._updates.torn = False
