"""A run that adapts sources to a target, with a simulated user."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from tta_lib.experiments.runs.adaptation_settings import AdaptationSettings
from tta_lib.experiments.runs.demo_sources import demo_sources
from tta_lib.experiments.runs.simulation import Simulation
from tta_lib.settings import notebook_parameters


class Adaptation(AdaptationSettings):
    """Settings that can be executed: `Adaptation.parse({...}).execute()` returns the run's summary."""

    NOTEBOOK: ClassVar[str] = "02_adapt.ipynb"

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> Self:
        values = notebook_parameters(namespace, cls.model_fields)
        if values.get("sources") is None:
            cls.parse({**values, "sources": "unset"})  # a mistake stops before any training
            values["sources"] = demo_sources()
        return cls.parse(values)._in_a_free_folder(namespace)

    def _execute(self) -> dict[str, Any]:
        return Simulation(self).run()

    def _tidy(self) -> None:
        if not self.keep_checkpoint:
            super()._tidy()
