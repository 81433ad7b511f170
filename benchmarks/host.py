"""The host's share of a Co-UCB step under the `authors` protocol, on passages as long as SearchQA's.

python -m benchmarks.host --data-dir DIR

Fixed random logits stand in for five twelve-layer models, so what is timed is what a GPU would wait for: tokens,
windows, batches, the memory budget, decoding, the journal and the losses. The passages are NewsQA's words, cut anew.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from transformers import AutoTokenizer, BertConfig, BertForQuestionAnswering

from benchmarks.speed import kit_step
from tta_lib import Example, Session
from tta_lib.data.catalogue import load_data
from tta_lib.experiments.plans.profiles import TINY
from tta_lib.models.engines.batched import BatchedEngine
from tta_lib.models.windows import Cutter, Encoder, Window

WORDS, STEPS = 750, 300
_LOGITS = torch.randn(32, 384, 2, generator=torch.manual_seed(0))


def stand_in(model: Any, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    rows, tokens = inputs["input_ids"].shape
    return _LOGITS[:rows, :tokens] + model.qa_outputs.bias


class TimedCutter:
    """Adds the time that a cutter takes to the last of `seconds`."""

    def __init__(self, cutter: Cutter, seconds: list[float]) -> None:
        self.cutter, self.seconds = cutter, seconds

    def __getattr__(self, name: str) -> Any:
        return getattr(self.cutter, name)

    def __call__(self, example: Example) -> list[Window]:
        started = time.perf_counter()
        windows = self.cutter(example)
        self.seconds[-1] += time.perf_counter() - started
        return windows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", default="")
    parser.add_argument("--passages", type=int, default=10_000)
    args = parser.parse_args()
    torch.set_num_threads(1)
    news, random = load_data("newsqa", args.data_dir), np.random.default_rng(0)
    words = " ".join(dict.fromkeys(example.context for example in news)).split()
    starts = random.choice(len(words) - WORDS, args.passages, replace=False)
    examples = [Example(f"{at}", news[at % len(news)].question, " ".join(words[at : at + WORDS])) for at in starts]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TTA_CACHE"], source = scratch, Path(scratch, "source")
        tokenizer = AutoTokenizer.from_pretrained(TINY)
        config = BertConfig(hidden_size=2, num_hidden_layers=12, num_attention_heads=1, intermediate_size=2)
        BertForQuestionAnswering(config).save_pretrained(source)
        tokenizer.save_pretrained(source)
        settings: dict[str, Any] = {"protocol": "authors", "engine": "batched", "device": "cpu", "fsync": False}
        session = Session.open(Path(scratch, "session"), [source] * 5, "co-ucb", **settings)
        session.pool.budget = 16 << 30  # as on a card, where room is made for each model
        cutter = session.pool.readers[0].cutter
        for run in ("the first run", "a later run or a resume"):
            cutter.encoder = Encoder(tokenizer)
            started = time.perf_counter()
            cutter.prepare(examples)
            places = [(example, window) for example in examples for window in range(cutter.count(example))]
            print(
                f"{len(places):,} windows of {len(examples):,} passages, {run}: {time.perf_counter() - started:.1f} s"
            )
        cutting: list[float] = []
        for reader in session.pool.readers:
            reader.cutter = cast(Cutter, TimedCutter(cutter, cutting))
            reader.engine = BatchedEngine(reader.model, partial(stand_in, reader.model), torch.float32, gpu=True)
        cutter.encoder.tokens.cache_clear()
        seconds = []
        for batch in random.permutation(len(places))[: 16 * STEPS].reshape(STEPS, 16):
            windows = [replace(places[at][0], window=places[at][1]) for at in batch]
            cutting.append(0)
            started = time.perf_counter()
            kit_step(session, windows)
            seconds.append(time.perf_counter() - started)
        session.close(checkpoint=False)
    for name, times in (("tokens and windows", cutting), ("all of the host's work", seconds)):
        middle, high = np.percentile(times, [50, 95]) * 1000
        print(f"{name}, a step: median {middle:.1f} ms, 95th percentile {high:.1f} ms")


if __name__ == "__main__":
    main()
