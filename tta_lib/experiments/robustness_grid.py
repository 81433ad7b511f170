"""The curves of the second study in each profile. Its text gives no sizes, grids or prompts, so these are ours."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from tta_lib.experiments.plan import Plan
from tta_lib.experiments.profiles import MINILM, TINY
from tta_lib.experiments.robustness import RobustnessRun

MEDNLI = "nli/mednli.jsonl"  # needs a data-use agreement, so users put it in their data folder


@dataclass(frozen=True)
class Setting:
    """A training set and what it is scored on."""

    name: str
    sizes: tuple[int, ...]
    values: Mapping[str, Any]


@dataclass(frozen=True)
class Model:
    label: str
    variants: Mapping[str, str]
    """Its name in each intervention. The first model listed for an intervention is the baseline."""
    values: Mapping[str, Any]


def _setting(
    name: str, task: str, sizes: tuple[int, ...], train: str, dev: str, *shifted: str, **values: Any
) -> Setting:
    return Setting(name, sizes, {"task": task, "train": train, "dev": dev, "shifted": shifted, **values})


def _paper_model(label: str, backbone: str, adapter: str = "standard", **variants: str) -> Model:
    return Model(label, variants, {"backbone": backbone, "adapter": adapter, "warmup": 0.1, "fewest_steps": 300})


_SHIFTS = ("amazon", "reddit", "new-wiki")
_FULL = (32, 128, 512, 2048, 8192)
_HUB_SNLI, _HUB_MNLI = "stanfordnlp/snli:test", "nyu-mll/multi_nli:validation_matched"
_HUB_SST2, _HUB_IMDB = "stanfordnlp/sst2:validation", "stanfordnlp/imdb:test"
_BASE = "google/bert_uncased_L-12_H-768_A-12"
PAPER = (
    (
        _setting(
            "squad",
            "qa",
            (*_FULL, 32768, 80000),
            "mrqa-squad:train",
            "mrqa-squad:dev",
            "mrqa-nq:dev",
            "mrqa-triviaqa:dev",
            "bioasq",
            *_SHIFTS,
        ),
        _setting(
            "nq",
            "qa",
            (*_FULL, 32768, 80000),
            "mrqa-nq:train",
            "mrqa-nq:dev",
            "mrqa-squad:dev",
            "mrqa-triviaqa:dev",
            "bioasq",
            *_SHIFTS,
        ),
        _setting("mnli", "nli", (*_FULL, 32768, 131072), "nyu-mll/multi_nli:train", _HUB_MNLI, _HUB_SNLI),
        _setting("snli", "nli", (*_FULL, 32768, 131072), "stanfordnlp/snli:train", _HUB_SNLI, _HUB_MNLI),
        _setting(
            "sst2", "sentiment", (*_FULL, 32768), "stanfordnlp/sst2:train", _HUB_SST2, _HUB_IMDB, "amazon-dvd:dev"
        ),
        _setting(
            "imdb", "sentiment", (*_FULL, 20000), "stanfordnlp/imdb:train", _HUB_IMDB, _HUB_SST2, "amazon-dvd:dev"
        ),
    ),
    (
        _paper_model("bert-tiny", TINY, size="Tiny"),
        _paper_model("bert-small", "google/bert_uncased_L-4_H-512_A-8", size="Small"),
        _paper_model("bert-medium", "google/bert_uncased_L-8_H-512_A-8", size="Medium"),
        _paper_model("bert-base", _BASE, size="Base", prompting="standard"),
        _paper_model("bert-large", "google-bert/bert-large-uncased", size="Large"),
        _paper_model("bert-base", _BASE, "prompt", prompting="prompt"),
        _paper_model("bert-base", _BASE, "zero-shot", prompting="zero-shot"),
        *(
            _paper_model(f"roberta-{n}", f"nyu-mll/roberta-base-{n}-1", pretraining=f"{n} tokens")
            for n in ("10M", "100M", "1B")
        ),
    ),
)

_QUICK = {
    "epochs": 2,
    "batch_size": 16,
    "warmup": 0.1,
    "fewest_steps": 24,
    "dropout": False,
    "trainable": "encoder",
    "precision": "fastest",
    "engine": "batched",
    "tune_size": 128,
}
_TINY = {"backbone": TINY, "learning_rates": (2e-4, 8e-4)}
_TEXT = {"window_tokens": 96, "question_tokens": 1, "window_step": 1, "dev_size": 300, **_QUICK}
SMALL = (
    (
        _setting(
            "squad",
            "qa",
            (64, 128, 256, 512),
            "squad:train",
            "squad:dev",
            "nq:dev",
            "bioasq",
            "amazon:dev",
            "reddit:dev",
            "new-wiki:dev",
            passage_words=48,
            dev_size=200,
            **_QUICK,
        ),
        _setting("snli", "nli", (32, 128, 512, 1024), "snli:train", "snli:dev", "mnli:dev", **_TEXT),
        _setting(
            "sst2", "sentiment", (16, 64, 256, 1024), "sst2:train", "sst2:dev", "imdb:dev", "amazon-dvd:dev", **_TEXT
        ),
    ),
    (
        Model("tiny", {"size": "BERT-tiny", "prompting": "standard"}, _TINY),
        Model("minilm", {"size": "MiniLM (stand-in)"}, {"backbone": MINILM, "learning_rates": (6e-5, 2e-4)}),
        Model("tiny", {"prompting": "prompt"}, {**_TINY, "adapter": "prompt"}),
        Model("tiny", {"prompting": "zero-shot"}, {**_TINY, "adapter": "zero-shot"}),
    ),
)
CAVEATS = {"small": "Texts are cut to 86 tokens, and QA passages to 48 words around the answer."}
GRIDS = {"paper": PAPER, "small": SMALL}


def declare(plan: Plan, seeds: tuple[int, ...], data_dir: str) -> None:
    settings, models = GRIDS.get(plan.name, ((), ()))
    for seed, setting, model in product(seeds, settings, models):
        values = {**setting.values, **model.values, "data_dir": data_dir}
        adapter, variants = values.get("adapter", "standard"), dict(model.variants)
        if values["task"] == "qa":
            variants.pop("prompting", None)
        if values["task"] == "nli" and data_dir and Path(data_dir, MEDNLI).is_file():
            values["shifted"] = (*values["shifted"], Path(data_dir, MEDNLI))
        if variants:
            plan.facts["robustness"] = CAVEATS.get(plan.name, "")
            labels = {"backbone": model.label, "target": setting.name, "method": adapter, "model": values["backbone"]}
            for size in (
                (0,) if adapter == "zero-shot" else setting.sizes
            ):  # zero-shot draws nothing, so one seed will do
                drawn = {"train_size": size, "seed": seed if size else seeds[0]}
                plan.add(RobustnessRun, values | drawn, study="robustness", variants=variants, **labels)
