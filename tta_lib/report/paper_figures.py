"""Figures 3 to 11 of the first paper, from our runs."""

from typing import Any

import pandas as pd
import seaborn

from tta_lib.report.drawing import BAND, POINTS, band, bar_figure, best_source_line, by_target, method_bands
from tta_lib.report.results import Results
from tta_lib.report.style import ORACLE, SERIES, Plot, colour, label, mark_missing, panels

_VERDICTS = (">", "<", "=")
_NOISE_MARKERS = {0.1: "o", 0.3: "^", 0.5: "s"}
_PAIR = ("ucb", "co-ucb")


def noise_transitions(results: Results) -> Plot:
    runs = results.study("noise")
    counts, rates = results.detail("noise", runs), sorted(runs["noise_rate"].unique())
    caption = "Share of each true verdict (row) that became each given verdict (column), over all Co-UCB runs. "
    title = "Noise transitions, as measured"
    with panels(1, len(rates), title, caption + results.scale(runs), size=(2.2, 2.2)) as (figure, axes):
        for ax, rate in zip(axes.flat, rates, strict=True):
            own = counts[counts["noise_rate"] == rate]
            if len(own):
                table = (
                    own.pivot_table("count", "true", "given", "sum")
                    .reindex(index=_VERDICTS, columns=_VERDICTS)
                    .fillna(0)
                )
                seaborn.heatmap(
                    table.div(table.sum(axis=1), axis=0),
                    ax=ax,
                    annot=True,
                    fmt=".2f",
                    cmap="Blues",
                    vmin=0,
                    vmax=1,
                    cbar=False,
                )
                ax.set_yticklabels(_VERDICTS, rotation=0)
            else:
                mark_missing(ax)
            ax.set(title=f"Noise rate {rate:g}", xlabel="Given verdict", ylabel="True verdict")
    return figure


def comparison(results: Results) -> Plot:
    runs = results.study("main", method=("best-source", "bandit", "ucb", "co-ucb", "challenger", "gold"))
    return bar_figure(
        results, runs, "Five-source adaptation", ORACLE + "Challenger and gold labels are not in the paper. "
    )


def preference(results: Results) -> Plot:
    runs = results.study("main", method=("ucb", "ucb-preference", "co-ucb"))
    runs = runs[runs["backbone"].isin(runs["backbone"][runs["method"] == "ucb-preference"])]
    return bar_figure(results, runs, "UCB with preference feedback", "")


def _during(results: Results, targets: slice, title: str) -> Plot:
    noisy = results.study("noise")
    runs = pd.concat([results.study("main", method=_PAIR), noisy[noisy["noise_rate"].isin(_NOISE_MARKERS)]])
    runs = runs[runs["backbone"] == noisy["backbone"].iloc[0]]
    names = runs["target"].unique()
    runs = runs[runs["target"].isin(names[targets] if len(names[targets]) else names[-1:])]

    def draw(ax: Any, own: pd.DataFrame) -> None:
        curves = results.detail("curves", own)
        best_source_line(ax, own)
        method_bands(ax, curves[curves["noise_rate"] == 0], "verdicts", "f1")
        for place, (rate, marker) in enumerate(_NOISE_MARKERS.items(), 1):
            rows = curves[curves["noise_rate"] == rate]
            if len(rows):  # a little apart, so that each range can be told from the others
                rows = rows.assign(verdicts=rows["verdicts"] * (1 - 0.012 * place))
                style = {"marker": marker, "linestyle": ":", "linewidth": 1, "markerfacecolor": "white"}
                band(ax, rows, "verdicts", "f1", colour("co-ucb"), f"Co-UCB, noise {rate:g}", True, **style)

    caption = (
        "F1 of the model that each method would return at that point; before any verdict, that is the first source. "
        "The noisy curves are drawn up to 4% to the left, to keep their ranges apart. "
    )
    return by_target(results, runs, title, caption + BAND, "Verdicts", "Dev F1", draw)


def during_adaptation(results: Results) -> Plot:
    return _during(results, slice(4), "F1 during adaptation")


