"""Rough time, memory and disk of a run. No model is loaded and nothing is downloaded."""

import json
import platform
import re
import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import yaml
from huggingface_hub import try_to_load_from_cache

from tta_lib.data import catalogue, classification
from tta_lib.data.downloads import places_of
from tta_lib.data.load import is_local
from tta_lib.data.splits import sample
from tta_lib.experiments.plans.plan import Run
from tta_lib.experiments.runs.adaptation import Adaptation
from tta_lib.experiments.runs.base import RunSettings
from tta_lib.models.devices import pick_device, pick_dtype, precision_of

SIZES = yaml.safe_load(Path(__file__).with_name("sizes.yaml").read_bytes())
_TOKENS_A_WORD, _QUESTION_TOKENS = 1.3, 18
_SECONDS_A_PASS = 0.001  # Python's share of running one window through one model
_KERNEL_BYTES = 900 << 20
_MOST_ACTIVATION_BYTES = 3 << 29  # for one model, which splits larger batches


class Load(NamedTuple):
    instances: float
    windows: float
    tokens: float


class Model(NamedTuple):
    layers: int
    width: int
    vocabulary: int
    at_hand: bool

    @property
    def encoder(self) -> int:
        return 12 * self.layers * self.width**2

    @property
    def weights(self) -> int:
        return self.encoder + self.vocabulary * self.width


class Estimate(NamedTuple):
    """Sizes are in bytes."""

    seconds: float
    memory: float
    disk: float
    """What stays after the run."""
    checkpoint: float
    """What it also takes while it lasts."""
    downloads: dict[str, float]
    """Models and data that are not on this machine. A data set's size is unknown, and 0."""


def estimate(run: Run) -> Estimate:
    settings, values = run.settings, run.settings.model_dump()
    names = [source.settings.models()[0] for source in run.needs] or settings.models()
    models = [_model(name) for name in names]
    largest = max(models, key=lambda model: model.weights)
    sets = filter(None, (values["dev"], *values.get("shifted", ())))
    scored = [load_of(settings, spec, values["dev_size"]) for spec in sets]
    if isinstance(settings, Adaptation):
        method = settings.resolved_method()
        read = load_of(settings, settings.stream, settings.stream_length, settings.unit == "window")
        readers, points = method.passes(len(models)), settings.evaluations + len(settings.evaluate_at)
        passes = [(read, 1.8 * readers), (scored[0], points if readers else 1)]
        if method.teacher:  # every source reads, and each point of the curve has its own student
            passes[0] = (read, method.reads * (len(models) + 3 * points))
        held = [largest] if method.oracle else models
        learning, disk = held if method.learns else [], 5 * read.tokens + 400 * read.instances
    else:
        read, tries = load_of(settings, values["train"], values["train_size"]), len(settings.checkpoint_folders())
        tries = 0 if values.get("adapter") == "zero-shot" else tries
        passes, readers = [(read, 3 * tries * values["epochs"]), *((each, 1) for each in scored)], 1
        held, learning = models, models * tries
        disk = 4 * largest.weights if "model" in settings.WRITES else 0

    operations = sum(times * 2 * largest.encoder * load.tokens for load, times in passes)
    seconds = 1 + operations / _speed(settings.device, settings.precision)
    seconds += _SECONDS_A_PASS * sum(times * load.windows for load, times in passes)
    # A weight that learns has AdamW's two moments and perhaps an average, and in memory also a gradient.
    trained = [model.weights if settings.trainable == "all" else model.encoder for model in learning]
    copies = 4 if settings.average else 3
    checkpoint = 4 * copies * sum(trained)
    batch = values["batch_size"] * read.tokens / read.instances
    activations = max(readers, 1) * min(_MOST_ACTIVATION_BYTES, 4 * 30 * largest.layers * largest.width * batch)
    memory = _KERNEL_BYTES + 4 * sum(model.weights for model in held) + 4 * copies * sum(trained[: len(held)])
    memory += activations + 4 * copies * max(trained, default=0)
    downloads = {name: 4.0 * model.weights for name, model in zip(names, models, strict=True) if not model.at_hand}
    downloads |= {file: 0 for spec in settings.data_specs() for file in _lacking(spec, settings.data_dir)}
    if values.get("keep_checkpoint"):
        disk += checkpoint
    return Estimate(seconds, memory, disk, 2 * checkpoint, downloads)  # the next is written beside the last


