"""Whether the kit works on this card, and how fast. It needs no network and no data.

The models are randomly initialised and base-size. The exit status is 1 if a check fails or the speed misses its target.
"""

import argparse
import gc
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, SupportsInt

import numpy as np
import torch
import transformers
from torch import Tensor

from benchmarks.baselines import PlainStep
from benchmarks.speed import kit_step, timed
from tta_lib import Example, Reader, Session
from tta_lib.disk import write_json
from tta_lib.models.devices import pick_device, pick_dtype
from tta_lib.models.loading import quiet
from tta_lib.models.reader import Lesson

TARGET = 5  # times the speed of baseline A
SHAPES = {
    "base": {},
    "toy": {"hidden_size": 32, "num_hidden_layers": 1, "intermediate_size": 64, "num_attention_heads": 2},
}
_WORDS = [f"w{number}" for number in range(30_517)]
Finding = dict[str, Any]
"""Its `passed` is `None` where the check does not apply to the device."""


def random_source(folder: Path, size: str, seed: int) -> str:
    torch.manual_seed(seed)
    with quiet():
        transformers.BertForQuestionAnswering(transformers.BertConfig(**SHAPES[size])).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_WORDS]))
    return str(folder)


def random_questions(count: int) -> list[Example]:
    """About as long as SQuAD's, and as varied, so that nearly every batch has a new shape."""
    random = np.random.default_rng(0)

    def text(words: SupportsInt) -> str:
        return " ".join(_WORDS[at] for at in random.integers(len(_WORDS), size=int(words)))

    return [Example(f"{n}", text(random.integers(7, 17)), text(random.lognormal(5, 0.38))) for n in range(count)]


def gradient(reader: Reader, examples: Sequence[Example]) -> Tensor:
    reader.move(reader.device)
    lessons = [Lesson(example, (example.span(0, example.context.index(" ")),)) for example in examples]
    reader._gradient([reader._task(lesson) for lesson in lessons], 1 / len(lessons))
    return torch.cat([parameter.grad.flatten().cpu() for parameter in reader.trainable.values()])


def weights(readers: Sequence[Reader]) -> Tensor:
    return torch.cat([parameter.detach().flatten().cpu() for each in readers for parameter in each.trainable.values()])


def relative_error(found: Tensor, expected: Tensor) -> float:
    return float((found - expected).double().norm() / expected.double().norm())


