"""What `tta reproduce`, `sweep`, `adapt` and `train` do once their arguments are parsed."""

import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tta_lib import disk
from tta_lib.data import catalogue, classification
from tta_lib.data.downloads import fetch
from tta_lib.data.load import is_local
from tta_lib.errors import InputError, RunError
from tta_lib.experiments.collect import collect, last_change, require_own_folder
from tta_lib.experiments.executors.local import sweep
from tta_lib.experiments.executors.scheduler import Failures
from tta_lib.experiments.plans.plan import OUTPUTS, Plan, Run, with_sources
from tta_lib.experiments.runs.base import RunSettings
from tta_lib.experiments.runs.inputs import is_planned_source
from tta_lib.experiments.runs.notebook import execute
from tta_lib.experiments.runs.record import NOTEBOOK, require_free, summary_of
from tta_lib.experiments.runs.training import FineTuning
from tta_lib.kernel import Kernel
from tta_lib.models.loading import require_folder
from tta_lib.models.reader import Reader
from tta_lib.report import batch, cells
from tta_lib.report.build import Report, headline

Options = Mapping[str, Any] | None


def run_one(settings: RunSettings) -> dict[str, Any]:
    """Execute one run's notebook, unless the run is finished, and return its summary."""
    if not summary_of(settings):
        for spec in settings.data_specs():  # a wrong file is named before a kernel starts
            settings.load(spec)
    with Kernel() as kernel:
        return execute(settings, kernel, sys.stderr)


def checked_runs(plan: Plan, only: Sequence[str], skip_stored: bool) -> list[Run]:
    """The selected runs, unless an input is missing or the plan would write over anything. Nothing is written yet."""
    runs = plan.select(only, skip_stored)
    # A file counts in a run's name by its content, so even an unselected run whose file is gone would look new.
    for spec in {spec for run in plan.runs.values() for spec in run.settings.data_specs()}:
        path = catalogue.file_and_part(spec)[0]
        if is_local(str(path)) and not path.exists():
            raise InputError(f"{path}: no such file or directory.")
    for model in {model for run in plan.runs.values() for model in run.settings.models()}:
        if not is_planned_source(model):
            require_folder(model)
    require_own_folder(plan)
    _require_room_for_the_report(plan.out)
    for run in runs:
        if not run.finished:
            require_free(run.settings, NOTEBOOK)
    return runs


def _require_room_for_the_report(out: Path) -> None:
    drawn = [f"{kind}/{path.name}" for kind in ("figures", "tables") for path in out.glob(f"{kind}/*")]
    copies = [path.name for path in cells.read_notebooks(None)]
    disk.require_own(out, "report.html", *copies, *(name for name in drawn if Path(name).stem in OUTPUTS))
    for name in copies:
        batch.require_unedited(out / name)


def run_plan(
    make_plan: Callable[[], Plan], only: Sequence[str], skip_stored: bool, jobs: int | None, slurm: Options
) -> None:
    """Execute the selected runs, then draw and print what there is. Failures are raised at the very end."""
    plan = make_plan()
    runs = checked_runs(plan, only, skip_stored)
    _fetch([run for run in runs if not run.finished])
    failures: Failures = {}
    tuning = with_sources([run for run in runs if run in plan.deciding])
    if tuning:
        failures = _execute(tuning, plan.out, jobs, slurm)
        plan = make_plan()
        runs = checked_runs(plan, only, skip_stored)
    collect(plan)
    failures |= {run.name: "Not started: its tuning has a failed run." for run in runs if run.waits_for}
    rest = [run for run in runs if not failures.keys() & {each.name for each in (run, *run.needs)}]
    failures |= _execute(rest, plan.out, jobs, slurm)
    collect(plan)

    page = plan.out / "report.html"
    if not page.exists() or page.stat().st_mtime < last_change(plan.out):
        print("Drawing figures and tables.", file=sys.stderr)
        Report(plan.out).write_all()
    for warning in dict.fromkeys(each for run in runs for each in summary_of(run.settings).get("warnings", ())):
        logging.getLogger("tta_lib").warning(warning)
    print(headline(plan.out))
    if failures:
        listed = "\n".join(f"  {name}: {problem}" for name, problem in failures.items())
        raise RunError(f"{len(failures)} of {len(runs)} runs failed; the same command tries them again.\n{listed}")


def _execute(runs: Sequence[Run], out: Path, jobs: int | None, slurm: Options) -> Failures:
    if slurm is None:
        return sweep(runs, jobs or 1)
    from tta_lib.experiments.executors.slurm import sweep_on_slurm

    return sweep_on_slurm(runs, out / "runs" / "slurm-logs", slurm, jobs)


def _fetch(runs: Sequence[Run]) -> None:
    """Read each file and model once before any training, here, where there is a network even if the nodes have none."""
    specs = {
        (spec, run.settings.data_dir, run.settings.columns, run.settings.encoding, run.settings.no_answer): run.settings
        for run in runs
        for spec in run.settings.data_specs()
    }
    for (spec, folder, *_), settings in specs.items():
        files = (*catalogue.files_of(spec), *classification.files_of(spec))
        for file in files:
            fetch(file, folder)
        if not files:
            settings.load(spec)
    own = [run.settings for run in runs if not run.needs]
    for model, to_train in sorted({(model, isinstance(each, FineTuning)) for each in own for model in each.models()}):
        Reader.load(model, new_head=to_train, device="cpu")