def during_adaptation_rest(results: Results) -> Plot:
    return _during(results, slice(4, None), "F1 during adaptation, the other targets")


def noise_rate(results: Results) -> Plot:
    def draw(ax: Any, own: pd.DataFrame) -> None:
        best_source_line(ax, own)
        method_bands(ax, own, "noise_rate", "f1", marker="o")

    runs = results.extended("noise", ("co-ucb",))
    runs = pd.concat([runs, results.extended("challenger-noise", ("challenger",))])
    return by_target(results, runs, "F1 against the noise rate", BAND, "Noise rate", "Dev F1", draw)


def source_count(results: Results) -> Plot:
    def draw(ax: Any, own: pd.DataFrame) -> None:
        method_bands(ax, own, "sources", "f1", marker="o")
        ax.set_xticks(sorted(own["sources"].unique()))

    caption = "Each seed draws its own nested subsets of the sources. " + BAND
    return by_target(
        results, results.extended("source-count", _PAIR), "The number of sources", caption, "Sources", "Dev F1", draw
    )


def _case(results: Results) -> tuple[pd.DataFrame, str]:
    """The paper's case is HotpotQA. Without it: the first backbone, on the target where its sources differ most."""
    runs = results.study("main", method=_PAIR)
    done = runs[runs["f1"].notna()] if runs["f1"].notna().any() else runs
    backbone = done["backbone"].iloc[0]
    transfer = results.detail("transfer").query("backbone == @backbone")
    transfer = transfer[transfer["target"].isin(done["target"])]
    target = transfer.groupby("target")["f1"].std().idxmax() if len(transfer) else done["target"].iloc[0]
    target = "mrqa-hotpotqa" if "mrqa-hotpotqa" in set(done["target"]) else target
    return runs[(runs["backbone"] == backbone) & (runs["target"] == target)], label(target)


def _seed_bars(ax: Any, values: pd.DataFrame, method: str) -> None:
    """`values` has a row for each bar and a column for each seed."""
    names = [" + ".join(map(label, name.split(" + "))) for name in values.index]
    ax.barh(names, values.mean(axis=1), color=colour(method), height=0.7)
    for seed in values:
        ax.scatter(values[seed], names, s=9, color="white", edgecolors="black", linewidths=0.5, zorder=3)
    ax.invert_yaxis()


def rewards_and_counts(results: Results) -> Plot:
    runs, target = _case(results)
    title = f"Mean rewards and chosen counts on {target}"
    with panels(2, 2, title, POINTS + results.scale(runs), size=(4.2, 2.4)) as (figure, axes):
        for (left, right), method in zip(axes, _PAIR, strict=True):
            arms, choices = (results.detail(table, runs[runs["method"] == method]) for table in ("arms", "choices"))
            left.set(title=label(method), xlabel="Mean reward", ylabel="Source")
            right.set(title=label(method), xlabel="Instances", ylabel="Source" if method == "ucb" else "Pair")
            if not len(arms):
                mark_missing(left)
                mark_missing(right)
                continue
            _seed_bars(left, arms.pivot_table("mean", "source", "seed", "last", sort=False), method)
            _seed_bars(right, choices.pivot_table("count", "sources", "seed", sort=False).fillna(0), method)
    return figure


def reward_over_time(results: Results) -> Plot:
    runs, target = _case(results)
    with panels(1, 2, f"Mean reward over time on {target}", BAND + results.scale(runs), size=(4.2, 2.6)) as (
        figure,
        axes,
    ):
        for ax, method in zip(axes.flat, _PAIR, strict=True):
            arms = results.detail("arms", runs[runs["method"] == method])
            ax.set(title=label(method), xlabel="Verdicts", ylabel="Mean reward")
            if not len(arms):
                mark_missing(ax)
                continue
            for shade, (source, own) in zip(SERIES, arms.groupby("source", sort=False), strict=False):
                band(ax, own, "verdicts", "mean", shade, f"Source: {label(source)}")
    return figure
