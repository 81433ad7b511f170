"""Figures 3 to 11 of the first paper, from our runs."""

from functools import partial
from typing import Any

import pandas as pd

from tta_lib.report import plots
from tta_lib.report.figures.chart import BAND, POINTS, Chart, NamedFigure, Panel
from tta_lib.report.figures.kinds import bars_by_target, curves_by_target
from tta_lib.report.results import PANEL, Results

_PAIR = ("ucb", "co-ucb")


@NamedFigure
def noise_transitions(results: Results) -> Chart:
    runs = results.study("noise", method="co-ucb")
    runs = runs if len(runs) else results.study("noise")
    counts = results.detail("noise", runs).groupby(["noise_rate", "true", "given"])["count"].sum()
    every = pd.MultiIndex.from_product([counts.index.unique(0), *[[">", "<", "="]] * 2], names=counts.index.names)
    data = counts.reindex(every, fill_value=0).reset_index()
    data["share"] = data["count"] / data.groupby(["noise_rate", "true"])["count"].transform("sum")

    def draw(rows: pd.DataFrame, palette: Any, **look: Any) -> None:
        plots.heatmap(rows, "given", "true", "share", palette=palette or "Blues", digits=2, vmin=0, vmax=1, **look)

    rates = sorted(runs["noise_rate"].unique())
    panels = [Panel(f"Noise rate {rate:g}", data[data["noise_rate"] == rate], draw) for rate in rates]
    caption = (
        "The share of each true verdict that became each given verdict. The first answer is better (>), worse (<) "
        "or as good (=). "
    )
    return Chart("Noise transitions, as measured", caption + results.scale(runs), data, panels, (1.55, 1.45))


@NamedFigure
def comparison(results: Results) -> Chart | None:
    runs = results.featured("best-source", "bandit", "ucb", "co-ucb", "challenger", "gold", own=True)
    counts = runs["sources"].dropna().unique()
    return bars_by_target(results, runs, "F1 after adaptation" + f", from {counts[0]:.0f} sources" * (len(counts) == 1))


@NamedFigure
def preference(results: Results) -> Chart | None:
    runs = results.featured("ucb", "ucb-preference", "co-ucb", own=True)
    runs = runs[runs["backbone"].isin(runs["backbone"][runs["method"] == "ucb-preference"])]
    return bars_by_target(results, runs, "UCB with preference feedback")


def _during(results: Results, rest: bool) -> Chart | None:
    """As in the paper: four targets in Figure 5 and the rest in Figure 11, which takes the next backbone if none is."""
    noisy = results.study("noise")
    if "noise_rate" not in results.chosen:
        noisy = noisy[noisy["noise_rate"].isin(sorted(noisy["noise_rate"].unique())[:3])]
    runs = pd.concat([results.featured(*_PAIR, own=True), noisy]).drop_duplicates("run")
    if runs.empty:
        return None
    backbone = (noisy if len(noisy) else runs)["backbone"].iloc[0]
    first, targets = runs[runs["backbone"] == backbone], results.in_order(runs["target"])
    shown = first[first["target"].isin(targets[4:] if rest else targets[:4])]
    caption = "F1 of the model that each method would return at that point; before any verdict, the first source. "
    if shown.empty:
        shown = runs[runs["backbone"] != backbone]
    if shown.empty:
        shown, caption = (
            first[first["target"] == targets[-1]],
            "There are no further targets, so this repeats the last. ",
        )
    return curves_by_target(
        results, results.labelled(shown), "curves", "verdicts", "f1", "F1 during adaptation", caption
    )


@NamedFigure
def during_adaptation(results: Results) -> Chart | None:
    return _during(results, rest=False)


@NamedFigure
def during_adaptation_rest(results: Results) -> Chart | None:
    return _during(results, rest=True)


def _along(results: Results, studies: tuple[str, ...], x: str) -> pd.DataFrame:
    """Side studies that vary `x`, with the main study's runs of the same methods."""
    runs = [results.extended(study, tuple(results.study(study)["method"])) for study in studies]
    return results.labelled(pd.concat(runs).drop_duplicates("run"), but=[x])


@NamedFigure
def noise_rate(results: Results) -> Chart | None:
    results = results.as_long_as("noise")
    runs = _along(results, ("noise", "challenger-noise"), "noise_rate")
    return curves_by_target(results, runs, "runs", "noise_rate", "f1", "F1 against the noise rate")


@NamedFigure
def source_count(results: Results) -> Chart | None:
    runs, caption = _along(results, ("source-count",), "sources"), "Each seed draws its own nested subsets of sources. "
    return curves_by_target(results, runs, "runs", "sources", "f1", "F1 against the number of sources", caption)


def _case(results: Results) -> tuple[pd.DataFrame, str]:
    """The paper's case is HotpotQA. Without it: the first backbone, on the target where its sources differ most."""
    runs = results.labelled(results.featured(*_PAIR, own=True).merge(results.study("main")[["run"]]))
    done = runs[runs["run"].isin(results.tables["arms"]["run"])]
    runs = done if len(done) else runs
    runs = runs[(runs[PANEL[:2]] == runs[PANEL[:2]].iloc[0]).all(axis=1)]
    spread = results.detail("transfer").merge(runs[PANEL].drop_duplicates()).groupby("target")["f1"].std().dropna()
    target = spread.idxmax() if len(spread) else runs["target"].iloc[0]
    target = "mrqa-hotpotqa" if "mrqa-hotpotqa" in set(runs["target"]) else target
    return runs[runs["target"] == target], results.label(target)


@NamedFigure
def rewards_and_counts(results: Results) -> Chart:
    runs, target = _case(results)
    keys, panels = ["backbone", "target", "method", "series", "seed"], []
    arms = results.detail("arms", runs).groupby([*keys, "source"], sort=False)["mean"].last().reset_index()
    choices = results.detail("choices", runs)

    def draw(rows: pd.DataFrame, palette: Any, value: str, **look: Any) -> None:
        named = rows.assign(source=[" + ".join(map(results.label, name.split(" + "))) for name in rows["source"]])
        plots.bars(named, "source", value, horizontal=True, palette=[palette[rows["series"].iloc[0]]], **look)

    for series in runs["series"].unique():
        own = choices[choices["series"] == series].rename(columns={"sources": "source"})
        # A seed that never chose a pair chose it zero times.
        counts = own[keys].drop_duplicates().merge(own[["source"]].drop_duplicates(), how="cross")
        counts = counts.merge(own[[*keys, "source", "count"]], how="left").fillna({"count": 0})
        panels += [Panel(series, rows, partial(draw, value=value))
                   for rows, value in ((arms[arms["series"] == series], "mean"), (counts, "count"))]  # fmt: skip
    data = pd.concat([panel.rows for panel in panels], ignore_index=True)
    size = (3.0, 0.75 + 0.13 * max(3, *(panel.rows["source"].nunique() for panel in panels)))
    return Chart(f"Mean rewards and chosen counts on {target}", POINTS + results.scale(runs), data, panels, size, 2)


@NamedFigure
def reward_over_time(results: Results) -> Chart:
    runs, target = _case(results)
    arms = results.detail("arms", runs)
    data = arms[["backbone", "target", "method", "seed", "source", "verdicts", "mean"]]
    data = data.assign(series=[f"Source: {results.label(source)}" for source in data["source"]])
    draw = partial(plots.curves, x="verdicts", y="mean", hue="series", legend=False)
    panels = [Panel(series, data[arms["series"] == series], draw) for series in runs["series"].unique()]
    return Chart(f"Mean reward over time on {target}", BAND + results.scale(runs), data, panels, coloured_by="source")
