"""Functions that `Session` and `Pool` have as methods."""

from collections.abc import Sequence
from pathlib import Path

from tta_lib.data.example import Example
from tta_lib.disk import PathLike
from tta_lib.online.pool import Pool
from tta_lib.online.session import Session


def mergeable(pool: Pool, arms: Sequence[int], questions: Sequence[Example]) -> list[int]:
    return pool.mergeable(arms, questions)


def write_sheet(session: Session, path: PathLike) -> Path:
    return session.export_pending(path)


def read_sheet(session: Session, path: PathLike) -> int:
    return session.import_verdicts(path)
