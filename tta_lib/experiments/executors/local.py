"""Executing the runs of a plan on this machine, several at a time."""

import os
import queue
import sys
import threading
from collections.abc import Sequence
from contextlib import closing, suppress

import psutil

from tta_lib.errors import TTAError
from tta_lib.experiments.executors.scheduler import Failures, Outcome, schedule
from tta_lib.experiments.plans.plan import Run
from tta_lib.experiments.runs.notebook import execute
from tta_lib.kernel import Kernel


def sweep(runs: Sequence[Run], jobs: int = 1) -> Failures:
    """Execute what is unfinished, `jobs` runs at a time."""
    with closing(_Workers(min(jobs, sum(not run.finished for run in runs)))) as workers:
        return schedule(runs, workers)


class _Workers:
    """A thread and a kernel for each job. They start with the first run."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._todo: queue.Queue[Run | None] = queue.Queue()
        self._done: queue.Queue[Outcome] = queue.Queue()
        self._workers: dict[Kernel, threading.Thread] = {}

    def start(self, runs: Sequence[Run]) -> None:
        while len(self._workers) < self._jobs:
            kernel = Kernel(share(len(self._workers), self._jobs))
            self._workers[kernel] = threading.Thread(target=self._work, args=(kernel,), daemon=True)
            self._workers[kernel].start()
        for run in runs:
            self._todo.put(run)

    def wait(self) -> list[Outcome]:
        while True:
            with suppress(queue.Empty):
                return [self._done.get(timeout=0.5)]  # on Windows, Ctrl-C cannot interrupt a wait without a limit

    def close(self) -> None:
        self._todo.queue.clear()
        for kernel in self._workers:
            kernel.kill()
            self._todo.put(None)
        for worker in self._workers.values():
            worker.join(timeout=15)

    def _work(self, kernel: Kernel) -> None:
        with kernel:
            while run := self._todo.get():
                try:
                    execute(run.settings, kernel, sys.stderr if self._jobs == 1 else None)
                    self._done.put((run, None))
                except Exception as error:  # whatever it is, the other runs go on
                    self._done.put((run, str(error) if isinstance(error, TTAError) else repr(error)))


def share(worker: int, jobs: int) -> dict[str, str]:
    """The environment that gives a worker its part of the cores, and its GPU."""
    import torch

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else psutil.cpu_count() or 1
    threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, cores // jobs))
    environment = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": "1"}
    if count := torch.cuda.device_count():
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        cards = visible.split(",") if visible else [str(card) for card in range(count)]
        environment["CUDA_VISIBLE_DEVICES"] = cards[worker % len(cards)]
        environment["TTA_JOBS_ON_CARD"] = str(len(range(worker % len(cards), jobs, len(cards))))
    return environment
