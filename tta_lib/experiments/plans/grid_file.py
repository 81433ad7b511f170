"""A user's own grid of runs, from a YAML file."""

from itertools import product
from pathlib import Path
from typing import Any

import yaml

from tta_lib.errors import InputError, unknown
from tta_lib.experiments.plans.plan import Plan
from tta_lib.experiments.runs.adaptation import Adaptation
from tta_lib.experiments.runs.robustness import RobustnessRun
from tta_lib.names import short_name

_KEYS = ("study", "settings", "grid")
_LISTED = ("method", "seed", "stream", "dev")  # told apart by their own columns


def plan_grid(path: Path, out: Path, data_dir: str = "") -> Plan:
    """`settings` hold for every run; there is a run for each combination of the lists under `grid`."""
    try:
        spec = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Could not read the grid {path}: {error}") from error
    if not isinstance(spec, dict) or not all(isinstance(spec.get(key, {}), dict) for key in _KEYS[1:]):
        raise InputError(f"{path} must hold `settings:` and `grid:`, each with names and values under it.")
    for key in set(spec) - set(_KEYS):
        raise unknown(f"key in {path}", key, _KEYS)
    adders = {"adaptation": _add_adaptation, "robustness": _add_robustness}
    if (study := spec.get("study", "adaptation")) not in adders:
        raise unknown("study", study, adders)
    axes = spec.get("grid", {})
    for name, values in axes.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"{path}: grid.{name} must be a list of the values to try.")
    plan = Plan(path.stem, out)
    for combination in product(*axes.values()):
        varied = dict(zip(axes, combination, strict=True))
        adders[study](plan, {"data_dir": data_dir, **spec.get("settings", {}), **varied}, varied)
    return plan


def _variant(varied: dict[str, Any], listed: tuple[str, ...]) -> str:
    return ", ".join(f"{name}={_shown(value)}" for name, value in varied.items() if name not in listed)


def _shown(value: Any) -> str:
    return "+".join(map(_shown, value)) if isinstance(value, list) else short_name(str(value))


def _add_adaptation(plan: Plan, values: dict[str, Any], varied: dict[str, Any]) -> None:
    settings = Adaptation.parse(values)
    names = [short_name(source) for source in settings.sources]
    if len(set(names)) < len(names):
        names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
    plan.add(
        Adaptation,
        values,
        study="sweep",
        backbone="own sources",
        target=short_name(settings.stream).removesuffix(":train"),
        method=settings.resolved_method().name,
        sources=names,
        variant=_variant(varied, _LISTED[:3]),
    )


def _add_robustness(plan: Plan, values: dict[str, Any], varied: dict[str, Any]) -> None:
    settings = RobustnessRun.parse(values)
    model = short_name(settings.backbone)
    variant = _variant(varied, ("seed", "train_size", "train")) or model
    plan.add(
        RobustnessRun,
        values,
        study="robustness",
        backbone=model,
        model=model,
        target=short_name(settings.train).removesuffix(":train"),
        variants={"own": variant.removeprefix("backbone=")},
    )
