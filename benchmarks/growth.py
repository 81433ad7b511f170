"""Time and memory of a long stream, and the memory of five base-size sources.

python -m benchmarks.growth stream --data-dir DIR
python -m benchmarks.growth pool --data-dir DIR
"""

import argparse
import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil
import torch
from transformers import AutoTokenizer, BertConfig, BertForQuestionAnswering

from benchmarks.speed import kit_step
from tta_lib import Example, Reader, Session
from tta_lib.data.catalogue import load_data
from tta_lib.data.splits import crop, sample
from tta_lib.experiments.profiles import TINY


def stream(examples: list[Example], scratch: Path) -> None:
    """A one-layer model on short passages, so that any growth in the loop itself is not hidden behind the model."""
    config = BertConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=1, intermediate_size=32)
    BertForQuestionAnswering(config).save_pretrained(scratch / "source")
    AutoTokenizer.from_pretrained(TINY).save_pretrained(scratch / "source")
    examples = [crop(example, 24) for example in examples]
    with Session.open(scratch / "run", [scratch / "source"] * 5, "co-ucb", engine="batched") as session:
        started = time.perf_counter()
        for step in range(100_000 // 16):
            numbers = range(16 * step, 16 * step + 16)
            batch = [examples[number % len(examples)] for number in numbers]
            # No two questions or passages are alike, so that no cache can hide their cost.
            kit_step(
                session,
                [
                    replace(e, question=f"{e.question} {n}", context=f"{e.context} {n}")
                    for n, e in zip(numbers, batch, strict=True)
                ],
            )
            if (step + 1) % 625 == 0:
                print(
                    f"{16 * (step + 1):7,} questions: {(time.perf_counter() - started) / 625 * 1000:.2f} ms a step, "
                    f"{psutil.Process().memory_info().rss >> 20} MiB resident, "
                    f"journal {(scratch / 'run' / 'events.jsonl').stat().st_size >> 20} MiB"
                )
                started = time.perf_counter()


def pool(examples: list[Example], scratch: Path) -> None:
    source = Reader.load("FacebookAI/xlm-roberta-base", new_head=True).save(scratch / "source")
    session = Session.open(scratch / "run", [source] * 5, "co-ucb", dropout=True)
    steps = 0
    while not all(reader.steps for reader in session.pool.readers) or steps < 5:
        kit_step(session, examples[16 * steps : 16 * steps + 16])
        steps += 1
    session.close()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{steps} steps and a checkpoint, every source updated: peak {peak:.1f} GiB")
    if torch.cuda.is_available():
        print(f"GPU peak {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("stream", "pool"))
    parser.add_argument("--data-dir", default="")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"stream": stream, "pool": pool}[args.what](sample(load_data("squad", args.data_dir), 0, seed=0), Path(scratch))


if __name__ == "__main__":
    main()