class Checks:
    def __init__(self, folder: Path, device: torch.device, size: str, steps: int) -> None:
        self.folder, self.device, self.size, self.warm = folder, device, size, 3
        self.sources = [random_source(folder / f"source{seed}", size, seed) for seed in range(2)]
        self.questions = random_questions(16 * (self.warm + steps))
        self.batches = [self.questions[start : start + 16] for start in range(0, len(self.questions), 16)]

    def _reader(self, precision: str) -> Reader:
        return Reader.load(self.sources[0], device=str(self.device), engine="batched", precision=precision)

    def _session(self, name: str, **settings: Any) -> Session:
        return Session.open(
            self.folder / name, self.sources, "co-ucb", device=str(self.device), engine="batched", **settings
        )

    def against_the_cpu(self, precision: str, tolerance: float) -> Finding:
        examples, found = self.questions[:8], []
        for reader in (self._reader(precision), Reader.load(self.sources[0], device="cpu")):
            answers = reader.answer(examples)
            logits = reader.engine.infer([window for each in examples for window in reader.cutter(each)], None)
            found.append((answers, torch.from_numpy(np.concatenate(logits)), gradient(reader, examples)))
        (answers, *ours), (expected, *theirs) = found
        errors = dict(zip(("logit_error", "gradient_error"), map(relative_error, ours, theirs), strict=True))
        same = sum(a == b for a, b in zip(answers, expected, strict=True)) / len(examples)
        # A random model's best spans are nearly level, so only float32 has to choose the same ones.
        passed = max(errors.values()) < tolerance and (same == 1 or precision != "float32")
        return {"passed": passed, **errors, "same_answers": same, "tolerance": tolerance}

    def _change(self, name: str, disturb: Callable[[Session], Session]) -> Tensor:
        """How three steps with dropout move the weights, with a disturbance before the last two."""
        session = self._session(name, dropout=True, precision="float32")
        before = weights(session.pool.readers)
        for step, batch in enumerate(self.batches[:3]):
            session = disturb(session) if step else session
            kit_step(session, batch)
        session.close(checkpoint=False)
        return weights(session.pool.readers) - before

    def _unchanged_by(self, name: str, disturb: Callable[[Session], Session]) -> Finding:
        # A GPU adds in no fixed order, and Adam magnifies that where a gradient is near zero.
        error = relative_error(self._change(name, disturb), self._change(f"{name}-undisturbed", lambda same: same))
        return {"passed": error < 0.05, "update_error": error}

    def resume(self) -> Finding:
        """Once from the journal alone, and once from a checkpoint."""

        def reopened(session: Session) -> Session:
            session.close(checkpoint=len(session.verdicts) > 16)
            return self._session("resume")

        return self._unchanged_by("resume", reopened)

    def eviction(self) -> Finding:
        on_the_card = []

        def cramped(session: Session) -> Session:
            if session.pool.budget == 1:
                on_the_card.append(sum(each.model.device.type != "cpu" for each in session.pool.readers))
            session.pool.budget = 1
            return session

        if self.device.type == "cpu":
            return {"passed": None}
        found = self._unchanged_by("eviction", cramped)
        return found | {"passed": found["passed"] and on_the_card == [1], "models_on_the_card": on_the_card}

    def out_of_memory(self) -> Finding:
        if self.device.type != "cuda" or self.size == "toy":  # a toy model never runs out
            return {"passed": None}
        reader, index = self._reader("float32"), self.device.index or 0
        expected, roomy = gradient(reader, self.questions[:48]), reader.engine.batch_tokens
        reader.model.zero_grad()
        torch.cuda.empty_cache()
        allowed = torch.cuda.memory_reserved(index) + 1.5 * 2**30  # for this process alone
        torch.cuda.set_per_process_memory_fraction(
            allowed / torch.cuda.get_device_properties(index).total_memory, index
        )
        try:
            error = relative_error(gradient(reader, self.questions[:48]), expected)
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0, index)
        tokens = reader.engine.batch_tokens
        return {"passed": error < 1e-3 and tokens < roomy, "gradient_error": error, "batch_tokens": tokens}

    def _seconds(self, name: str) -> float:
        """The median step. One way runs at a time, so that a small card holds it."""
        session = None if name in ("A", "B") else self._session(name, dropout=name == "kit, dropout")
        step = partial(kit_step, session) if session else PlainStep(self.sources[0], self.device, authors=name == "A")
        seconds = [timed(partial(step, batch), self.device) for batch in self.batches]
        if session:
            session.close(checkpoint=False)
        return median(seconds[self.warm :])

    def speed(self) -> Finding:
        rates = {}
        for name in ("kit, dropout", "kit", "A", "B"):
            rates[name] = 16 / self._seconds(name)
            gc.collect()
        ratios = {"against_a": rates["kit, dropout"] / rates["A"], "against_b": rates["kit"] / rates["B"]}
        return {"passed": ratios["against_a"] >= TARGET, **ratios, "target": TARGET, "questions_a_second": rates}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="such as cuda:1 or mps")
    parser.add_argument("--out", type=Path, default=Path("gpu.json"), help="where the results go; default: gpu.json")
    parser.add_argument("--size", choices=SHAPES, default="base", help="`toy` only tries this script")
    parser.add_argument("--steps", type=int, default=20, help="timed steps for the kit and for each baseline")
    args = parser.parse_args(arguments)
    device, started = pick_device(args.device), time.perf_counter()
    if device.type == "cpu" and args.size == "base":
        parser.error("no GPU was found. `python -m benchmarks.speed` measures a CPU.")
    report: dict[str, Any] = {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "precision": str(pick_dtype("auto", device)).removeprefix("torch."),
        "size": args.size,
        "versions": {each.__name__: each.__version__ for each in (torch, transformers)},
        "checks": {},
    }
    with tempfile.TemporaryDirectory() as scratch:
        checks = Checks(Path(scratch), device, args.size, args.steps)
        listed: dict[str, Callable[[], Finding]] = {
            "float32 against the CPU": partial(checks.against_the_cpu, "float32", 1e-3),
            "own precision against the CPU": partial(checks.against_the_cpu, "auto", 0.1),
            "resume": checks.resume,
            "eviction": checks.eviction,
            "out of memory": checks.out_of_memory,
            "speed": checks.speed,
        }
        for name, check in listed.items():
            try:
                report["checks"][name] = check()
            except Exception:  # the other checks still say something
                report["checks"][name] = {"passed": False, "error": traceback.format_exc()}
            print(name, report["checks"][name], flush=True)
            write_json(args.out, report | {"seconds": round(time.perf_counter() - started)})
            gc.collect()
    return int(any(found["passed"] is False for found in report["checks"].values()))


if __name__ == "__main__":
    sys.exit(main())
