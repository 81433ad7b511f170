"""Learning from the 1,819 ratings that people gave in the study of Gao et al. (2023). See docs/results.md.

python scripts/logged_feedback.py SOURCE WORK_FOLDER [--data-dir DIR]

It resumes from WORK_FOLDER, and writes results/feedback/ when all is done.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tta_lib import Example, Reader, Session
from tta_lib.data import qa_from_hf
from tta_lib.data.downloads import fetch
from tta_lib.data.metrics import score_answer
from tta_lib.disk import write_json
from tta_lib.intervals import paired_bootstrap

ABSTAINED = "[Unanswerable given the paragraph below]"
VARIANTS = {  # the method, and the ratings that it passes over
    "arbiter": ("arbiter", ()),
    "challenger": ("challenger", ()),
    "approved rows": ("challenger", ("Partially Correct", "Wrong")),
}
COMPARED = [*((variant, "before") for variant in VARIANTS), ("arbiter", "challenger"), ("challenger", "approved rows")]
RATES, TUNING_ROWS, TUNING_QUESTIONS = (2.5e-5, 1e-4), 320, 200


def unlogged(name: str, data_dir: str, log: pd.DataFrame) -> list[Example]:
    """A file's labelled questions, without those that the log also has."""
    logged = set(log["question"].str.strip().str.casefold())
    return [e for e in qa_from_hf.read(fetch(name, data_dir)) if e.question.strip().casefold() not in logged]


def scores(
    work: Path, source: str, questions: list[Example], log: Any = None, variant: str = "", rate: float = 0
) -> Any:
    """Each question's F1 after learning from `log`, or before without one."""
    if not (path := work / "f1.json").exists():
        if log is None:
            spans = Reader.load(source, abstain=True).answer(questions)
        else:
            method, skipped = VARIANTS[variant]
            with Session.open(work, [source], method, abstain=True, learning_rate=rate, fsync=False) as session:
                session.learn_from(log, words=dict.fromkeys(skipped, "skip"), no_answer=ABSTAINED)
                session.flush()
                spans = session.answer(questions)
        write_json(
            path, {"f1": [100 * score_answer(e, span.text)[1] for e, span in zip(questions, spans, strict=True)]}
        )
    return np.array(json.loads(path.read_bytes())["f1"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("work", type=Path)
    parser.add_argument("--data-dir", default="")
    parser.add_argument("--only", choices=VARIANTS, help="one variant, to run them side by side first")
    args = parser.parse_args()
    log = pd.read_json(fetch("feedback/train-data-round1to9.jsonl.gz", args.data_dir), lines=True, dtype=False)
    dev, test = (unlogged(name, args.data_dir, log) for name in qa_from_hf.FILES)
    tuning, after = [], {}
    for variant in [args.only] if args.only else VARIANTS:
        folder, tried = args.work / variant, {}
        for rate in RATES:
            tried[rate] = scores(
                folder / f"{rate:g}", args.source, dev[:TUNING_QUESTIONS], log[:TUNING_ROWS], variant, rate
            ).mean()
            tuning.append({"variant": variant, "learning_rate": rate, "dev_f1": tried[rate]})
        after[variant] = scores(folder / "final", args.source, test, log, variant, max(tried, key=tried.__getitem__))
    after = {"before": scores(args.work / "before", args.source, test), **after}
    if args.only:
        return
    unanswerable = np.array([example.unanswerable for example in test])
    parts = {"all": np.ones_like(unanswerable), "answerable": ~unanswerable, "unanswerable": unanswerable}
    results = []
    for part, chosen in parts.items():
        for new, old in COMPARED:
            gain = paired_bootstrap([(after[new] - after[old])[None, chosen]])
            f1 = {"f1": after[new][chosen].mean(), "baseline_f1": after[old][chosen].mean()}
            results.append(
                {"questions": part, "count": chosen.sum(), "variant": new, "baseline": old, **f1, **gain._asdict()}
            )
    out = Path("results/feedback")
    out.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(tuning).round({"dev_f1": 2}).to_csv(out / "tuning.csv", index=False)
    pd.DataFrame(results).rename(columns={"mean": "difference"}).round(2).to_csv(out / "scores.csv", index=False)
    print((out / "tuning.csv").read_text(), (out / "scores.csv").read_text(), sep="\n")


if __name__ == "__main__":
    main()
