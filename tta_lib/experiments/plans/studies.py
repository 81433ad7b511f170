"""The grid of experiments, declared once for every profile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from tta_lib.experiments.plans import robustness_curves
from tta_lib.experiments.plans.plan import Plan, Run
from tta_lib.experiments.plans.profiles import Backbone, Profile
from tta_lib.experiments.runs.adaptation import Adaptation
from tta_lib.experiments.runs.adaptation_settings import GOLD, method_named
from tta_lib.experiments.runs.training import SourceTraining
from tta_lib.online.methods.challenger import ABLATIONS
from tta_lib.seeding import rng

MAIN = ("best-source", "bandit", "ucb", "ucb-preference", "co-ucb", "co-ucb-no-collab", "challenger", GOLD)
RIVALS = (
    "random-pairs", "thompson", "rucb", "double-thompson", "bandit-negative", "tent", "pseudo-label", "weight-average",
    "ensemble",
)  # fmt: skip
SOURCE_SHARES = (1 / 16, 1 / 4)


@dataclass
class _Grid:
    plan: Plan
    profile: Profile
    backbone: Backbone
    shared: dict[str, Any]

    def source(self, domain: str, share: float = 1) -> Run:
        values = {**self.backbone.source, "train": f"{domain}:train", "dev": f"{domain}:dev", **self.shared}
        if share != 1:
            values["train_size"] = round(values["train_size"] * share)
        return self.plan.add(SourceTraining, values, study="source", backbone=self.backbone.label, target=domain)

    def others(self, target: str) -> list[str]:
        # New Wiki is SQuAD's own distribution, so that source is left out as a target's own would be.
        return [domain for domain in self.profile.domains if domain != {"new-wiki": "squad"}.get(target, target)]

    def adapt(
        self,
        study: str,
        target: str,
        method: str,
        seed: int,
        domains: Sequence[str] = (),
        share: float = 1,
        **changes: Any,
    ) -> None:
        domains = domains or self.others(target)
        sources = [self.source(domain, share) for domain in domains]
        values = {
            "method": method,
            "sources": [source.settings.folder / "model" for source in sources],
            "stream": f"{target}:train",
            "dev": f"{target}:dev",
            "seed": seed,
            **self.backbone.adapt,
        }
        row = method_named(method)
        if row.learns and (rate := self.backbone.rates.get(row.variant_of or method)):
            values["learning_rate"] = rate
        if method == "challenger" and study == "main":
            values["evaluations"] = max(4, values.get("evaluations", 4))  # a point at a quarter of the feedback
        self.plan.add(
            Adaptation,
            values | changes | self.shared,
            sources,
            study=study,
            backbone=self.backbone.label,
            target=target,
            method=method,
            sources=list(domains),
            source_size=sources[0].settings.model_dump()["train_size"],
        )

    def cells(self, study: str) -> Iterator[tuple[int, str]]:
        return product(self.profile.seeds, self.backbone.studies.get(study, ()))

    def takes_part(self, method: str, target: str) -> bool:
        return target in self.backbone.narrower.get(method, self.profile.domains)

    def declare(self) -> None:
        for seed, target in self.cells("main"):
            for method in MAIN:
                if self.takes_part(method, target):
                    self.adapt("main", target, method, seed)
        for (seed, target), rate in product(self.cells("noise"), self.profile.noise_rates):
            self.adapt("noise", target, "co-ucb", seed, noise_rate=rate)
        for (seed, target), count, method in product(self.cells("source-count"), (2, 3, 4), ("ucb", "co-ucb")):
            nested = sorted(rng(seed, target, "sources").permutation(5)[:count])
            self.adapt("source-count", target, method, seed, [self.others(target)[i] for i in nested], evaluations=1)
        self._declare_ours()
        self._declare_tuning()

    def _declare_ours(self) -> None:
        for seed, target in self.cells("challenger-noise"):
            self.adapt("challenger-noise", target, "challenger", seed, noise_rate=0.3, evaluations=1)
        for (seed, target), method in product(self.cells("ablation"), ABLATIONS):
            self.adapt("ablation", target, method, seed, evaluations=1)
        for (seed, target), user, method in product(self.cells("users"), ("text", "exact"), ("co-ucb", "challenger")):
            self.adapt("users", target, method, seed, user=user, evaluations=1)
        for (seed, target), method in product(self.cells("rivals"), RIVALS):
            self.adapt("rivals", target, method, seed)
        drifting = ("co-ucb", "co-ucb-discounted", "challenger")
        for (seed, target), drift, method in product(self.cells("drift"), ("switch", "mix"), drifting):
            # Both domains have a source in the pool, so the best arm really changes. Those sources have seen the
            # training parts, which would flatter online F1, so the stream is made of the dev parts.
            first = self.profile.domains[0]
            domains = [*self.others(target)[:-1], target]
            length = 2 * self.backbone.adapt["stream_length"]
            parts = {"stream": f"{first}:dev", "then": f"{target}:dev", "dev": f"{target}:tune"}
            changes = {**parts, "drift": drift, "stream_length": length}
            if drift == "switch" or method != "challenger":
                self.adapt("drift", target, method, seed, domains, evaluations=1, **changes)
        for (seed, target), share, method in product(
            self.cells("source-size"), SOURCE_SHARES, ("co-ucb", "challenger")
        ):
            self.adapt("source-size", target, method, seed, share=share, evaluations=1)

    def _declare_tuning(self) -> None:
        methods = [m for m in MAIN if self.backbone.narrower.get(m) != ()]
        methods += RIVALS if "rivals" in self.backbone.studies else ()
        for target, method, rate in product(self.backbone.studies.get("tuning", ()), methods, self.backbone.rate_grid):
            if method_named(method).learns:
                self.adapt("tuning", target, method, 0, dev=f"{target}:tune", learning_rate=rate, evaluations=1)


def plan_profile(profile: Profile, out: Path, data_dir: str = "") -> Plan:
    plan = Plan(profile.name, out, profile.caveat, facts={"first_domain": profile.domains[0]})
    for backbone in profile.backbones:
        _Grid(plan, profile, backbone, {"data_dir": data_dir}).declare()
    robustness_curves.declare(plan, data_dir)
    return plan
