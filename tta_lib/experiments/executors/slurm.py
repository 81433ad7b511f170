"""Executing the runs of a plan on Slurm, through submitit."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import submitit

from tta_lib.errors import InputError, TTAError
from tta_lib.experiments.executors.kernel import Kernel, execute
from tta_lib.experiments.executors.scheduler import Failures, Outcome, schedule
from tta_lib.experiments.plans.plan import Run
from tta_lib.experiments.runs.base import RunSettings

# submitit's own default would end a job after five minutes.
DEFAULTS = {"name": "tta", "timeout_min": 24 * 60, "cpus_per_task": 1}
_LARGEST_ARRAY = 1000  # Slurm's default MaxArraySize
_POLL_SECONDS = 2
_MOST_REQUEUES = 20
_LISTS = ("slurm_setup", "slurm_teardown", "slurm_srun_args")


class _Job(submitit.helpers.Checkpointable):
    """Being checkpointable, it is requeued at its time limit, and resumes from the run's own checkpoint."""

    def __call__(self, settings: RunSettings) -> str | None:
        try:
            with Kernel({"HF_HUB_OFFLINE": "1"}) as kernel:  # all was fetched before, and nodes may be offline
                execute(settings, kernel, sys.stderr)
        except TTAError as error:
            return str(error)
        return None


def sweep_on_slurm(runs: Sequence[Run], logs: Path, options: Mapping[str, Any], jobs: int | None = None) -> Failures:
    """Submit each run once its sources are there. `options` are submitit's, such as `slurm_partition`."""
    if not shutil.which("sbatch"):
        raise InputError("--slurm needs Slurm's sbatch on the PATH.")
    executor = submitit.AutoExecutor(logs, cluster="slurm", slurm_max_num_timeout=_MOST_REQUEUES)
    try:
        executor.update_parameters(**DEFAULTS | {key: _typed(key, value) for key, value in options.items()})
    except (NameError, ValueError, AssertionError) as error:
        raise InputError(f"Slurm option refused: {error}") from error
    with closing(_Cluster(executor, jobs or _LARGEST_ARRAY)) as cluster:
        return schedule(runs, cluster)


def _typed(key: str, value: Any) -> Any:
    """The command line gives text, and submitit wants numbers, switches, lists and mappings."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value.lower() if value.lower() in ("true", "false") else value)
    return [value] if key in _LISTS and isinstance(value, str) else value


class _Cluster:
    """Keeps up to `most` jobs in the queue, and submits more as they end."""

    def __init__(self, executor: submitit.AutoExecutor, most: int) -> None:
        self._executor, self._most = executor, most
        self._waiting: list[Run] = []
        self._submitted: dict[Run, Any] = {}

    def start(self, runs: Sequence[Run]) -> None:
        self._waiting += runs

    def wait(self) -> list[Outcome]:
        if array := self._waiting[: min(self._most - len(self._submitted), _LARGEST_ARRAY)]:
            try:
                jobs = self._executor.map_array(_Job(), [run.settings for run in array])
            except submitit.core.utils.FailedJobError as error:
                raise InputError(f"Slurm refused the jobs: {error}") from error
            self._submitted.update(zip(array, jobs, strict=True))
            del self._waiting[: len(array)]
        while not (ended := _ended(self._submitted)):
            time.sleep(_POLL_SECONDS)
        return [(run, _problem(run, self._submitted.pop(run))) for run, _ in ended]

    def close(self) -> None:
        for job in self._submitted.values():
            job.cancel(check=False)


def _ended(submitted: Mapping[Run, Any]) -> list[tuple[Run, Any]]:
    """By the queue, since submitit asks Slurm's accounting, which many clusters lack, and then waits for ever."""
    listing = subprocess.run(
        ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"], capture_output=True, text=True
    )
    queued = set(listing.stdout.split())
    return [(run, job) for run, job in submitted.items() if not listing.returncode and job.job_id not in queued]


def _problem(run: Run, job: Any) -> str | None:
    if run.settings.finished():
        return None
    if job.paths.result_pickle.exists():
        status, outcome = submitit.core.utils.pickle_load(job.paths.result_pickle)
        if status == "success":
            return outcome
    return f"Slurm job {job.job_id} ended without a result; see {job.paths.stderr}."
