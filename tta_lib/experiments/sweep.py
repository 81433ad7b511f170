"""Executing the runs of a plan on this machine, several at a time."""

import os
import queue
import sys
import threading
from collections.abc import Sequence
from typing import IO

import psutil

from tta_lib.errors import RunError, TTAError
from tta_lib.experiments.kernel import Kernel
from tta_lib.experiments.plan import Run
from tta_lib.experiments.runs import RunSettings

Failures = dict[str, str]


def execute(settings: RunSettings, kernel: Kernel, progress: IO[str] | None = None) -> None:
    """One run, through its notebook."""
    if settings.finished():
        return
    # Papermill writes its copy before the run can look at the folder, so it must not land on another run's.
    scratch = settings.folder / f".notebook-{os.getpid()}.ipynb"
    copy = settings.folder / "notebook.ipynb"
    try:
        kernel.execute(settings.NOTEBOOK, scratch, settings.model_dump(mode="json"), progress)
    except RunError as error:
        raise RunError(str(error).replace(str(scratch), str(copy))) from error
    finally:
        if scratch.exists():
            scratch.replace(copy)
    if not settings.finished():
        raise RunError("The notebook ended without a summary.json.")


def unfinished(runs: Sequence[Run]) -> list[Run]:
    left = [run for run in runs if not run.settings.finished()]
    print(f"{len(runs)} runs: {len(runs) - len(left)} finished, {len(left)} to do.", file=sys.stderr)
    return left


def report_progress(done: int, total: int, run: Run, problem: str | None) -> None:
    print(f"[{done}/{total}] {'FAILED' if problem else 'done'} {run.name}", file=sys.stderr, flush=True)


def sweep(runs: Sequence[Run], jobs: int = 1) -> Failures:
    """Execute what is unfinished, each run after those it needs. A failure stops only what depends on it."""
    waiting = unfinished(runs)
    if not waiting:
        return {}
    jobs = min(jobs, len(waiting))
    kernels = [Kernel(share(worker, jobs)) for worker in range(jobs)]
    todo: queue.Queue[Run | None] = queue.Queue()
    done: queue.Queue[tuple[Run, str | None]] = queue.Queue()
    progress = sys.stderr if jobs == 1 else None
    workers = [threading.Thread(target=_work, args=(kernel, todo, done, progress), daemon=True) for kernel in kernels]
    failures: Failures = {}
    open_runs, running, total = set(waiting), 0, len(waiting)
    try:
        for worker in workers:
            worker.start()
        while open_runs:
            for run in [run for run in waiting if open_runs.isdisjoint(run.needs)][: jobs - running]:
                waiting.remove(run)
                running += 1
                if broken := [need.name for need in run.needs if need.name in failures]:
                    done.put((run, f"Not started: its source {broken[0]} failed."))
                else:
                    todo.put(run)
            run, problem = done.get()
            running -= 1
            open_runs.remove(run)
            if problem:
                failures[run.name] = problem
            report_progress(total - len(open_runs), total, run, problem)
    finally:
        for kernel in kernels:
            kernel.kill()
            todo.put(None)
        for worker in workers:
            worker.join(timeout=15)
    return failures


def _work(
    kernel: Kernel,
    todo: "queue.Queue[Run | None]",
    done: "queue.Queue[tuple[Run, str | None]]",
    progress: IO[str] | None,
) -> None:
    with kernel:
        while run := todo.get():
            try:
                execute(run.settings, kernel, progress)
                done.put((run, None))
            except Exception as error:  # whatever it is, the other runs go on
                done.put((run, str(error) if isinstance(error, TTAError) else repr(error)))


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
    return environment
