"""The order in which runs start."""

from types import SimpleNamespace

from tta_lib.experiments.executors.scheduler import schedule
from tta_lib.experiments.plans.plan import Run


def run(name, *needs, finished=False):
    return Run(SimpleNamespace(folder=SimpleNamespace(name=name), finished=lambda: finished), {}, needs)


class OneAtATime:
    def __init__(self):
        self.queue, self.log = [], []

    def start(self, runs):
        self.queue += runs
        self.log.append(" ".join(each.name for each in runs))

    def wait(self):
        ended = self.queue.pop(0)
        return [(ended, "broke" if ended.name == "bad" else None)]


def test_a_run_starts_once_its_own_sources_end_and_a_failure_stops_only_what_needs_it():
    old, first, bad, last = run("old", finished=True), run("first"), run("bad"), run("last")
    runs = [old, first, bad, last, run("a", old, first), run("b", first, bad), run("c", last)]
    executor = OneAtATime()
    assert schedule(runs, executor) == {"bad": "broke", "b": "Not started: its source bad failed."}
    assert executor.log == ["first bad last", "a", "c"]
