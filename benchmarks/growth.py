"""Time and memory of a long stream, and the memory of five base-size sources.

python -m benchmarks.growth stream --data-dir DIR
python -m benchmarks.growth pool --data-dir DIR
"""

import argparse
import resource
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean

import psutil
import torch
from transformers import AutoTokenizer, BertConfig, BertForQuestionAnswering

from benchmarks.speed import kit_step, timed
from tta_lib import Example, Reader, Session
from tta_lib.data.catalogue import load_data
from tta_lib.data.splits import crop, sample
from tta_lib.experiments.plans.profiles import TINY

BLOCK_STEPS = 10_000 // 16


def stream(examples: list[Example], scratch: Path) -> None:
    """A one-layer model on short passages, so that any growth in the loop itself is not hidden behind the model."""
    config = BertConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=1, intermediate_size=32)
    BertForQuestionAnswering(config).save_pretrained(scratch / "source")
    AutoTokenizer.from_pretrained(TINY).save_pretrained(scratch / "source")
    examples = [crop(example, 24) for example in examples]

    def step(session: Session) -> float:
        first = len(session.verdicts)
        drawn = ((number, examples[number % len(examples)]) for number in range(first, first + 16))
        # No two questions or passages are alike, so that no cache can hide their cost.
        mark = session.folder.name
        batch = [replace(e, question=f"{e.question} {mark} {n}", context=f"{e.context} {mark} {n}") for n, e in drawn]
        return timed(partial(kit_step, session, batch), session.pool.readers[0].device)

    opened = partial(Session.open, sources=[scratch / "source"] * 5, method="co-ucb", engine="batched")
    with opened(scratch / "long") as long, opened(scratch / "short") as short:
        for _ in range(10):
            seconds = [step(long) for _ in range(BLOCK_STEPS)]
            print(
                f"{len(long.verdicts):7,} questions: {1000 * mean(seconds):.2f} ms a step, "
                f"{psutil.Process().memory_info().rss >> 20} MiB resident, "
                f"journal {(long.folder / 'events.jsonl').stat().st_size >> 20} MiB"
            )
        for _ in range(BLOCK_STEPS):
            step(short)
        # A shared machine's speed wanders by more than any growth, so the two lengths also take steps in turn.
        early, late = map(mean, zip(*((step(short), step(long)) for _ in range(BLOCK_STEPS // 2)), strict=True))
        print(f"In turn: {1000 * early:.2f} ms after 10,000 and {1000 * late:.2f} ms after 100,000")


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
