"""How the first paper's claims change with the length of the stream, and why."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from tta_lib.report import plots
from tta_lib.report.figures.chart import BAND, Chart, NamedFigure, Panel
from tta_lib.report.figures.kinds import KEYS
from tta_lib.report.results import PANEL, Results
from tta_lib.report.stats.comparisons import first_parameters
from tta_lib.report.stats.findings import f1_difference

_NOISY = "noisy"
# Each claim that is a difference in F1: its number, and the two methods.
_EFFECTS = (
    (1, "ucb", "best-source"), (1, "co-ucb", "best-source"), (2, "co-ucb", "bandit"), (2, "co-ucb", "ucb"),
    (2, "ucb", "bandit"), (4, "co-ucb", _NOISY), (5, "co-ucb", "co-ucb-no-collab"), (5, "ucb", "co-ucb-no-collab"),
    (9, "co-ucb", "ucb-preference"),
)  # fmt: skip
_TAUGHT = {"f1": "Dev F1", "winner_exact": "Share of winners that are right", "shown_words": "Words in a shown answer"}


def _series(results: Results) -> pd.Series:
    """By run. A backbone's targets are averaged where their streams are equally long, and so share their points."""
    runs = results.study("main").dropna(subset=["f1"])
    names: dict[tuple[str, ...], str] = {}
    for (folder, backbone, _), own in runs.groupby(["folder", "backbone", "stream_length"], sort=False):
        targets = list(own["target"].unique())
        name = results.label(targets[0]) if len(targets) == 1 else f"{len(targets)} targets"
        names |= {(folder, backbone, target): f"{results.setup(folder, backbone)}, {name}" for target in targets}
    return pd.Series([names.get(tuple(key)) for key in results.runs[PANEL].values], results.runs["run"])


def _effects(results: Results) -> Iterator[dict[str, Any]]:
    noise, series = results.study("noise")["noise_rate"].max(), _series(results)
    scored = results.detail("curves", results.study("main")).query("verdicts > 0")
    for verdicts in sorted(set(scored["verdicts"].astype(int))):
        then = results.at(verdicts)
        runs = first_parameters(then.study("main", "noise"))
        runs = runs[runs["noise_rate"].isin([0, noise]) & runs["run"].isin(then.question_f1)]
        role = runs["method"].mask(runs["noise_rate"] > 0, runs["method"].map({"co-ucb": _NOISY}))
        for name, own in runs.groupby(runs["run"].map(series), sort=False):
            for claim, first, second in _EFFECTS:
                if effect := f1_difference(then, *(own[role[own.index] == each] for each in (first, second))):
                    other = f"the same at noise {noise:g}" if second == _NOISY else results.label(second)
                    labels = {"claim": claim, "comparison": f"{results.label(first)} − {other}", "series": name}
                    yield (
                        labels | {"verdicts": verdicts} | dict(zip(("difference", "low", "high"), effect, strict=True))
                    )


@NamedFigure
def claims_by_verdicts(results: Results) -> Chart | None:
    if results.tables["curve_questions"].empty or (data := pd.DataFrame(_effects(results))).empty:
        return None

    def draw(rows: pd.DataFrame, ax: Any, **look: Any) -> None:
        ax.axhline(0, color="black", linewidth=0.6)
        plots.curves(rows, "verdicts", "difference", "series", ax=ax, log=True, legend=False, **look)

    data = data.sort_values("claim", kind="stable", ignore_index=True)
    panels = [
        Panel(f"Claim {claim}: {comparison}", rows, draw)
        for (claim, comparison), rows in data.groupby(["claim", "comparison"], sort=False)
    ]
    caption = "Differences in dev F1. Bands are 95% intervals from a paired bootstrap over dev questions and seeds. "
    caption += results.scale(results.study("main"))
    return Chart("The paper's claims against the number of verdicts", caption, data, panels, coloured_by="series")


@NamedFigure
def what_winners_teach(results: Results) -> Chart | None:
    runs = results.featured("ucb", "co-ucb", "co-ucb-no-collab", own=True)
    runs = runs[runs["target"].isin(results.in_order(runs["target"])[:1])]
    other_judges = results.study("judges", method="co-ucb").merge(runs[[*PANEL, "planned_length"]].drop_duplicates())
    runs = results.labelled(pd.concat([runs, other_judges]).drop_duplicates("run"))
    if (traces := results.detail("traces", runs).dropna(subset=["shown_words"])).empty:
        return None
    data = pd.concat([results.detail("curves", runs).query("verdicts > 0"), traces], ignore_index=True)
    data = data[[*KEYS, "verdicts", *_TAUGHT, "gold_words"]]

    def draw(rows: pd.DataFrame, ax: Any, y: str, labels: Any, **look: Any) -> None:
        plots.curves(rows, "verdicts", y, "series", ax=ax, legend=False, labels=_TAUGHT | (labels or {}), **look)
        if y == "shown_words":
            ax.axhline(rows["gold_words"].mean(), color="black", linewidth=0.8, linestyle=":", label="Gold answers")

    panels = [
        Panel(f"{results.setup(*key[:2])}, {results.label(key[2])}", rows, partial(draw, y=y))
        for key, rows in data.groupby(PANEL, sort=False)
        for y in _TAUGHT
    ]
    caption = "The paper's methods imitate each winning answer, right or not. "
    caption += "Shares and words are means over each twentieth of the stream. "
    return Chart("What the winners teach", caption + BAND + results.scale(runs), data, panels, most_columns=3)