def hardware(settings: RunSettings) -> str:
    """With the precision, as a processor without bfloat16 takes many times longer in it."""
    device = pick_device(settings.device)
    return f"{_device_name(device)} in {precision_of(pick_dtype(settings.precision, device))}"


@cache
def _device_name(chosen: torch.device) -> str:
    if chosen.type == "cuda":
        return torch.cuda.get_device_name(chosen)
    facts = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    processor = next(iter(re.findall(r"model name\s*: (.+)", facts)), platform.processor() or platform.machine())
    return f"one core of {processor}" if chosen.type == "cpu" else f"the GPU of {processor}"


@cache
def _speed(name: str, precision: str) -> float:
    """Operations a second that a job can expect: one core's rate in a matrix product, or a third of the GPU's."""
    device = pick_device(name)
    size, share = (512, torch.get_num_threads()) if device.type == "cpu" else (4096, 3)
    matrix, fastest = torch.ones(size, size, device=device, dtype=pick_dtype(precision, device)), float("inf")
    for _ in range(10):
        started = time.perf_counter()
        float((matrix @ matrix)[0, 0])
        fastest = min(fastest, time.perf_counter() - started)
    return 2 * size**3 / fastest / share


@cache
def _model(name: str) -> Model:
    path = Path(name, "config.json")
    if not path.parent.is_dir():
        path = Path(str(try_to_load_from_cache(name.partition("@")[0], "config.json")))
    config = json.loads(path.read_bytes()) if path.is_file() else {}
    layers = config.get("num_hidden_layers") or config.get("n_layers")
    width = config.get("hidden_size") or config.get("dim")
    if layers and width:
        return Model(layers, width, config.get("vocab_size", 0), bool(config))
    layers, width, vocabulary = SIZES["models"][next((part for part in SIZES["models"] if part in name), "default")]
    return Model(layers, width, vocabulary, bool(config))


@cache
def _lacking(spec: str, data_dir: str) -> list[str]:
    """A named set's files that would be downloaded, or a data set on the hub."""
    path = catalogue.file_and_part(spec)[0]
    if "/" in spec and not is_local(str(path)) and not path.exists():
        return [spec.partition(":")[0]]
    files = (*catalogue.files_of(spec), *classification.files_of(spec))
    return [file for file in files if not any(place.is_file() for place in places_of(file, data_dir))]


def load_of(settings: RunSettings, spec: str, size: int, of_windows: bool = False) -> Load:
    """What reading `size` questions of a set takes, or all for 0. With `of_windows`, `size` counts windows."""
    reading = settings.model_dump(include={"data_dir", "columns", "encoding", "no_answer", "answerable_only", "task"})
    count, words = _passages(type(settings), spec, **reading)
    tokens = _TOKENS_A_WORD * np.minimum(words, settings.passage_words or np.inf)
    room = settings.window_tokens - _QUESTION_TOKENS
    extra = np.ceil(np.maximum(tokens - room, 0) / settings.window_step)
    if reading.get("task", "qa") != "qa":
        extra[:] = 0  # a text to classify is cut to one window
    last = np.minimum(tokens - extra * settings.window_step, room) + _QUESTION_TOKENS
    windows, tokens = float(1 + extra.mean()), float((extra * settings.window_tokens + last).mean())
    instances = windows if of_windows else 1
    questions = min(count, size / instances or count)
    return Load(questions * instances, questions * windows, questions * tokens)


@cache
def _passages(kind: type[RunSettings], spec: str, **reading: Any) -> tuple[int, np.ndarray]:
    """The number of examples, and the words in some of their passages."""
    name, _, part = spec.partition(":")
    if name in SIZES["data"] or _lacking(spec, reading["data_dir"]):
        train, dev, words = SIZES["data"].get(name, SIZES["data"]["default"])
        return dev if part == "dev" else train, np.array([words])
    examples = kind.model_construct(**reading).load(spec)
    texts = (getattr(each, "context", None) or getattr(each, "text", "") for each in sample(examples, 500, 0))
    return len(examples), np.array([len(text.split()) for text in texts])
