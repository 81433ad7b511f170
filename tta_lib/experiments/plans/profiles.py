"""The three scales at which the grid of `studies.py` runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tta_lib.data import demo
from tta_lib.data.catalogue import MRQA
from tta_lib.experiments.runs.demo_sources import RECIPE

TINY = "google/bert_uncased_L-2_H-128_A-2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Backbone:
    label: str
    source: Mapping[str, Any]
    """Settings for training a source."""
    adapt: Mapping[str, Any]
    """Settings for adapting."""
    studies: Mapping[str, tuple[str, ...]]
    """The targets of each study that it takes part in."""
    rates: Mapping[str, float] = field(default_factory=dict)
    """Each method's winner in the `tuning` study."""
    rate_grid: tuple[float, ...] = ()
    narrower: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Methods of the main study that run on fewer targets."""


@dataclass(frozen=True)
class Profile:
    name: str
    domains: tuple[str, ...]
    seeds: tuple[int, ...]
    backbones: tuple[Backbone, ...]
    """The weakest first."""
    caveat: str = ""
    noise_rates: tuple[float, ...] = (0.1, 0.3, 0.5, 0.7)


_MRQA = tuple(MRQA)
_PAPER_SOURCE = {"epochs": 3, "learning_rate": 3e-5, "batch_size": 32, "window_step": 128}
_PAPER_ADAPT = {"protocol": "authors", "stream_length": 100_000, "evaluations": 10}
PAPER = Profile(
    "paper",
    _MRQA,
    seeds=(0, 1, 2),
    backbones=(
        Backbone(
            "xlmr",
            {"backbone": "FacebookAI/xlm-roberta-base", **_PAPER_SOURCE},
            _PAPER_ADAPT,
            {"main": _MRQA, "noise": _MRQA, "source-count": _MRQA[:4]},
        ),
        Backbone(
            "spanbert",
            {"backbone": "SpanBERT/spanbert-base-cased", **_PAPER_SOURCE},
            _PAPER_ADAPT,
            {"main": _MRQA, "noise": _MRQA},
        ),
    ),
    noise_rates=(0.1, 0.3, 0.5, 0.7, 0.9),
)

_SIX = ("squad", "newsqa", "nq", "amazon", "reddit", "policyqa")
_TWO = ("reddit", "policyqa")  # a mild shift and the strongest
_SHORT = {"passage_words": 64, "precision": "fastest"}
SMALL = Profile(
    "small",
    _SIX,
    seeds=(0, 1, 2),
    backbones=(
        Backbone(
            "tiny",
            {"backbone": TINY, "train_size": 6000, "epochs": 2, "batch_size": 16, "learning_rate": 7e-4, "warmup": 0.1,
             "dev_size": 500, **_SHORT},
            # For a model this small, one large batch costs less than sixteen unpadded calls.
            {"stream_length": 1024, "dev_size": 500, "engine": "batched", **_SHORT},
            {"tuning": ("new-wiki", "policyqa"), "main": _SIX, "noise": _SIX, "source-count": _TWO,
             "challenger-noise": _SIX, "ablation": _TWO, "users": _TWO, "rivals": _TWO, "drift": ("policyqa",),
             "source-size": _TWO},
            rate_grid=(3e-5, 1e-4, 3e-4),
            rates={
                **dict.fromkeys(("bandit", "ucb", "ucb-preference", "bandit-negative", "tent", "pseudo-label"), 3e-5),
                **dict.fromkeys(("co-ucb", "thompson", "double-thompson", "challenger"), 1e-4),
                **dict.fromkeys(("co-ucb-no-collab", "gold", "random-pairs", "rucb"), 3e-4),
            },
        ),
        Backbone(
            "minilm",
            {"backbone": MINILM, "train_size": 2400, "epochs": 1, "batch_size": 8, "learning_rate": 2e-4, "warmup": 0.1,
             "dropout": False, "dev_size": 500, **_SHORT},
            {"stream_length": 640, "dev_size": 400, "evaluations": 1, **_SHORT},
            {"tuning": ("new-wiki", "policyqa"), "main": _SIX},
            rate_grid=(2e-5, 6e-5),
            rates=dict.fromkeys(("bandit", "ucb", "co-ucb", "co-ucb-no-collab", "challenger"), 2e-5),
            narrower={"co-ucb-no-collab": ("squad", "newsqa", "nq", "policyqa"), "ucb-preference": (), "gold": ()},
        ),
    ),
    caveat="Passages are cut to 64 words around the answer.",
)  # fmt: skip

_GENERATED = tuple(demo.DOMAINS)
_ONE = ("demo-letters",)
DEMO = Profile(
    "demo",
    _GENERATED,
    seeds=(0, 1),
    backbones=(
        Backbone(
            "tiny",
            RECIPE,
            {"stream_length": 384, "dev_size": 200, "learning_rate": 2e-4, "engine": "batched"},
            {"main": ("demo-letters", "demo-tickets"),
             **dict.fromkeys(("noise", "source-count", "challenger-noise", "ablation", "users", "rivals", "drift",
                              "source-size"), _ONE)},
        ),
    ),
    caveat="Generated demo data: it shows the kit working and proves nothing.",
)  # fmt: skip

PROFILES = {profile.name: profile for profile in (DEMO, SMALL, PAPER)}
