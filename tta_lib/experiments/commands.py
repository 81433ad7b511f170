"""What `tta reproduce`, `sweep`, `adapt` and `train` do once their arguments are parsed."""

import logging
import sys
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from tta_lib.data import catalogue, classification
from tta_lib.data.downloads import fetch
from tta_lib.disk import read_json
from tta_lib.errors import RunError
from tta_lib.experiments.collect import collect
from tta_lib.experiments.executors.kernel import Kernel, execute
from tta_lib.experiments.executors.local import sweep
from tta_lib.experiments.plans.estimate import dry_run
from tta_lib.experiments.plans.plan import Plan, Run
from tta_lib.experiments.runs.base import RunSettings
from tta_lib.experiments.runs.training import FineTuning
from tta_lib.models.reader import Reader
from tta_lib.report.build import OUTPUTS, Report, headline

_ADAPTATION, _ROBUSTNESS = ("03_compare.ipynb", "04_beyond_the_paper.ipynb"), ("06_robustness.ipynb",)
# The notebooks that draw each study, where they are not the adaptation ones.
_DRAWN_BY = {"robustness": _ROBUSTNESS, "source-size": _ROBUSTNESS, "sweep": _ADAPTATION[:1]}


def run_one(settings: RunSettings) -> dict[str, Any]:
    """Execute one run's notebook, unless the run is finished, and return its summary."""
    settings.check_inputs()
    with Kernel() as kernel:
        execute(settings, kernel, sys.stderr)
    return read_json(settings.folder / "summary.json")


def run_plan(plan: Plan, only: Sequence[str], jobs: int | None, dry: bool, slurm: Mapping[str, Any] | None) -> None:
    """Execute the selected runs, then draw and print what there is. Failures are raised at the very end."""
    runs = plan.select(only)
    for run in plan.runs.values():  # before anything is written, and also for runs that are not selected
        run.settings.require_files()
    if dry:
        print(dry_run(runs, jobs or 1))
        return
    _fetch([run for run in runs if not run.settings.finished()])
    changed = collect(plan)  # refuses another plan's folder before any work
    if slurm is None:
        failures = sweep(runs, jobs or 1)
    else:
        from tta_lib.experiments.executors.slurm import sweep_on_slurm

        failures = sweep_on_slurm(runs, plan.out / "runs" / "slurm-logs", slurm, jobs)
    if collect(plan) or changed or not (plan.out / "runs" / "drawn").exists():
        _draw(plan)
    _repeat_warnings(runs)
    print(headline(plan.out))
    if failures:
        listed = "\n".join(f"  {name}: {problem}" for name, problem in failures.items())
        raise RunError(f"{len(failures)} of {len(runs)} runs failed; the same command tries them again.\n{listed}")


def _fetch(runs: Sequence[Run]) -> None:
    """Read each file and model once before any training, here, where there is a network even if the nodes have none."""
    specs = {
        (spec, run.settings.data_dir, run.settings.columns, run.settings.encoding, run.settings.no_answer): run.settings
        for run in runs
        for spec in run.settings.data_specs()
    }
    for (spec, folder, *_), settings in specs.items():
        if not [fetch(file, folder) for file in (*catalogue.files_of(spec), *classification.files_of(spec))]:
            settings.load(spec)
    models = {
        (model, isinstance(run.settings, FineTuning))
        for run in runs
        if not run.needs
        for model in run.settings.models()
    }
    for model, to_train in sorted(models):
        Reader.load(model, new_head=to_train, device="cpu")


def _repeat_warnings(runs: Sequence[Run]) -> None:
    summaries = (read_json(run.settings.folder / "summary.json") for run in runs if run.settings.finished())
    for warning in dict.fromkeys(warning for summary in summaries for warning in summary.get("warnings", ())):
        logging.getLogger("tta_lib").warning(warning)


def _draw(plan: Plan) -> None:
    stamp: Path = plan.out / "runs" / "drawn"
    stamp.unlink(missing_ok=True)
    print("Drawing figures and tables.", file=sys.stderr)
    notebooks = {name for run in plan.runs.values() for name in _DRAWN_BY.get(run.labels["study"], _ADAPTATION)}
    for kind, name in product(("figures", "tables"), set(OUTPUTS) - set(Report(plan.out).names)):
        for stale in (plan.out / kind).glob(f"{name}.*"):
            stale.unlink()
    with Kernel() as kernel:
        for notebook in sorted(notebooks):
            kernel.execute(notebook, plan.out / "runs" / notebook, {"results": str(plan.out)})
    Report(plan.out).write_page()
    stamp.touch()
