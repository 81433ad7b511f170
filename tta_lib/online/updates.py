"""The changes to the weights that the journal calls for. They may lag behind their events, but keep their order."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from tta_lib.revisions import Event


@dataclass
class Update:
    event: Event
    verdicts: int
    """How many the models have learned from once it is done."""
    work: deque[Callable[[], object]]
    """In pieces, between which questions can be answered."""


@dataclass
class Updates:
    waiting: deque[Update] = field(default_factory=deque)
    running: Update | None = None
    finished: Event | None = None
    """The event of the last update that is done."""
    reached: int = -1
    """The weights owe nothing to any event after this one."""
    learned: int = 0
    stale: bool = False
    """The weights hold a revised verdict, and must be computed again from the sources or a checkpoint."""
    torn: bool = False
    """Set while weights change, and so left set by an interruption."""
