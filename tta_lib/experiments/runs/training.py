"""A run that fine-tunes a source model on one domain."""

import shutil
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field

from tta_lib.data.example import fingerprint
from tta_lib.data.metrics import labelled, score
from tta_lib.experiments.runs.base import RunSettings, progress_bar
from tta_lib.models.settings import ModelSettings
from tta_lib.names import short_name


class FineTuning(RunSettings):
    backbone: str
    """The encoder to start from: a hub name or a folder."""
    train: str
    """Labelled data: a named set such as `squad:train`, or a file."""
    train_size: int = Field(default=0, ge=0)
    """Examples to train on; 0 for all. With one seed, smaller samples lie inside larger ones."""
    dev_size: int = Field(default=0, ge=0)
    """Examples to score in each evaluation set; 0 for all."""
    epochs: int = Field(default=3, ge=1)
    """Passes over the training examples."""
    batch_size: int = Field(default=32, ge=1)
    """Windows in a step."""
    warmup: float = Field(default=0.0, ge=0, lt=1)
    """Share of the steps over which the rate rises, before it falls to zero."""
    learning_rate: float = Field(default=3e-5, gt=0)
    """AdamW's peak rate."""
    trainable: Literal["encoder", "all", "layer-norm"] = "all"
    """What learns. `encoder` is everything but the embeddings."""
    dropout: bool = True
    """Dropout while learning."""

    def fit(self, learner: Any, items: list[Any], epochs: int, checkpoints: Path) -> list[float]:
        from tta_lib.models.training import fine_tune

        with progress_bar(f"training on {self.train}", "step") as progress:
            return fine_tune(
                learner, items, epochs=epochs, batch_size=self.batch_size, warmup=self.warmup,
                folder=checkpoints, progress=progress,
            )  # fmt: skip


class SourceTraining(FineTuning):
    NOTEBOOK: ClassVar[str] = "01_train_source.ipynb"
    INPUTS: ClassVar[tuple[str, ...]] = ("backbone", "train", "dev")

    dev: str = ""
    """Labelled questions to score the result on, if any."""

    def _execute(self) -> dict[str, Any]:
        from tta_lib.models.reader import Reader
        from tta_lib.models.training import gold_lessons

        train = self.draw(labelled(self.load(self.train), "training"), self.train_size, self.seed, "train")
        dev = self.draw(labelled(self.load(self.dev)), self.dev_size, 0, "dev") if self.dev else []
        reader = Reader.load(self.backbone, new_head=True, **self.part(ModelSettings))
        reader.warn_of_misfit(dev or train, short_name(self.dev or self.train))
        with self.claimed(train_fingerprint=fingerprint(train)):
            losses = self.fit(reader, gold_lessons(reader, train), self.epochs, self.folder)
            shutil.rmtree(self.folder / "model", ignore_errors=True)  # this run's own, from a kill before its summary
            reader.save(self.folder / "model")
        scores = score(dev, {e.id: span.text for e, span in zip(dev, reader.answer(dev), strict=True)}) if dev else {}
        return {"examples": len(train), "losses": [round(loss, 4) for loss in losses], **scores}
