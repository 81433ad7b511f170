"""A run of the second study: fine-tune on a subsample, then score in and out of distribution.

Liu, Kumar, Liang and Jia, "Are Sample-Efficient NLP Models More Robust?", ACL 2023.
"""

import math
from statistics import fmean
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from tta_lib.data import classification, splits
from tta_lib.data.metrics import labelled, score_answer
from tta_lib.errors import InputError
from tta_lib.experiments.runs.base import column_mapping
from tta_lib.experiments.runs.measures import in_one_cell
from tta_lib.experiments.runs.training import FineTuning
from tta_lib.models.settings import ModelSettings
from tta_lib.names import distinct_names


class RobustnessRun(FineTuning):
    NOTEBOOK: ClassVar[str] = "05_robustness_run.ipynb"
    INPUTS: ClassVar[tuple[str, ...]] = ("backbone", "train", "dev", "shifted")

    task: Literal["qa", "nli", "sentiment"]
    """Scored by F1 for QA, and by accuracy otherwise."""
    adapter: Literal["standard", "prompt", "zero-shot"] = "standard"
    """A new head, fine-tuning through a prompt, or the prompt alone."""
    dev: str
    """The in-distribution evaluation set."""
    shifted: tuple[str, ...] = Field(min_length=1)
    """The out-of-distribution evaluation sets."""
    learning_rates: tuple[float, ...] = Field(default=(1e-5, 3e-5, 5e-5), min_length=1)
    """Each is tried, in place of `learning_rate`. The model that is best on a held-out part of `train` is scored."""
    tune_size: int = Field(default=1000, ge=1)
    """Held-out examples to choose the rate on."""
    fewest_steps: int = Field(default=0, ge=0)
    """Small samples get more epochs, up to this many steps."""

    @model_validator(mode="after")
    def _prompts_fit_the_task(self) -> Self:
        if self.task == "qa" and self.adapter != "standard":
            raise InputError("A masked language model cannot be prompted for extractive QA: use adapter=standard.")
        return self

    def load(self, spec: str) -> list[Any]:
        if self.task == "qa":
            return labelled(super().load(spec))
        return classification.load_texts(spec, self.task, self.data_dir, column_mapping(self.columns), self.encoding)

    def _sample(self, items: list[Any], size: int, seed: int, purpose: str) -> list[Any]:
        return self.draw(items, size, seed, purpose) if self.task == "qa" else splits.sample(items, size, seed, purpose)

    def _learner(self, rate: float) -> Any:
        from tta_lib.models.classifier import Classifier, PromptClassifier
        from tta_lib.models.reader import Reader

        values = self.part(ModelSettings) | {"learning_rate": rate}
        if self.task == "qa":
            return Reader.load(self.backbone, new_head=True, **values)
        kind = Classifier if self.adapter == "standard" else PromptClassifier
        return kind.load(self.backbone, self.task, ModelSettings.parse(values))

    def _scores(self, learner: Any, items: list[Any]) -> list[float]:
        if self.task == "qa":
            return [100 * score_answer(e, span.text)[1] for e, span in zip(items, learner.answer(items), strict=True)]
        return [100.0 * (label == text.label) for label, text in zip(learner.predict(items), items, strict=True)]

    def _parts(self) -> tuple[list[Any], list[Any]]:
        pool = self.load(self.train)
        keys = [item.context if self.task == "qa" else item.text for item in pool]
        parts = splits.split_groups(pool, keys, {"tune": min(0.15, self.tune_size / len(pool)), "train": 1})
        if self.train_size > len(parts["train"]) or not parts["train"]:
            raise InputError(f"{self.train} has {len(parts['train']):,} examples to train on, not {self.train_size:,}.")
        return self._sample(parts["train"], self.train_size, self.seed, "train"), self._sample(
            parts["tune"], self.tune_size, 0, "tune"
        )

    def _tuned(self, train: list[Any], tune: list[Any]) -> tuple[Any, dict[str, float]]:
        from tta_lib.models.training import gold_lessons

        best, scores = None, dict[str, float]()
        for rate in self.learning_rates:
            learner = self._learner(rate)
            items = gold_lessons(learner, train) if self.task == "qa" else train
            epochs = max(self.epochs, math.ceil(self.fewest_steps / math.ceil(len(items) / self.batch_size)))
            self.fit(learner, items, epochs, self.folder / "rates" / f"{rate:g}")
            scores[f"{rate:g}"] = fmean(self._scores(learner, tune)) if len(self.learning_rates) > 1 else 0.0
            if max(scores, key=lambda key: scores[key]) == f"{rate:g}":
                best = learner
        return best, scores

    def _execute(self) -> dict[str, Any]:
        sets = {spec: self._sample(self.load(spec), self.dev_size, 0, "dev") for spec in (self.dev, *self.shifted)}
        train, tune = ([], []) if self.adapter == "zero-shot" else self._parts()
        names = distinct_names(sets)
        with self.claimed():
            learner, tuning = self._tuned(train, tune) if train else (self._learner(0), {})
            scored = {spec: self._scores(learner, items) for spec, items in sets.items()}
        scores = [
            {
                "eval_set": names[spec].removesuffix(":dev").removesuffix(".jsonl"),
                "in_distribution": spec == self.dev,
                "score": fmean(each),
                "eval_size": len(each),
                "each": in_one_cell(each),
            }
            for spec, each in scored.items()
        ]
        return {
            "examples": len(train),
            "learning_rate": learner.learning_rate,
            "tuning": tuning,
            "scores": scores,
        }
