"""Keeps released import paths working. The modules here hold released calls that the kit itself does not make."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# A released module, and the modules that now hold its names.
MOVED = {
    "data.account": "data.reading.account",
    "data.answers": "data.reading.answers",
    "data.columns": "data.reading.columns",
    "data.files": "data.reading.records",
    "data.tables": "data.reading.tables",
    "data.texts": "data.classification",
    "experiments.adaptation": "experiments.runs.adaptation experiments.runs.adaptation_settings",
    "experiments.estimate": "experiments.plans.estimate",
    "experiments.frozen": "experiments.runs.source_answers",
    "experiments.grids": "experiments.plans.grid_file",
    "experiments.kernel": "experiments.executors.kernel",
    "experiments.measures": "experiments.runs.measures",
    "experiments.memory": "experiments.runs.memory",
    "experiments.plan": "experiments.plans.plan",
    "experiments.profiles": "experiments.plans.profiles",
    "experiments.robustness": "experiments.runs.robustness",
    "experiments.robustness_grid": "experiments.plans.robustness_curves",
    "experiments.runs": "experiments.runs.base experiments.runs.inputs",
    "experiments.simulation": "experiments.runs.simulation",
    "experiments.slurm": "experiments.executors.slurm",
    "experiments.studies": "experiments.plans.studies experiments.runs.demo_sources",
    "experiments.sweep": "experiments.executors.local experiments.executors.scheduler",
    "experiments.training": "experiments.runs.training",
    "models.batched": "models.engines.batched",
    "models.dense": "models.engines.linear",
    "models.rowwise": "models.engines.rowwise",
    "online.challenger": "online.methods.challenger",
    "online.folder": "online.store.run_folder",
    "online.journal": "online.store.journal",
    "online.ledger": "online.store.ledger",
    "online.lessons": "online.methods.lessons",
    "online.merging": "online.pool _released.online",
    "online.method": "online.methods.definition",
    "online.methods": "online.methods.table",
    "online.opening": "online.startup online.store.branching",
    "online.panel": "_released.panel",
    "online.policies": "online.methods.policies",
    "online.rivals": "online.methods.rivals",
    "online.sheets": "online.feedback.sheets _released.online",
    "online.users": "online.feedback.simulated",
    "report.claims": "report.tables.claims",
    "report.compare": "report.stats.findings",
    "report.drawing": "_released.drawing",
    "report.efficiency": "report.stats.efficiency",
    "report.extra_figures": "report.figures.extra",
    "report.one_run": "report.figures.one_run",
    "report.paper_figures": "report.figures.paper",
    "report.results": "report.reading.csv_files",
    "report.robustness_report": "report.stats.robustness report.figures.robustness report.tables.robustness",
    "report.style": "_released.drawing",
    "report.table": "report.tables.table",
    "report.tables": "report.tables.scores",
    "storage": "disk",
}


def _homes(module: str) -> list[str]:
    return [f"tta_lib.{home}" for home in MOVED.get(module.partition("tta_lib.")[2], "").split()]


def moved_names(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a module whose released names live elsewhere. A home loads on first use."""

    def find(name: str) -> Any:
        homes = map(import_module, _homes(module))
        if name == "__all__":  # for `import *`
            return [each for home in homes for each in vars(home) if not each.startswith("_")]
        if not name.startswith("__") and not _is_submodule(module, name):
            for home in homes:
                if name in vars(home):
                    return vars(home)[name]
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find


def _is_submodule(module: str, name: str) -> bool:
    """`from package import submodule` asks for the attribute first, which must not load the homes."""
    return hasattr(sys.modules[module], "__path__") and find_spec(f"{module}.{name}") is not None


class OldPaths(MetaPathFinder, Loader):
    """Asked last, so it only sees paths that no file has."""

    def find_spec(self, fullname: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if _homes(fullname) else None

    def exec_module(self, module: ModuleType) -> None:
        first, *others = _homes(module.__name__)
        if others:
            vars(module)["__getattr__"] = moved_names(module.__name__)
        else:  # the very same module, so that setting one of its constants still has an effect
            sys.modules[module.__name__] = import_module(first)
