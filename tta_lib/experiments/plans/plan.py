"""A plan is a list of runs, each with the labels by which it is selected and reported."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tta_lib.errors import InputError, unknown
from tta_lib.experiments.runs.base import RunSettings

SELECTORS = ("study", "backbone", "target", "method")
# The studies behind each output, so that `--only fig06` works.
OUTPUTS = {
    **dict.fromkeys(("fig04", "fig07", "fig08", "fig10", "table1", "table2"), ("main",)),
    **dict.fromkeys(("fig03", "fig05", "fig06", "fig11"), ("main", "noise")),
    "fig09": ("main", "source-count"),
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

    def add(self, kind: type[RunSettings], values: dict[str, Any], needs: Iterable[Run] = (), **labels: Any) -> Run:
        """Add a run unless it is there. Its name is its main labels and a hash of its scientific settings."""
        stem = "-".join(str(labels[key]) for key in SELECTORS if labels.get(key))
        run = Run(kind.parse(values).placed(self.out / "runs", stem), labels, tuple(needs))
        return self.runs.setdefault(run.name, run)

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
