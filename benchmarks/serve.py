"""Ten judges at once on `tta serve`: how long each waits for the next question, and whether every verdict counts once.

python -m benchmarks.serve --data-dir DIR
"""

import argparse
import json
import runpy
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

SOURCES = ["distilbert/distilbert-base-uncased-distilled-squad", "deepset/tinyroberta-squad2"]
LAB = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "lab.py"))


def next_question(link: str, **request: str) -> str:
    """As the page does, it calls again every 0.2 seconds until there is one."""
    while not (shown := LAB["call"](link, **request)[0]):
        request = {}
        time.sleep(0.2)
    return shown["id"]


def judge(link: str, seed: int, verdicts: int, seconds: float) -> dict[str, float]:
    """The wait after each query's verdict. Every tenth verdict is sent twice."""
    random, query, waits = np.random.default_rng(seed), next_question(link), {}
    for number in range(verdicts):
        for _ in range(5):  # a page keeps calling while its judge reads
            time.sleep(random.uniform(0.5, 1.5) * seconds / 5)
            LAB["call"](link, query=query)
        verdict = {"action": str(random.choice(["A is better", "B is better", "Both wrong"])), "query": query}
        sent = time.perf_counter()
        following = next_question(link, **verdict)
        waits[query], query = 1000 * (time.perf_counter() - sent), following
        if number % 10 == 0:
            LAB["call"](link, **verdict)
    return waits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", default="")
    parser.add_argument("--judges", type=int, default=10)
    parser.add_argument("--verdicts", type=int, default=30, help="by each judge")
    parser.add_argument("--seconds", type=float, default=5, help="that a judge takes for a question, on average")
    args = parser.parse_args()
    names = [f"judge{number}" for number in range(args.judges)]
    options = [*(f"--source={source}" for source in SOURCES), *(f"--judge={name}" for name in names)]
    with tempfile.TemporaryDirectory() as scratch:
        with (
            LAB["served"](scratch, "squad:train", f"--data-dir={args.data_dir}", *options) as (_, links),
            ThreadPoolExecutor(args.judges) as threads,
        ):
            at_work = partial(judge, verdicts=args.verdicts, seconds=args.seconds)
            waits = dict(zip(names, threads.map(at_work, map(links.get, names), range(args.judges)), strict=True))
        # The server has been killed, so this is what it had written when it acknowledged.
        events = map(json.loads, Path(scratch, "events.jsonl").read_bytes().split(b"\n")[:-1])
    stored = [(each["judge"], each["query"]) for each in events if each["event"] == "verdict" and each.get("judge")]
    given = {(name, query) for name in names for query in waits[name]}
    lost, doubled = len(given - set(stored)), len(stored) - len(given & set(stored))
    median, high, most = np.percentile([wait for own in waits.values() for wait in own.values()], [50, 95, 100])
    print(f"Waits in ms: median {median:.0f}, 95th percentile {high:.0f}, longest {most:.0f}")
    print(f"{len(given)} verdicts: {lost} lost, {doubled} doubled")
    sys.exit(bool(lost or doubled))


if __name__ == "__main__":
    main()
