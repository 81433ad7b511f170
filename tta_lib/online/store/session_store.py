"""The lock, the journal and the checkpoint of an open session, behind one class."""

import time
from collections.abc import Sequence
from typing import Any

from filelock import BaseFileLock

from tta_lib.errors import RunError
from tta_lib.models import checkpoint
from tta_lib.models.learner import Learner
from tta_lib.online.store.journal import Event, Journal


class Store:
    def __init__(self, journal: Journal, lock: BaseFileLock | None, checkpoint_seconds: float) -> None:
        self.folder, self._journal, self._lock = journal.path.parent, journal, lock
        self._checkpoint_seconds, self._saved_at = checkpoint_seconds, time.monotonic()
        self._saved: dict[str, Any] | None = None

    @property
    def writable(self) -> bool:
        return self._lock is not None

    def append(self, event: Event) -> Event:
        """Put an event on disk, and return it as a resume will read it."""
        self._journal.append(event)
        return {**event, "n": self._journal.length - 1, "crc": self._journal.crc}

    def checkpoint_within(self, events: Sequence[Event]) -> checkpoint.Checkpoint | None:
        """The stored checkpoint, if it was taken at one of these events."""
        found = checkpoint.read(self.folder, lambda at: at["n"] < len(events) and _position(events[at["n"]]) == at)
        self._saved = found.position if found else None
        return found

    @property
    def checkpoint_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._checkpoint_seconds

    def checkpoint(self, learners: Sequence[Learner], changed_by: Event | None) -> None:
        """Save the weights, unless they were saved after `changed_by`, the last event to change them."""
        if changed_by is None or _position(changed_by) == self._saved:
            return
        try:
            checkpoint.save(self.folder, learners, _position(changed_by))
        except RunError as error:
            raise RunError(f"{error} Every verdict is safe in the journal.") from error
        finally:
            self._saved_at = time.monotonic()
        self._saved = _position(changed_by)

    def close(self) -> None:
        self._journal.close()
        if self._lock:
            self._lock.release()
        self._lock = None


def _position(event: Event) -> dict[str, int]:
    return {"n": event["n"], "crc": event["crc"]}
