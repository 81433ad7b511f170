"""A grid: a study file with one study, which names its own sources and data."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from tta_lib.errors import InputError, unknown
from tta_lib.experiments.plans.design import Grid, Values, own_parameters, require_parameters
from tta_lib.experiments.plans.plan import Plan, Run
from tta_lib.experiments.plans.yaml_file import YamlFile
from tta_lib.experiments.robustness.curves import add_own_curves
from tta_lib.experiments.runs.adaptation import Adaptation
from tta_lib.names import short_name
from tta_lib.report.reading.run_folders import run_labels
from tta_lib.settings import METHOD_PREFIX


class _GridFile(Grid):
    study: Literal["adaptation", "robustness"] = "adaptation"
    baseline: str = ""


def plan_grid(path: Path, out: Path, data_dir: str = "") -> Plan:
    file, plan = YamlFile(path), Plan(path.stem, out, file=path)
    study = file.section(_GridFile)
    with file.at("grid"):
        points = study.points()
    varied = list(dict.fromkeys(key for point in points for key in point))
    runs = [{"data_dir": data_dir, **study.settings, **point} for point in points]
    try:
        added = list({"adaptation": _add_adaptations, "robustness": add_own_curves}[study.study](plan, runs, varied))
    except InputError as error:
        with file.at("grid" if any(key in str(error).partition(". ")[0] for key in varied) else "settings"):
            raise
    if any(run.labels != labels for run, labels in added):
        logging.getLogger("tta_lib").warning(
            f"{path}: some values give the same run, and only the first is shown. A run does not count its device, "
            "precision or engine, and it counts a file by its content and a model by its weights."
        )
    if study.baseline:
        adapting = [run for run, _ in added if isinstance(run.settings, Adaptation)]
        names = {run.settings.model_dump()["method"]: run.labels["method"] for run in adapting}
        names |= {name: name for name in names.values()}
        with file.at("baseline"):
            if study.baseline not in names:
                raise unknown("method of this grid", study.baseline, names)
        plan.facts["baseline"] = names[study.baseline]
    return plan


def _add_adaptations(plan: Plan, runs: list[Values], varied: list[str]) -> Iterator[tuple[Run, Values]]:
    if not all(isinstance(run.get("method"), str) for run in runs):
        raise InputError("The setting 'method' is required: one name under `settings`, or a list under `grid`.")
    require_parameters({key for run in runs for key in run}, {run["method"] for run in runs})
    runs = [each for run in runs for each in own_parameters(run)]
    parsed = [Adaptation.parse(run) for run in runs]
    methods = plan.name_methods(settings.method for settings in parsed)
    varied = list(dict.fromkeys([*varied, *(key for run in runs for key in run if key.startswith(METHOD_PREFIX))]))
    all_labels = run_labels([settings.described() for settings in parsed], varied)
    for run, settings, labels in zip(runs, parsed, all_labels, strict=True):
        labels["method"] = methods[settings.method]
        target, method = short_name(settings.stream).removesuffix(":train"), settings.resolved_method().name
        yield plan.add(Adaptation, run, labels, {"target": target, "method": method}), labels
