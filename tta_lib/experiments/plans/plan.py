"""A plan is a list of runs, each with the labels by which it is selected and reported."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from tta_lib.errors import InputError, unknown
from tta_lib.experiments.runs.adaptation_settings import method_named
from tta_lib.experiments.runs.base import RunSettings
from tta_lib.names import distinct_names
from tta_lib.online.methods.table import METHODS
from tta_lib.report import outputs
from tta_lib.settings import METHOD_PREFIX

SELECTORS = ("study", "backbone", "target", "method")
_ON_THEIR_OWN = ("robustness", "tuning", "drift", "live")
_FURTHER = {"claims": ("noise", "source-count"), "challenger_goals": ("challenger-noise",)}
# The studies behind each figure and table, so that `--only fig06` works.
OUTPUTS = {
    key: (output.study,)
    if output.study in _ON_THEIR_OWN
    else ("main", "sweep", *output.study.split(), *_FURTHER.get(name, ()))
    for name, output in outputs.OUTPUTS.items()
    for key in (name, *re.findall(r"^(?:fig|table)\d+", name))
}


@dataclass(frozen=True, eq=False)
class Run:
    settings: RunSettings
    labels: dict[str, Any]
    needs: tuple["Run", ...] = ()

    @property
    def name(self) -> str:
        return self.settings.folder.name


@dataclass
class Plan:
    name: str
    out: Path
    caveat: str = ""
    """Said in every caption."""
    runs: dict[str, Run] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    """What reports need to know that is in no run."""
    file: Path | None = None
    """The user's file that declares it."""

    def add(
        self,
        kind: type[RunSettings],
        values: dict[str, Any],
        needs: Iterable[Run] = (),
        named: Mapping[str, str] | None = None,
        **labels: Any,
    ) -> Run:
        """Add a run unless it is there. Its name is its main labels and a hash of its scientific settings.

        `named` stands in its name for labels that depend on the plan's other runs.
        """
        stem = "-".join(str((named or {}).get(key, labels[key])) for key in SELECTORS if labels.get(key))
        run = Run(kind.parse(values).placed(self.out / "runs", stem), labels, tuple(needs))
        return self.runs.setdefault(run.name, run)

    def name_methods(self, references: Iterable[str]) -> dict[str, str]:
        """What results call each method. One whose name another has, or a built-in one, gets its file too."""
        rows = {reference: method_named(reference) for reference in references}
        names, files = {}, distinct_names(rows)
        for reference, row in rows.items():
            shared = sum(other.name == row.name for other in rows.values()) > 1 or row.name in METHODS
            names[reference] = f"{row.name} ({files[reference]})" if shared and reference != row.name else row.name
            if row.title:
                self.facts.setdefault("labels", {})[names[reference]] = names[reference].replace(row.name, row.title, 1)
        return names

    def select(self, only: Sequence[str] = ()) -> list[Run]:
        """Runs that match one of the given names of each kind, after the sources that they need."""
        valid = {key: {str(run.labels[key]) for run in self.runs.values() if key in run.labels} for key in SELECTORS}
        wanted: dict[str, set[str]] = {}
        for name in only:
            kind = next((key for key in SELECTORS if name in valid[key]), None)
            if kind is None and name not in OUTPUTS:
                raise unknown("name for --only", name, set(OUTPUTS).union(*valid.values()))
            wanted.setdefault(kind or "study", set()).update([name] if kind else OUTPUTS[name])
        chosen = [
            run for run in self.runs.values() if all(run.labels.get(key) in names for key, names in wanted.items())
        ]
        if not chosen:
            raise InputError(f"No run of {self.name} matches all of {', '.join(only)}.")
        return list(dict.fromkeys([need for run in chosen for need in run.needs] + chosen))


def with_own_parameters(runs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each run with only the `method.NAME` settings that its method has, once for each value where there is a list."""
    declared = {
        run["method"]: {METHOD_PREFIX + name for name in method_named(run["method"]).parameters} for run in runs
    }
    for key in {key for run in runs for key in run if key.startswith(METHOD_PREFIX)} - set().union(*declared.values()):
        raise unknown("parameter of these methods", key, set().union(*declared.values()) or ["none"])
    return [each for run in runs for each in own_parameters(run)]


def own_parameters(run: Mapping[str, Any]) -> list[dict[str, Any]]:
    defaults = {METHOD_PREFIX + name: value for name, value in method_named(run["method"]).parameters.items()}
    swept = {
        key: value if isinstance(value, list) and not isinstance(defaults[key], list | tuple) else [value]
        for key, value in run.items()
        if key in defaults
    }
    shared = {key: value for key, value in run.items() if not key.startswith(METHOD_PREFIX)}
    return [shared | dict(zip(swept, values, strict=True)) for values in product(*swept.values())]
