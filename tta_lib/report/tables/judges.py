"""What each method gains under each kind of judge."""

import numpy as np
import pandas as pd

from tta_lib.intervals import Interval
from tta_lib.report.judged import judge_of, labelled_by_judge
from tta_lib.report.results import PANEL, Results
from tta_lib.report.stats.comparisons import estimate
from tta_lib.report.stats.findings import written
from tta_lib.report.tables.table import Table

SEEDS_ONLY = ", seeds only"


def gains(results: Results) -> pd.DataFrame:
    """The study's runs, with their gain over the best source, and that source's own run as `run_other`."""
    runs, keys = results.study("judges"), [*PANEL, "best_source_f1"]
    sources = results.runs.query("method == 'best-source' and status == 'finished'").drop_duplicates(keys)
    if (runs := runs[runs["method"] != "best-source"]).empty:
        return runs
    runs = labelled_by_judge(results, runs).merge(sources[[*keys, "run"]], on=keys, how="left", suffixes=("", "_other"))
    return runs.assign(f1_other=runs["best_source_f1"], gain=runs["f1"] - runs["best_source_f1"])


def _after_a_tenth(results: Results, runs: pd.DataFrame) -> pd.Series:
    """The gain at the first evaluation from a tenth of the stream on, if that is within an eighth."""
    curves = results.tables["curves"].merge(runs[["run", "stream_length", "best_source_f1"]])
    early = curves[(curves["verdicts"] / curves["stream_length"]).between(0.1, 0.125)].groupby("run").first()
    return runs["run"].map(early["f1"] - early["best_source_f1"]).astype(float)


def _cell(values: pd.Series) -> str:
    done = values.dropna()
    if done.empty:
        return "missing" * bool(len(values))
    return f"{done.mean():+z.1f}" + f" ({len(done)} of {len(values)})" * (len(done) < len(values))


def gain_by_judge(results: Results) -> Table | None:
    if (runs := gains(results)).empty:
        return None
    runs, rows = runs.assign(tenth=_after_a_tenth(results, runs)), []
    targets, judges = results.in_order(runs["target"]), list(judge_of(results.study("judges")).unique())
    ordered = runs.sort_values("judge", key=lambda column: column.map(judges.index), kind="stable")
    for key, setup in ordered.groupby(["folder", "backbone"], sort=False):
        for (judge, series), own in setup.groupby(["judge", "series"], sort=False):
            whole, found = own["gain"].notna().all(), estimate(own, "f1", results.question_f1, paired=True)
            mean = written(Interval(found["mean"], found["low"], found["high"])).replace(" (+nan to +nan)", "")
            mean += SEEDS_ONLY * ("(" in mean and not found["by_question"])
            tenth = own.groupby("target")["tenth"].mean().mean(skipna=False)
            each = [_cell(own["gain"][own["target"] == target]) for target in targets]
            rows.append(
                (
                    results.setup(*key),
                    judge,
                    series,
                    *each,
                    mean * bool(whole),
                    "" if np.isnan(tenth) else f"{tenth:+z.1f}",
                )
            )
    columns = ["Backbone", "Judge", "Method", *map(results.label, targets), "Mean", "After a tenth"]
    caption = (
        "Dev F1 less the best source's, as a mean over seeds. The mean over a row's targets has a 95% interval from a "
        "paired bootstrap over dev questions and seeds. The last column is that mean after a tenth of the verdicts, "
        "rounded up to a batch. "
    )
    data = runs[[*PANEL, "method", "series", "judge", "seed", "gain", "tenth"]]
    frame = pd.DataFrame(rows, columns=columns)
    if frame["Mean"].str.endswith(SEEDS_ONLY).any():
        caption += 'An interval marked "seeds only" is too narrow: no run of the best source has its starting score. '
    return Table(frame, "Gains under each judge", caption + results.scale(results.study("judges")), data, headings=2)
