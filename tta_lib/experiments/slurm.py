"""Executing the runs of a plan on Slurm, through submitit."""

import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import submitit

from tta_lib.errors import InputError, TTAError
from tta_lib.experiments.kernel import Kernel
from tta_lib.experiments.plan import Run
from tta_lib.experiments.runs import RunSettings
from tta_lib.experiments.sweep import Failures, execute, report_progress, unfinished

# submitit's own default would end a job after five minutes.
DEFAULTS = {"name": "tta", "timeout_min": 24 * 60, "cpus_per_task": 1}
_LARGEST_ARRAY = 1000  # Slurm's default MaxArraySize
_POLL_SECONDS = 2


class _Job(submitit.helpers.Checkpointable):
    """Being checkpointable, it is requeued at its time limit, and resumes from the run's own checkpoint."""

    def __call__(self, settings: RunSettings) -> str | None:
        try:
            with Kernel() as kernel:
                execute(settings, kernel, sys.stderr)
        except TTAError as error:
            return str(error)
        return None


def sweep_on_slurm(runs: Sequence[Run], logs: Path, options: Mapping[str, Any], jobs: int | None = None) -> Failures:
    """Submit the sources, wait, then submit what needs them. `options` are submitit's, such as `slurm_partition`."""
    if not shutil.which("sbatch"):
        raise InputError("--slurm needs Slurm's sbatch on the PATH.")
    executor = submitit.AutoExecutor(logs, cluster="slurm")
    try:
        executor.update_parameters(**{**DEFAULTS, **({"slurm_array_parallelism": jobs} if jobs else {}), **options})
    except (NameError, ValueError, AssertionError) as error:
        raise InputError(f"Slurm option refused: {error}") from error
    waiting, failures = unfinished(runs), dict[str, str]()
    total, submitted = len(waiting), dict[Run, Any]()
    try:
        while waiting:
            ready = [run for run in waiting if not set(run.needs) & set(waiting)][:_LARGEST_ARRAY]
            for run in ready:
                if broken := [need.name for need in run.needs if need.name in failures]:
                    failures[run.name] = f"Not started: its source {broken[0]} failed."
                    waiting.remove(run)
            ready = [run for run in ready if run.name not in failures]
            try:
                submitted = dict(zip(ready, executor.map_array(_Job(), [run.settings for run in ready]), strict=True))
            except submitit.core.utils.FailedJobError as error:
                raise InputError(f"Slurm refused the jobs: {error}") from error
            while submitted:
                time.sleep(_POLL_SECONDS)
                for run, job in _ended(submitted):
                    del submitted[run]
                    waiting.remove(run)
                    if problem := _problem(run, job):
                        failures[run.name] = problem
                    report_progress(total - len(waiting), total, run, problem)
    finally:
        for job in submitted.values():
            job.cancel(check=False)
    return failures


def _ended(submitted: Mapping[Run, Any]) -> list[tuple[Run, Any]]:
    """By the queue, since submitit asks Slurm's accounting, which many clusters lack, and then waits for ever."""
    listing = subprocess.run(["squeue", "--me", "--array", "--noheader", "--format=%i"], capture_output=True, text=True)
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
