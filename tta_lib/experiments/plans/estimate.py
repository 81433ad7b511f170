"""Rough time, memory and disk of a run, for `--dry-run`. No model is loaded and nothing is downloaded."""

import json
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tta_lib.experiments.plans.data_size import UNKNOWN_EXAMPLES, load_of
from tta_lib.experiments.plans.plan import Run
from tta_lib.experiments.runs.adaptation import Adaptation

# Layers, width and vocabulary of the profiles' smaller models; anything else unknown counts as XLM-R base.
_SHAPES = {
    "L-2_H-128": (2, 128, 30522), "MiniLM-L6": (6, 384, 30522), "MiniLM-L12": (12, 384, 30522),
    "L-4_H-512": (4, 512, 30522), "L-8_H-512": (8, 512, 30522), "distilbert": (6, 768, 30522),
    "tinyroberta": (6, 768, 50265),
    "bert-large": (24, 1024, 30522), "xlm-roberta": (12, 768, 250002), "bert-base": (12, 768, 30522),
}  # fmt: skip
_SECONDS_A_PASS = 0.001  # Python's share of running one window through one model
_KERNEL_MIB = 700


class Estimate(NamedTuple):
    seconds: float
    memory_mib: float
    disk_mib: float
    windows: int = 0
    """In the stream or the training sample."""


@cache
def _flops_a_second() -> float:
    """What a job can expect of this machine: a third of one core's, or the GPU's, matrix-product rate."""
    import torch

    from tta_lib.models.devices import pick_device

    device = pick_device()
    threads = torch.get_num_threads()
    matrix = torch.ones((size := 4096 if device.type == "cuda" else 512), size, device=device)
    float((matrix @ matrix)[0, 0])
    started = time.perf_counter()
    for _ in range(10):
        float((matrix @ matrix)[0, 0])
    rate = 10 * 2 * size**3 / (time.perf_counter() - started)
    return rate / 3 if device.type == "cuda" else rate / threads


def _shape(model: str) -> tuple[int, int, int]:
    path = Path(model) / "config.json"
    if path.is_file():
        config = json.loads(path.read_bytes())
        layers, width = (
            config.get("num_hidden_layers", config.get("n_layers")),
            config.get("hidden_size", config.get("dim")),
        )
        if layers and width:
            return layers, width, config.get("vocab_size", 0)
    return next((shape for part, shape in _SHAPES.items() if part in model), _SHAPES["xlm-roberta"])


def estimate(run: Run) -> Estimate:
    values = run.settings.model_dump()
    model = values.get("backbone") or (
        run.needs[0].settings.model_dump()["backbone"] if run.needs else values["sources"][0]
    )
    layers, width, vocabulary = _shape(model)
    encoder, embeddings = 12 * layers * width**2, vocabulary * width
    settings, models = run.settings, len(values.get("sources", [model]))
    scored = [
        load_of(settings, spec, values["dev_size"]) for spec in (values["dev"], *values.get("shifted", ())) if spec
    ]
    if isinstance(settings, Adaptation):
        read = load_of(settings, settings.stream, settings.stream_length, settings.unit == "window")
        readers, points = settings.resolved_method().passes(models), settings.evaluations + len(settings.evaluate_at)
        passes = [(read, 1.8 * readers), (scored[0], points if readers else 1)]
        disk = (5 * read.tokens + 400 * read.instances) / 2**20
    else:
        read, tries = load_of(settings, values["train"], values["train_size"]), len(values.get("learning_rates") or [0])
        tries *= values.get("adapter") != "zero-shot"
        passes = [(read, 3 * tries * values["epochs"]), *((each, 1) for each in scored)]
        disk = 0.1 if "task" in values else 4 * (encoder + embeddings) / 2**20
    seconds = 1 + sum(
        times * (2 * encoder * load.tokens / _flops_a_second() + load.windows * _SECONDS_A_PASS)
        for load, times in passes
    )
    activations = min(2**30, 16 * 20 * layers * width * 4 * read.tokens / read.instances)
    memory = _KERNEL_MIB + (4 * models * (4 * encoder + embeddings) + 2 * activations) / 2**20
    return Estimate(seconds, memory, disk, round(read.windows))


def dry_run(runs: Sequence[Run], jobs: int) -> str:
    lines, todo = [f"{'time':>9} {'memory':>10} {'disk':>10} {'windows':>10}  run"], []
    for run in runs:
        if run.settings.finished():
            lines.append(f"{'finished':>42}  {run.name}")
        else:
            todo.append(cost := estimate(run))
            lines.append(
                f"{_duration(cost.seconds):>9} {cost.memory_mib:6.0f} MiB {cost.disk_mib:6.0f} MiB "
                f"{cost.windows:10,}  {run.name}"
            )
    memory = sum(sorted(cost.memory_mib for cost in todo)[-jobs:])
    seconds, disk = sum(cost.seconds for cost in todo) / jobs, sum(cost.disk_mib for cost in todo)
    lines.append(
        f"{len(todo)} of {len(runs)} runs to do, {jobs} at a time: about {_duration(seconds)}, "
        f"{memory / 1024:.1f} GiB of memory and {disk / 1024:.1f} GiB of disk. These are rough estimates; "
        f"a set that is not on this machine counts as {UNKNOWN_EXAMPLES:,} examples."
    )
    return "\n".join(lines)


def _duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 90
        else f"{seconds / 60:.0f} min"
        if seconds < 5400
        else f"{seconds / 3600:.1f} h"
    )
