"""The curves of the second study in each profile. The sizes and the rate grids are our own choice."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from tta_lib.experiments.plans.plan import Plan
from tta_lib.experiments.plans.profiles import MINILM, TINY
from tta_lib.experiments.runs.robustness import RobustnessRun

MEDNLI = "nli/mednli.jsonl"  # it cannot be downloaded freely, so users put it in their data folder


@dataclass(frozen=True)
class Setting:
    """A training set, its sizes, and what it is scored on."""

    name: str
    sizes: tuple[int, ...]
    values: Mapping[str, Any]


@dataclass(frozen=True)
class Model:
    label: str
    variants: Mapping[str, str]
    """Its name in each intervention. The first model listed for an intervention is the baseline."""
    values: Mapping[str, Any]
    sizes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """Its own sizes in some settings: curves are only compared where their scores overlap."""


@dataclass(frozen=True)
class Grid:
    settings: tuple[Setting, ...]
    models: tuple[Model, ...]
    seeds: tuple[int, ...]
    caveat: str = ""


def _setting(name: str, task: str, sizes: tuple[int, ...], sets: str, **values: Any) -> Setting:
    """`sets` names the training set, the in-distribution set, and then the shifted ones."""
    train, dev, *shifted = sets.split()
    return Setting(name, sizes, {"task": task, "train": train, "dev": dev, "shifted": shifted, **values})


def _paper_model(label: str, backbone: str, adapter: str = "standard", **variants: str) -> Model:
    return Model(label, variants, {"backbone": backbone, "adapter": adapter, "warmup": 0.1, "fewest_steps": 300})


_SIZES = (32, 128, 512, 2048, 8192, 20_000)
_OTHER_QA = "mrqa-triviaqa:dev bioasq amazon reddit new-wiki"
_SNLI, _MNLI = "stanfordnlp/snli:test", "nyu-mll/multi_nli:validation_matched"
_SST2, _IMDB = "stanfordnlp/sst2:validation", "stanfordnlp/imdb:test"
_BASE = "google/bert_uncased_L-12_H-768_A-12"
PAPER = Grid(
    settings=(
        _setting("squad", "qa", (*_SIZES, 80_000), f"mrqa-squad:train mrqa-squad:dev mrqa-nq:dev {_OTHER_QA}"),
        _setting("nq", "qa", (*_SIZES, 80_000), f"mrqa-nq:train mrqa-nq:dev mrqa-squad:dev {_OTHER_QA}"),
        _setting("mnli", "nli", (*_SIZES, 80_000), f"nyu-mll/multi_nli:train {_MNLI} {_SNLI}"),
        _setting("snli", "nli", (*_SIZES, 80_000), f"stanfordnlp/snli:train {_SNLI} {_MNLI}"),
        _setting("sst2", "sentiment", _SIZES, f"stanfordnlp/sst2:train {_SST2} {_IMDB} amazon-dvd:dev"),
        _setting("imdb", "sentiment", _SIZES, f"stanfordnlp/imdb:train {_IMDB} {_SST2} amazon-dvd:dev"),
    ),
    models=(
        _paper_model("bert-tiny", TINY, size="Tiny"),
        _paper_model("bert-small", "google/bert_uncased_L-4_H-512_A-8", size="Small"),
        _paper_model("bert-medium", "google/bert_uncased_L-8_H-512_A-8", size="Medium"),
        _paper_model("bert-base", _BASE, size="Base", prompting="standard"),
        _paper_model("bert-large", "google-bert/bert-large-uncased", size="Large"),
        _paper_model("bert-base", _BASE, "prompt", prompting="prompt"),
        _paper_model("bert-base", _BASE, "zero-shot", prompting="zero-shot"),
        _paper_model("roberta-10M", "nyu-mll/roberta-base-10M-1", pretraining="10M tokens"),
        _paper_model("roberta-100M", "nyu-mll/roberta-base-100M-1", pretraining="100M tokens"),
        _paper_model("roberta-1B", "nyu-mll/roberta-base-1B-1", pretraining="1B tokens"),
    ),
    seeds=(0, 1, 2),
)

_QUICK = {
    **{"epochs": 2, "batch_size": 16, "warmup": 0.1, "fewest_steps": 20, "tune_size": 128},
    **{"dropout": False, "trainable": "encoder", "precision": "fastest", "engine": "batched"},
}
_TEXT = {"window_tokens": 96, "question_tokens": 1, "window_step": 1, "dev_size": 300, **_QUICK}
_QA_SETS = "squad:train squad:dev nq:dev bioasq amazon:dev reddit:dev new-wiki:dev"
_TINY = {"backbone": TINY, "learning_rates": (2e-4, 8e-4)}
SMALL = Grid(
    settings=(
        _setting("squad", "qa", (64, 256, 1024, 3072), _QA_SETS, passage_words=48, dev_size=160, **_QUICK),
        _setting("snli", "nli", (32, 256, 1024, 4096), "snli:train snli:dev mnli:dev", **_TEXT),
        _setting("sst2", "sentiment", (16, 128, 512, 4096), "sst2:train sst2:dev imdb:dev amazon-dvd:dev", **_TEXT),
    ),
    models=(
        Model("tiny", {"size": "BERT-tiny", "prompting": "standard"}, _TINY),
        Model(
            "minilm",
            {"size": "MiniLM (stand-in)"},
            {"backbone": MINILM, "learning_rates": (6e-5, 2e-4)},
            sizes={"squad": (32, 64, 160, 384), "snli": (32, 128, 256, 768), "sst2": (16, 64, 160, 512)},
        ),
        Model("tiny", {"prompting": "prompt"}, {**_TINY, "adapter": "prompt"}),
        Model("tiny", {"prompting": "zero-shot"}, {**_TINY, "adapter": "zero-shot"}),
    ),
    seeds=(0, 1),
    caveat="Texts are cut to 86 tokens, and QA passages to 48 words around the answer.",
)
_BERT_BASE = {
    "backbone": "google-bert/bert-base-uncased",
    "learning_rates": (3e-5,),
    "batch_size": 8,
    "fewest_steps": 32,
}
_FEW_SHOT = {**_TEXT, "window_tokens": 64, "dev_size": 200, "epochs": 1}
LONG = Grid(
    settings=(
        _setting("snli", "nli", (64, 192, 512, 1024), "snli:train snli:dev mnli:dev", **_FEW_SHOT),
        _setting("sst2", "sentiment", (16, 48, 128, 512), "sst2:train sst2:dev imdb:dev amazon-dvd:dev", **_FEW_SHOT),
    ),
    models=tuple(
        Model("bert-base", {"prompting": adapter}, {**_BERT_BASE, "adapter": adapter})
        for adapter in ("standard", "prompt", "zero-shot")
    ),
    seeds=(0, 1, 2),
    caveat="Texts are cut to 54 tokens. Both kinds of fine-tuning have one rate, which was not tuned.",
)
GRIDS = {"paper": PAPER, "small": SMALL, "long": LONG}


def declare(plan: Plan, data_dir: str, curves: str | None = None) -> None:
    if not (grid := GRIDS.get(plan.name if curves is None else curves)):
        return
    runs = set()
    for seed, setting, model in product(grid.seeds, grid.settings, grid.models):
        values = {**setting.values, **model.values, "data_dir": data_dir}
        adapter, variants = values.get("adapter", "standard"), dict(model.variants)
        if values["task"] == "qa":
            variants.pop("prompting", None)
        if values["task"] == "nli" and data_dir and Path(data_dir, MEDNLI).is_file():
            values["shifted"] = (*values["shifted"], Path(data_dir, MEDNLI))
        if not variants or (adapter == "zero-shot" and seed != grid.seeds[0]):  # zero-shot draws nothing
            continue
        labels = {"backbone": model.label, "target": setting.name, "method": adapter, "model": values["backbone"]}
        for size in (0,) if adapter == "zero-shot" else model.sizes.get(setting.name, setting.sizes):
            drawn = {"train_size": size, "seed": seed}
            runs.add(plan.add(RobustnessRun, values | drawn, study="robustness", variants=variants, **labels))
    plan.facts["robustness"] = {"caveat": grid.caveat, "runs": len(runs)}
