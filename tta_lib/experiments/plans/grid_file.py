"""A user's own grid of runs, from a YAML file."""

import logging
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, Literal

from tta_lib.errors import InputError, unknown
from tta_lib.experiments.plans.plan import Plan, Run, with_own_parameters
from tta_lib.experiments.plans.yaml_file import Section, YamlFile
from tta_lib.experiments.runs.adaptation import Adaptation
from tta_lib.experiments.runs.robustness import RobustnessRun
from tta_lib.names import distinct_names, short_name
from tta_lib.report.reading.run_folders import run_labels
from tta_lib.settings import METHOD_PREFIX

log = logging.getLogger("tta_lib")
Values = Sequence[Mapping[str, Any]]


class _Grid(Section):
    settings: dict[str, Any] = {}
    grid: dict[str, list[Any]] = {}
    study: Literal["adaptation", "robustness"] = "adaptation"
    baseline: str = ""


def plan_grid(path: Path, out: Path, data_dir: str = "") -> Plan:
    """`settings` hold for every run; there is a run for each combination of the lists under `grid`."""
    file = YamlFile(path)
    spec = file.section(_Grid, file.content)
    axes = []
    for name, values in spec.grid.items():
        with file.at("grid", name):
            if not values:
                raise InputError("This must be a list of the values to try.")
            # An entry that is itself a mapping of settings ties them together.
            axes.append([each if isinstance(each, dict) and name != "columns" else {name: each} for each in values])
            for key in _keys(axes[-1]) & {key for axis in axes[:-1] for key in _keys(axis)}:
                raise InputError(f"{key!r} is already varied by another list.")
    varied = list(dict.fromkeys(key for axis in axes for entry in axis for key in entry))
    runs = [
        {"data_dir": data_dir, **spec.settings, **{key: value for entry in entries for key, value in entry.items()}}
        for entries in product(*axes)
    ]
    plan = Plan(path.stem, out, file=path)
    try:
        added = (_add_adaptations if spec.study == "adaptation" else _add_robustness)(plan, runs, varied)
    except InputError as error:
        with file.at("grid" if any(key in str(error).partition(". ")[0] for key in varied) else "settings"):
            raise
    if any(run.labels != labels for run, labels in added):
        log.warning(
            "%s: some values give the same run, and only the first is shown. A run does not count its device, "
            "precision or engine, and it counts a file by its content and a model by its weights.", path,
        )  # fmt: skip
    if spec.baseline:
        methods = {
            key: run.labels.get("method")
            for run, _ in added
            for key in (run.labels.get("method"), getattr(run.settings, "method", ""))
        }
        with file.at("baseline"):
            if spec.baseline not in methods:
                raise unknown("method of this grid", spec.baseline, filter(None, methods))
        plan.facts["baseline"] = methods[spec.baseline]
    return plan


def _keys(axis: Values) -> set[str]:
    return {key for entry in axis for key in entry}


def _add_adaptations(plan: Plan, runs: Values, varied: list[str]) -> list[tuple[Run, dict[str, Any]]]:
    if not all(isinstance(run.get("method"), str) for run in runs):
        raise InputError("The setting 'method' is required: one name under `settings`, or a list under `grid`.")
    runs = with_own_parameters(runs)
    parsed = [Adaptation.parse(run) for run in runs]
    methods = plan.name_methods(settings.method for settings in parsed)
    varied = list(dict.fromkeys([*varied, *(key for run in runs for key in run if key.startswith(METHOD_PREFIX))]))
    added = []
    for run, settings, labels in zip(
        runs, parsed, run_labels([each.described() for each in parsed], varied), strict=True
    ):
        named = {
            "target": short_name(settings.stream).removesuffix(":train"),
            "method": settings.resolved_method().name,
        }
        labels["method"] = methods[settings.method]
        added.append((plan.add(Adaptation, dict(run), named=named, **labels), labels))
    return added


def _add_robustness(plan: Plan, runs: Values, varied: list[str]) -> list[tuple[Run, dict[str, Any]]]:
    parsed = [RobustnessRun.parse(run) for run in runs]
    models, sets = (distinct_names(getattr(each, key) for each in parsed) for key in ("backbone", "train"))
    files = distinct_names(spec for each in parsed for spec in (each.dev, *each.shifted)) | models
    added = []
    for run, settings in zip(runs, parsed, strict=True):
        shown = {key: run[key] if isinstance(run.get(key), list) else [run.get(key)] for key in varied}
        variant = ", ".join(
            f"{key}={'+'.join(files.get(str(value), str(value)) for value in values)}"
            for key, values in shown.items()
            if key not in ("seed", "train_size", "train")
        )
        model = models[settings.backbone]
        labels: dict[str, Any] = {"study": "robustness", "backbone": model, "model": model}
        labels |= {"target": sets[settings.train].removesuffix(":train")}
        labels |= {"variants": {"own": (variant or model).removeprefix("backbone=")}}
        named = {"backbone": short_name(settings.backbone), "target": short_name(settings.train).removesuffix(":train")}
        added.append((plan.add(RobustnessRun, dict(run), named=named, **labels), labels))
    return added
