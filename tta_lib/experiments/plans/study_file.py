"""Reading a study file. Every mistake that can be seen without a model is found here, with its line."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt, PositiveFloat

from tta_lib.data.catalogue import file_and_part, files_of, is_named
from tta_lib.data.load import is_local
from tta_lib.data.metrics import labelled
from tta_lib.errors import InputError, unknown
from tta_lib.experiments.plans.design import MAIN, STUDIES, Backbone, Case, Domain, Profile
from tta_lib.experiments.plans.plan import with_own_parameters
from tta_lib.experiments.plans.yaml_file import Key, Section, YamlFile
from tta_lib.experiments.runs.adaptation import Adaptation
from tta_lib.experiments.runs.adaptation_settings import method_named
from tta_lib.experiments.runs.training import SourceTraining
from tta_lib.models.loading import require_folder
from tta_lib.names import distinct_names
from tta_lib.online.methods.table import METHODS

Studies = list[str] | dict[str, Any]
_FROM_THE_DOMAINS = ("backbone", "train", "dev", "stream", "sources", "method", "out")


class _Study(Section):
    domains: dict[str, Any] = Field(min_length=1)
    backbones: dict[str, Any] = Field(min_length=1)
    targets: list[str] | None = Field(default=None, min_length=1)
    methods: list[str] = Field(default=list(MAIN), min_length=1)
    baseline: str = ""
    studies: Studies = ["main", "noise", "source-count"]
    noise_rates: list[float] = Field(default=[0.1, 0.3, 0.5, 0.7], min_length=1)
    seeds: list[NonNegativeInt] = Field(default=[0, 1, 2], min_length=1)
    tuning_seeds: list[NonNegativeInt] = Field(default=[0], min_length=1)
    caveat: str = ""
    labels: dict[str, str] = {}
    robustness: str = ""


class _Domain(Section):
    file: str = ""
    train: str = ""
    dev: str = ""
    tune: str = ""
    columns: dict[str, str] = {}
    encoding: str = ""
    no_answer: str = ""
    answerable_only: bool = False
    source: bool = True
    like: str = ""


class _Cases(Section):
    targets: list[str] | None = None
    cases: list[dict[str, Any]] = []


class _Only(Section):
    methods: list[str] = []
    targets: list[str] = []


class _Backbone(Section):
    model: str = ""
    sources: list[str] | dict[str, str] = []
    source: dict[str, Any] = {}
    adapt: dict[str, Any] = {}
    studies: Studies | None = None
    rates: dict[str, PositiveFloat] = {}
    rate_grid: list[PositiveFloat] = []
    narrower: dict[str, list[str]] = {}


def read_study(path: Path) -> Profile:
    file = YamlFile(path)
    study = file.section(_Study, file.content)
    sections = {name: file.section(_Domain, value, "domains", name) for name, value in study.domains.items()}
    data = {name: _domain(file, name, section, sections) for name, section in sections.items()}
    sources = tuple(name for name, section in sections.items() if section.source)
    targets = _known(file, study.targets or list(data), "domain", data, "targets")
    methods = tuple(_method(file, reference, "methods", at) for at, reference in enumerate(study.methods))
    baseline = study.baseline and _method(file, study.baseline, "baseline", among=methods)
    for at, rate in enumerate(study.noise_rates):
        with file.at("noise_rates", at):
            if not 0 < rate <= 1:
                raise InputError(f"A noise rate is above 0 and at most 1, not {rate:g}.")
    _known(file, [study.robustness or "small"], "curves", ("small", "long", "paper"), "robustness")
    usual, backbones = _studies(file, study.studies, targets, methods, data, "studies"), []
    for name, value in study.backbones.items():
        section = file.section(_Backbone, value, "backbones", name)
        own, cases = (
            usual
            if section.studies is None
            else _studies(file, section.studies, targets, methods, data, "backbones", name, "studies")
        )
        backbones.append(replace(_backbone(file, name, section, own, methods, data), cases=cases))
        with file.at("domains"):
            if section.model and any(len(set(sources) - {t, data[t].like}) < 2 for ts in own.values() for t in ts):
                raise InputError("Each target needs the sources of two other domains, so a study has three or more.")
    return Profile(
        path.stem, sources, tuple(study.seeds), tuple(backbones), study.caveat, tuple(study.noise_rates), methods, data,
        baseline, study.robustness, tuple(study.tuning_seeds), study.labels,
    )  # fmt: skip


def _known(file: YamlFile, names: Iterable[str], kind: str, valid: Iterable[str], *keys: Key) -> tuple[str, ...]:
    for at, name in enumerate(names := tuple(names)):
        with file.at(*keys, at):
            if name not in valid:
                raise unknown(kind, name, valid)
    return tuple(dict.fromkeys(names))


def _beside(file: YamlFile, reference: str) -> str:
    """Paths are relative to the file. Anything else is a named set or a name on the hub."""
    path = file.path.absolute().parent / Path(reference).expanduser()
    is_path = file_and_part(str(path))[0].is_file() or (
        not is_named(reference) and (is_local(reference) or path.exists())
    )
    return str(path) if reference and is_path else reference


def _domain(file: YamlFile, name: str, section: _Domain, others: Mapping[str, _Domain]) -> Domain:
    _known(file, filter(None, [section.like]), "domain", others, "domains", name, "like")
    reading = section.model_dump(include={"columns", "encoding", "no_answer", "answerable_only"}, exclude_defaults=True)
    with file.at("domains", name):
        if not (bool(section.train) == bool(section.dev) != bool(section.file)) or (section.file and section.tune):
            raise InputError("A domain has either one `file`, which the kit splits, or `train` and `dev`.")
        parts = {
            part: f"{_beside(file, section.file)}:{part}" if section.file else _beside(file, getattr(section, part))
            for part in ("train", "dev", "tune")
        }
        if parts["train"] == parts["dev"]:
            raise InputError("`train` and `dev` are the same. Give it as `file`, and the kit splits it.")
        reader = SourceTraining.parse({"backbone": "none", "train": parts["train"], **reading})
    for part in ("train", "dev", *["tune"] * bool(section.tune)):
        with file.at("domains", name, "file" if section.file else part):
            if is_named(parts[part]):
                files_of(parts[part])
            elif is_local(parts[part]) or "/" not in parts[part]:  # hub data is read when the plan runs
                labelled(reader.load(parts[part]), "a study")
    return Domain(**parts, reading=reading, like=section.like)


def _method(file: YamlFile, reference: str, *keys: Key, among: Iterable[str] | None = None) -> str:
    code, _, name = reference.rpartition(":")
    if code.endswith(".py"):
        reference = f"{file.path.absolute().parent / Path(code).expanduser()}:{name}"
    with file.at(*keys):
        if among is not None:
            named = {key: each for each in among for key in (each, method_named(each).name)}
            if reference not in named:
                raise unknown("method of this study", reference, {method_named(each).name for each in among})
            return named[reference]
        method_named(reference)
    return reference


def _studies(
    file: YamlFile, given: Studies, targets: tuple[str, ...], methods: tuple[str, ...], data: Mapping[str, Domain],
    *keys: Key,
) -> tuple[dict[str, tuple[str, ...]], dict[str, list[Case]]]:  # fmt: skip
    """Each study's targets, and its cases if it has any."""
    listed = dict.fromkeys(given) if isinstance(given, list) else given
    _known(file, listed, "study", STUDIES, *keys)
    studies, cases = {}, dict[str, list[Case]]()
    for study, value in listed.items():
        section = file.section(_Cases, value if isinstance(value, dict) else {"targets": value}, *keys, study)
        studies[study] = _known(file, section.targets or targets, "domain", data, *keys, study)
        for at, case in enumerate(section.cases):
            cases.setdefault(study, []).append(_case(file, case, methods, studies[study], *keys, study, "cases", at))
    return studies, cases


