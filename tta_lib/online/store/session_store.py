"""The lock, the journal and the checkpoint of an open session, behind one class."""

import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any

from filelock import BaseFileLock

from tta_lib.disk import FORMAT, read_json, write_json
from tta_lib.errors import RunError
from tta_lib.models import checkpoint
from tta_lib.models.learner import Learner
from tta_lib.online.store import run_folder
from tta_lib.online.store.journal import Journal
from tta_lib.revisions import Event
from tta_lib.seeding import digest

log = logging.getLogger("tta_lib")


class Store:
    def __init__(self, journal: Journal, lock: BaseFileLock | None, checkpoint_seconds: float) -> None:
        self.folder, self._journal, self._lock = journal.path.parent, journal, lock
        self.writable = lock is not None
        self._checkpoint_seconds, self._saved_at = checkpoint_seconds, time.monotonic()
        self._saved: dict[str, Any] | None = None
        self._current_format = False

    @property
    def next_number(self) -> int:
        return self._journal.length

    def append(self, event: Event) -> Event:
        """Put an event on disk, and return it as a resume will read it."""
        self._lock = self._lock or run_folder.lock(self.folder)
        if not self._current_format and (path := self.folder / "config.json").exists():
            # An older release would misread the new events, so it must see the new format first.
            if (config := read_json(path))["format"] < FORMAT:
                write_json(path, config | {"format": FORMAT})
            self._current_format = True
        self._journal.append(event)
        return {**event, "n": self._journal.length - 1, "crc": self._journal.crc}

    def events(self, check: bool = True) -> list[Event]:
        """Read again. Without `check`, a line that an interrupted append left behind is taken up."""
        if check:
            self._journal.require_intact()
        return self._journal.read()

    def checkpoint_within(self, events: Sequence[Event], changes: Mapping[int, Any]) -> checkpoint.Checkpoint | None:
        """The stored checkpoint, if it was taken at one of these events and nothing before it was revised since."""

        def usable(at: dict[str, Any]) -> bool:
            if at["n"] >= self._journal.length and self.writable:
                log.warning(
                    "%s has %d events, but the checkpoint was taken after %d: verdicts are missing. If you have a "
                    "newer copy of the journal, close the session and restore it.",
                    self._journal.path, self._journal.length, at["n"] + 1,
                )  # fmt: skip
            return at["n"] < len(events) and position(events[at["n"]], changes) == at

        found = checkpoint.read(self.folder, usable)
        self._saved = found.position if found else None
        return found

    @property
    def checkpoint_due(self) -> bool:
        return self.writable and time.monotonic() - self._saved_at >= self._checkpoint_seconds

    def checkpoint(self, learners: Sequence[Learner], at: dict[str, Any] | None) -> None:
        """Save the weights, which are those of the position `at`, unless they are saved."""
        if at is None or at == self._saved or not self._lock or not self._journal.path.exists():
            return
        try:
            checkpoint.save(self.folder, learners, at)
        except RunError as error:
            raise RunError(f"{error} Every verdict is safe in the journal.") from error
        finally:
            self._saved_at = time.monotonic()
        self._saved = at

    def release(self) -> None:
        """Let others write, until the next append takes the lock again."""
        self._journal.close()
        if self._lock:
            self._lock.release()
        self._lock = None

    def close(self) -> None:
        self.writable = False
        self.release()


def position(event: Event, changes: Mapping[int, Any]) -> dict[str, Any]:
    """Names the weights after an event: by the journal up to it, and by what later events have revised there."""
    earlier = sorted(item for item in changes.items() if item[0] <= event["n"])
    return {"n": event["n"], "crc": event["crc"]} | ({"revised": digest(earlier)[:16]} if earlier else {})
