"""A run that adapts sources to a target, with a simulated user."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from tta_lib.experiments.runs import RunSettings
from tta_lib.online.method import Method
from tta_lib.online.methods import METHODS, find_method
from tta_lib.online.settings import SessionSettings
from tta_lib.settings import notebook_parameters

GOLD = "gold"  # the ceiling: not a method, as it needs the labels


class Adaptation(RunSettings, SessionSettings):
    INCIDENTAL: ClassVar[frozenset[str]] = RunSettings.INCIDENTAL | SessionSettings.INCIDENTAL | {"keep_checkpoint"}
    NOTEBOOK: ClassVar[str] = "02_adapt.ipynb"
    INPUTS: ClassVar[tuple[str, ...]] = ("sources", "stream", "then", "dev", "method")

    method: str
    """A built-in method, `gold` for the labelled ceiling, or your own as `file.py:NAME`."""
    sources: tuple[str, ...] = Field(min_length=1)
    """Extractive-QA checkpoints: hub names or folders."""
    stream: str
    """The questions that the simulated user judges, with their answers: a named set or a file."""
    dev: str
    """Labelled questions for the F1 curve. No method sees them; oracle methods start from their best source."""
    stream_length: int = Field(default=0, ge=0)
    """Instances in the shuffled stream; 0 for all."""
    dev_size: int = Field(default=0, ge=0)
    """Dev questions to score, the same for every seed; 0 for all."""
    evaluations: int = Field(default=4, ge=1)
    """Evenly spaced points of the F1 curve."""
    then: str = ""
    """A second domain, for a stream that drifts."""
    drift: Literal["switch", "mix"] = "switch"
    """Change to `then` halfway, or interleave the two."""
    unit: Literal["question", "window"] = "question"
    """What an instance of the stream is."""
    user: Literal["index", "text", "exact"] = "index"
    """The user prefers more overlap in position, a higher F1 of the text, or only an exactly right answer."""
    gold: Literal["best", "first"] = "best"
    """The user compares with the best-matching listed span, or with the first."""
    noise_rate: float = Field(default=0.0, ge=0, le=1)
    """Chance that a verdict is replaced by one of the others."""
    keep_checkpoint: bool = False
    """Keep the weights after the run. Without them, an export computes the updates again from the journal."""
    fsync: bool = False
    """Force each event to disk."""

    @classmethod
    def presets(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        name = given.get("method")
        return {**super().presets(given), **(_method(name).defaults if isinstance(name, str) else {})}

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> Self:
        values = notebook_parameters(namespace, cls.model_fields)
        if values.get("sources") is None:
            from tta_lib.experiments.studies import demo_sources

            cls.parse({**values, "sources": "unset"})  # a mistake stops before any training
            values["sources"] = demo_sources()
        return cls.parse(values)

    def resolved_method(self) -> Method:
        return _method(self.method)

    def _execute(self) -> dict[str, Any]:
        from tta_lib.experiments.simulation import Simulation

        return Simulation(self).run()

    def _tidy(self) -> None:
        if not self.keep_checkpoint:
            super()._tidy()


def _method(name: str) -> Method:
    return METHODS["best-source"] if name == GOLD else find_method(name)