def _case(
    file: YamlFile, given: dict[str, Any], methods: tuple[str, ...], targets: tuple[str, ...], *keys: Key
) -> Case:
    only = file.section(_Only, {key: given[key] for key in given if key in _Only.model_fields}, *keys)
    named = tuple(_method(file, reference, *keys, "methods", at) for at, reference in enumerate(only.methods))
    settings = {key: value for key, value in given.items() if key not in _Only.model_fields}
    _check_adapting(file, settings, named or methods, *keys)
    return Case(settings, named, _known(file, only.targets, "target of this study", targets, *keys, "targets"))


def _refuse_derived(settings: Iterable[str], *more: str) -> None:
    for key in set(settings) & {*_FROM_THE_DOMAINS, *more}:
        raise InputError(f"{key!r} follows from the rest of the file, and cannot be set here.")


def _check_adapting(file: YamlFile, settings: Mapping[str, Any], methods: Iterable[str], *keys: Key) -> None:
    with file.at(*keys):
        _refuse_derived(settings, "seed")
        files = {"sources": ["a", "b"], "stream": "none", "dev": "none"}
        for values in with_own_parameters([{**settings, **files, "method": method} for method in methods]):
            Adaptation.parse(values)


def _backbone(
    file: YamlFile, name: str, section: _Backbone, studies: dict[str, tuple[str, ...]], methods: tuple[str, ...],
    data: Mapping[str, Domain],
) -> Backbone:  # fmt: skip
    keys, ready = ("backbones", name), section.sources
    with file.at(*keys):
        if bool(section.model) == bool(ready) or (ready and section.source):
            raise InputError("A backbone has either a `model` to train sources from, or ready `sources`.")
        if "tuning" in studies and not section.rate_grid:
            raise InputError("The study `tuning` needs a `rate_grid`.")
        if "source-size" in studies and not section.source.get("train_size"):
            raise InputError("The study `source-size` needs a `train_size` under `source`.")
    if isinstance(ready, list):
        ready = {short: reference for reference, short in distinct_names(ready).items()}
    ready, model = {short: _beside(file, reference) for short, reference in ready.items()}, _beside(file, section.model)
    with file.at(*keys, "sources" if ready else "model"):
        for reference in ready.values() or [model]:
            require_folder(reference)
    with file.at(*keys, "source"):
        _refuse_derived(section.source)
        SourceTraining.parse({**section.source, "backbone": "none", "train": "none"})
    _check_adapting(file, section.adapt, methods, *keys, "adapt")
    names = {*(method_named(method).name for method in methods), *METHODS}
    for part in ("rates", "narrower"):
        _known(file, getattr(section, part), "method", names, *keys, part)
    narrower = {
        method: _known(file, own, "domain", data, *keys, "narrower", method) for method, own in section.narrower.items()
    }
    source = {} if ready else {"backbone": model, **section.source}
    return Backbone(name, source, section.adapt, studies, section.rates, tuple(section.rate_grid), narrower, ready)
