"""Ten scripted judges at once on `tta serve`: how long they wait for the next question, and that each verdict is kept.

python -m benchmarks.judges --data-dir DIR
"""

import argparse
import json
import random
import runpy
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.panel import SOURCES

LAB = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "lab.py"))


def judge(name: str, link: str, verdicts: int, seconds: float) -> list[tuple[str, str, float]]:
    """Calls as a page does, and sends each verdict twice. Returns its name, the query and the wait for each."""
    draw, done = random.Random(name), []

    def next_question(**request: str) -> dict:
        shown = LAB["call"](link, **request)[0]
        while not shown:
            time.sleep(0.2)
            shown = LAB["call"](link)[0]
        return shown

    shown = next_question()
    for _ in range(verdicts):
        read_at = time.monotonic() + seconds * draw.uniform(0.5, 1.5)
        while time.monotonic() < read_at:
            time.sleep(min(1, max(0, read_at - time.monotonic())))
            LAB["call"](link, query=shown["id"])
        verdict, start = {"action": draw.choice(shown["buttons"][:2]), "query": shown["id"]}, time.perf_counter()
        shown = next_question(**verdict)
        done.append((name, verdict["query"], 1000 * (time.perf_counter() - start)))
        LAB["call"](link, **verdict)
    return done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", default="")
    parser.add_argument("--source", action="append", dest="sources")
    parser.add_argument("--judges", type=int, default=10)
    parser.add_argument("--verdicts", type=int, default=20, help="for each judge")
    parser.add_argument("--seconds", type=float, default=10, help="that a judge takes for a question, on average")
    args = parser.parse_args()
    names = [f"judge-{number}" for number in range(args.judges)]
    options = [f"--judge={name}" for name in names] + [f"--source={source}" for source in args.sources or SOURCES[:2]]
    with tempfile.TemporaryDirectory() as run:
        with LAB["served"](run, "squad:train", f"--data-dir={args.data_dir}", *options) as (_, links):
            with ThreadPoolExecutor(len(names)) as pool:
                own = pool.map(lambda name: judge(name, links[name], args.verdicts, args.seconds), names)
            done, lag = [each for some in own for each in some], LAB["call"](links["Owner"])[1]["lag"]
        events = map(json.loads, Path(run, "events.jsonl").read_bytes().splitlines())  # after a kill
        kept = Counter((event["judge"], event["query"]) for event in events if "judge" in event)
    sent = Counter((name, query) for name, query, _ in done)
    median, high, longest = np.percentile([wait for *_, wait in done], [50, 95, 100])
    print(f"{sent.total()} verdicts: {(sent - kept).total()} lost, {(kept - sent).total()} doubled")
    print(f"Waits in ms: median {median:.0f}, 95th percentile {high:.0f}, longest {longest:.0f}")
    print(f"At the end, learning was {lag} verdicts behind")


if __name__ == "__main__":
    main()
