"""Runs by who judged them."""

import pandas as pd

from tta_lib.report.results import Results

UNJUDGED = {"best-source": "none", "gold": "labels"}
"""What stands in a judge's place, for the methods that ask none."""


def judge_of(runs: pd.DataFrame) -> pd.Series:
    """Each run's judge in words."""
    noise = runs["noise_rate"].map(lambda rate: f", noise {rate:g}" * bool(rate))
    return runs["method"].map(UNJUDGED).fillna(runs["user"] + noise)


def labelled_by_judge(results: Results, runs: pd.DataFrame) -> pd.DataFrame:
    """With a `judge` column, and a `series` that leaves the judge out."""
    gold, hidden = runs["method"] == "gold", ["user", "noise_rate"]
    # Apart, as gold labels have shorter streams, and every other row would then state its length.
    labels = results.labelled(runs[gold], but=[*hidden, "planned_length"])
    labels["series"] = [f"{run.series}, {run.planned_length:,.0f} questions" for run in labels.itertuples()]
    runs = pd.concat([own for own in (results.labelled(runs[~gold], but=hidden), labels) if len(own)])
    return runs.assign(judge=judge_of(runs))


def for_each_judge(results: Results, rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """A title and the rows for each backbone and judge. Rows without a judge stand beside each."""
    unjudged = list(UNJUDGED.values())
    return [
        (f"{results.setup(*key)}, judge: {judge}", own[own["judge"].isin([judge, *unjudged])])
        for key, own in rows.groupby(["folder", "backbone"], sort=False)
        for judge in own["judge"].unique()
        if judge not in unjudged
    ]
