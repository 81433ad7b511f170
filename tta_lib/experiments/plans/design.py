"""What a study file declares: domains, backbones and methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

MAIN = ("best-source", "bandit", "ucb", "ucb-preference", "co-ucb", "co-ucb-no-collab", "challenger", "gold")
STUDIES = (
    "main", "noise", "source-count", "challenger-noise", "ablation", "users", "rivals", "drift", "source-size",
    "judges", "tuning",
)  # fmt: skip


@dataclass(frozen=True)
class Domain:
    train: str
    dev: str
    tune: str = ""
    """Labelled questions that are in neither. Without them, tuning holds out a part of `train`."""
    reading: Mapping[str, Any] = field(default_factory=dict)
    """The settings that its files need."""
    like: str = ""
    """A domain whose source counts as its own, and so is left out when it is the target."""


@dataclass(frozen=True)
class Case:
    settings: Mapping[str, Any] = field(default_factory=dict)
    """They replace the backbone's."""
    methods: tuple[str, ...] = ()
    """Only these take part, if any are named."""
    targets: tuple[str, ...] = ()
    """And only on these."""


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
    ready: Mapping[str, str] = field(default_factory=dict)
    """Checkpoints by name, to use instead of training sources."""
    cases: Mapping[str, Sequence[Case]] = field(default_factory=dict)
    """Each run of a study that is listed here is made once for each case."""


@dataclass(frozen=True)
class Profile:
    name: str
    domains: tuple[str, ...]
    """Those that train a source."""
    seeds: tuple[int, ...]
    backbones: tuple[Backbone, ...]
    caveat: str = ""
    noise_rates: tuple[float, ...] = (0.1, 0.3, 0.5, 0.7)
    methods: tuple[str, ...] = MAIN
    data: Mapping[str, Domain] = field(default_factory=dict)
    baseline: str = ""
    robustness: str | None = None
    """The name of the second study's curves, or empty for none. By default, those of the profile's name."""
    tuning_seeds: tuple[int, ...] = (0,)
    labels: Mapping[str, str] = field(default_factory=dict)

    def domain(self, name: str) -> Domain:
        """One that `data` lacks is the named set of that name."""
        like = "squad" if name == "new-wiki" else ""  # both are drawn from Wikipedia in the same way
        return self.data.get(name) or Domain(f"{name}:train", f"{name}:dev", f"{name}:tune", like=like)
