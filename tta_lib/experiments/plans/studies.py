"""The grid of experiments, declared once for every profile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from tta_lib.errors import InputError
from tta_lib.experiments.plans import robustness_curves
from tta_lib.experiments.plans.design import MAIN, Backbone, Case, Profile  # noqa: F401 (MAIN was released here)
from tta_lib.experiments.plans.plan import Plan, Run, own_parameters
from tta_lib.experiments.runs.adaptation import Adaptation
from tta_lib.experiments.runs.adaptation_settings import method_named
from tta_lib.experiments.runs.training import SourceTraining
from tta_lib.online.methods.challenger import ABLATIONS
from tta_lib.online.methods.table import METHODS
from tta_lib.seeding import rng

RIVALS = (
    "random-pairs", "thompson", "rucb", "double-thompson", "bandit-negative", "tent", "pseudo-label", "weight-average",
    "ensemble",
)  # fmt: skip
SOURCE_SHARES = (1 / 16, 1 / 4)
_NO_VARIANT = ("user", "noise_rate", "stream_length", "passage_words", "evaluations", "evaluate_at")


@dataclass
class _Grid:
    plan: Plan
    profile: Profile
    backbone: Backbone
    shared: dict[str, Any]
    names: dict[str, str]
    """What the results call the profile's methods."""

    def source(self, name: str, share: float = 1) -> Run:
        domain = self.profile.domain(name)
        values = {**self.backbone.source, "train": domain.train, "dev": domain.dev, **domain.reading, **self.shared}
        if share != 1:
            values["train_size"] = round(int(values["train_size"]) * share)
        return self.plan.add(SourceTraining, values, study="source", backbone=self.backbone.label, target=name)

    def others(self, target: str) -> list[str]:
        own = (target, self.profile.domain(target).like)
        return [name for name in self.backbone.ready or self.profile.domains if name not in own]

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
        domains, data, row = domains or self.others(target), self.profile.domain(target), method_named(method)
        if not row.works_with(len(domains)):
            raise InputError(f"{row.name} needs more sources than the {len(domains)} that {self.backbone.label} has.")
        trained = [] if self.backbone.ready else [self.source(name, share) for name in domains]
        values = {
            "method": method,
            "sources": [str(run.settings.folder / "model") for run in trained]
            or [self.backbone.ready[n] for n in domains],
            "stream": data.train,
            "dev": data.dev,
            "seed": seed,
            **self.backbone.adapt,
            **data.reading,
        }
        rates = self.backbone.rates
        if row.learns and (rate := rates.get(row.name) or rates.get(row.variant_of)):
            values["learning_rate"] = rate
        if method == "challenger" and study == "main":
            values["evaluations"] = max(4, int(values.get("evaluations", 4)))  # a point at a quarter of the feedback
        cases = self.backbone.cases.get(study, [Case()])
        for case in cases:
            usual = self.usual_methods(study) if study in ("judges", "tuning") else [method]
            if method not in (case.methods or usual) or target not in (case.targets or [target]):
                continue
            for own in own_parameters({**values, **changes, **case.settings, **self.shared}):
                self.plan.add(
                    Adaptation,
                    own,
                    trained,
                    {"method": row.name},
                    study=study,
                    backbone=self.backbone.label,
                    target=target,
                    method=self.names.get(method, method),
                    sources=list(domains),
                    source_size=trained[0].settings.model_dump()["train_size"] if trained else None,
                    parameters=", ".join(f"{key}={value}" for key, value in own.items() if "." in key),
                    **_variant(case, cases),
                )

    def beside_own(self, *usual: str) -> list[str]:
        """A side study's methods: the usual ones that the profile lists, and the user's own."""
        judged = [method for method in self.profile.methods if method_named(method).uses_feedback]
        return [method for method in judged if method in usual or method not in METHODS] or judged

    def cells(self, study: str) -> Iterator[tuple[int, str]]:
        return product(self.profile.seeds, self.backbone.studies.get(study, ()))

    def methods_of(self, study: str) -> list[str]:
        """Those that the study's cases name. A case that names none has the usual ones."""
        cases = self.backbone.cases.get(study, [Case()])
        return list(dict.fromkeys(method for case in cases for method in case.methods or self.usual_methods(study)))

    def usual_methods(self, study: str) -> Sequence[str]:
        if study != "tuning":
            return self.profile.methods
        methods = [m for m in self.profile.methods if self.backbone.narrower.get(method_named(m).name) != ()]
        return [*methods, *(RIVALS if "rivals" in self.backbone.studies else ())]

    def takes_part(self, method: str, target: str) -> bool:
        return target in self.backbone.narrower.get(method_named(method).name, [target])

    def declare(self) -> None:
        for seed, target in self.cells("main"):
            for method in self.profile.methods:
                if self.takes_part(method, target):
                    self.adapt("main", target, method, seed)
        for (seed, target), rate in product(self.cells("noise"), self.profile.noise_rates):
            for method in self.beside_own("co-ucb"):
                self.adapt("noise", target, method, seed, noise_rate=rate)
        for seed, target in self.cells("source-count"):
            others = self.others(target)
            for count, method in product(range(2, len(others)) or [1], self.beside_own("ucb", "co-ucb")):
                nested = sorted(rng(seed, target, "sources").permutation(len(others))[:count])
                if method_named(method).works_with(count):
                    self.adapt("source-count", target, method, seed, [others[at] for at in nested], evaluations=1)
        for (seed, target), method in product(self.cells("judges"), self.methods_of("judges")):
            self.adapt("judges", target, method, seed)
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
            domains, changes = self._drifting(target)
            if drift == "switch" or method != "challenger":
                self.adapt("drift", target, method, seed, domains, drift=drift, evaluations=1, **changes)
        for (seed, target), share, method in product(
            self.cells("source-size"), SOURCE_SHARES, ("co-ucb", "challenger")
        ):
            self.adapt("source-size", target, method, seed, share=share, evaluations=1)

    def _drifting(self, target: str) -> tuple[list[str], dict[str, Any]]:
        """Both domains have a source in the pool, so the best arm really changes. Those sources have seen the training
        parts, which would flatter online F1, so the stream is made of the dev parts."""
        first, then = map(self.profile.domain, (self.profile.domains[0], target))
        if self.backbone.ready or not then.tune or target not in self.profile.domains[1:]:
            raise InputError(
                f"The study `drift` goes from the first domain to {target}. That must be another domain, with a source "
                "that the study trains and with a `tune` part."
            )
        if first.reading and then.reading and first.reading != then.reading:
            raise InputError("The study `drift` needs the same `columns`, `encoding` and `no_answer` in both domains.")
        length = 2 * int(self.backbone.adapt.get("stream_length", 0))
        parts = {"stream": first.dev, "then": then.dev, "dev": then.tune, "stream_length": length, **first.reading}
        return [*self.others(target)[:-1], target], parts

    def _declare_tuning(self) -> None:
        seeds, targets = self.profile.tuning_seeds, self.backbone.studies.get("tuning", ())
        for seed, target, method, rate in product(seeds, targets, self.methods_of("tuning"), self.backbone.rate_grid):
            if method_named(method).learns:
                data = self.profile.domain(target)
                parts = (
                    {"dev": data.tune} if data.tune else {"stream": f"{data.train}:train", "dev": f"{data.train}:tune"}
                )
                self.adapt("tuning", target, method, seed, (), 1, learning_rate=rate, evaluations=1, **parts)


def _variant(case: Case, cases: Sequence[Case]) -> dict[str, str]:
    """A label for what tells a case from the others, where results have no column for it, and for a rate of its own."""
    own = [key for key, value in case.settings.items() if any(other.settings.get(key) != value for other in cases)]
    apart = [
        f"{key}={value}"
        for key, value in case.settings.items()
        if key not in _NO_VARIANT and "." not in key and key in (*own, "learning_rate")
    ]
    return {"variant": ", ".join(apart)} if apart else {}


def plan_profile(profile: Profile, out: Path, data_dir: str = "") -> Plan:
    plan = Plan(profile.name, out, profile.caveat, facts={"first_domain": next(iter(profile.domains), "")})
    names = plan.name_methods(profile.methods)
    if profile.labels:
        plan.facts.setdefault("labels", {}).update(profile.labels)
    if profile.baseline:
        plan.facts["baseline"] = names[profile.baseline]
    for backbone in profile.backbones:
        _Grid(plan, profile, backbone, {"data_dir": data_dir}, names).declare()
    robustness_curves.declare(plan, data_dir, profile.robustness)
    return plan
