"""The order in which runs start, wherever they execute."""

import sys
from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import Protocol

from tta_lib.experiments.plans.plan import Run

Failures = dict[str, str]
Outcome = tuple[Run, str | None]
"""A run that has ended, and its problem if it failed."""


class Executor(Protocol):
    def start(self, runs: Sequence[Run]) -> None:
        """Take runs that may execute in any order."""

    def wait(self) -> list[Outcome]:
        """Block until at least one has ended."""


def schedule(runs: Sequence[Run], executor: Executor) -> Failures:
    """Execute what is unfinished, each run as soon as its sources are there. A failure stops only what needs it."""
    place = {run: number for number, run in enumerate(runs) if not run.finished}
    print(f"{len(runs)} runs: {len(runs) - len(place)} finished, {len(place)} to do.", file=sys.stderr)
    graph = TopologicalSorter({run: [need for need in run.needs if need in place] for run in place})
    graph.prepare()
    failures: Failures = {}
    done = 0
    while graph.is_active():
        ready = sorted(graph.get_ready(), key=place.__getitem__)
        blocked = {run: need.name for run in ready for need in run.needs if need.name in failures}
        if startable := [run for run in ready if run not in blocked]:
            executor.start(startable)
        ended: list[Outcome] = [(run, f"Not started: its source {name} failed.") for run, name in blocked.items()]
        for run, problem in ended or executor.wait():
            graph.done(run)
            done += 1
            if problem:
                failures[run.name] = problem
            print(f"[{done}/{len(place)}] {'FAILED' if problem else 'done'} {run.name}", file=sys.stderr, flush=True)
    return failures
