"""`events.jsonl`: the append-only record of a session.

Each line ends in a CRC-32 of its content that continues from the line before, so a changed, lost or moved line shows.
"""

import json
import logging
import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tta_lib.disk import FORMAT, check_format
from tta_lib.errors import InputError, RunError

log = logging.getLogger("tta_lib")
NAME = "events.jsonl"
Event = dict[str, Any]


class Journal:
    def __init__(self, folder: Path, fsync: bool = True) -> None:
        self.path, self.fsync = folder / NAME, fsync
        self.length = 0
        self.crc = 0
        self._size = 0
        self._unterminated = False
        self._file: int | None = None

    def read(self) -> list[Event]:
        """Every sound event. Reading changes nothing: a torn last line goes at the next append."""
        events: list[Event] = []
        with self.path.open("rb") as lines:
            for line in lines:
                event = self._verified(line)
                if event is None and line.endswith(b"\n"):
                    raise InputError(
                        f"{self.path} is damaged at line {self.length + 1}, and was left untouched. Restore it from a "
                        "copy, or copy the folder and delete that line and all after it there."
                    )
                if event is None:
                    log.warning("%s: dropped the last line, which was cut off while it was written.", self.path)
                    break
                events.append(event)
                self.length, self.crc, self._size = self.length + 1, event["crc"], self._size + len(line)
                self._unterminated = not line.endswith(b"\n")
        return events

    def _verified(self, line: bytes) -> Event | None:
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            return None
        if not isinstance(event, dict):
            return None
        if not self.length:
            check_format(event.get("format"), self.path)
        return event if event.get("crc") == zlib.crc32(line.rpartition(b',"crc":')[0], self.crc) else None

    def append(self, event: Mapping[str, Any]) -> None:
        """On return the event is in the file; on an error the file holds the same events as before."""
        numbered = {"n": self.length, **({} if self.length else {"format": FORMAT}), **event}
        body = json.dumps(numbered, separators=(",", ":")).encode()[:-1]
        crc = zlib.crc32(body, self.crc)
        line = b"\n" * self._unterminated + body + b',"crc":%d}\n' % crc
        try:
            if self._file is None:
                self._file = os.open(self.path, os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0))
                os.ftruncate(self._file, self._size)
            written = 0
            while written < len(line):
                written += os.write(self._file, line[written:])
            if self.fsync:
                os.fsync(self._file)
        except OSError as error:
            if self._file is not None:
                with suppress(OSError):
                    os.ftruncate(self._file, self._size)
            self.close()
            raise RunError(
                f"Could not write to {self.path}: {error.strerror}. This event was not recorded and all earlier ones "
                "are safe; make room and try again."
            ) from error
        self.length, self.crc, self._size, self._unterminated = self.length + 1, crc, self._size + len(line), False

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None
