"""Figures that the first paper does not have."""

from typing import Any

import pandas as pd
import seaborn
from matplotlib.ticker import NullFormatter

from tta_lib.report.drawing import BAND, band, bar_figure, best_source_line, by_target, method_bands
from tta_lib.report.results import Results
from tta_lib.report.style import Plot, colour, in_order, label, mark_missing, panels


def transfer(results: Results) -> Plot:
    runs = results.study("main", method="best-source")
    backbones = list(runs.groupby("backbone", sort=False))
    caption = "Dev F1 of each source before any adaptation. A target's own source is never in its pool. "
    with panels(1, len(backbones), "Sources on targets", caption + results.scale(runs), size=(4.6, 3.3)) as (
        figure,
        axes,
    ):
        for ax, (backbone, own) in zip(axes.flat, backbones, strict=True):
            scores = results.detail("transfer", own)
            if len(scores):
                targets = list(own["target"].unique())
                table = scores.pivot_table("f1", "source", "target", sort=False)
                table = table.reindex(index=list(dict.fromkeys([*targets, *table.index])), columns=targets)
                table = table.rename(index=label, columns=label)
                seaborn.heatmap(table, ax=ax, annot=True, fmt=".1f", cmap="cividis", cbar_kws={"label": "Dev F1"})
                ax.tick_params(axis="y", rotation=0)
                ax.tick_params(axis="x", rotation=30)
            else:
                mark_missing(ax)
            ax.set(title=label(backbone), xlabel="Target", ylabel="Source")
    return figure


def regret(results: Results) -> Plot:
    def draw(ax: Any, own: pd.DataFrame) -> None:
        method_bands(ax, results.detail("traces", own), "verdicts", "regret")

    caption = (
        "Against the best source in hindsight, with the unadapted sources' rewards on the dev set. UCB's regret "
        "(Eq. 2) and Co-UCB's (Eq. 3) are on different scales: read their shapes. "
    )
    runs = results.study("main", method=("ucb", "co-ucb"))
    return by_target(results, runs, "Cumulative regret", caption + BAND, "Verdicts", "Regret", draw)


def gold_ceiling(results: Results) -> Plot:
    runs = results.study("main", method=("best-source", "co-ucb", "challenger", "gold"))
    runs = runs[runs["backbone"].isin(runs["backbone"][runs["method"] == "gold"])]
    caption = "The gold-label run fine-tunes the best source for one pass on the same stream with its answers. "
    return bar_figure(results, runs, "Feedback against gold labels", caption)


def feedback_efficiency(results: Results) -> Plot:
    def draw(ax: Any, own: pd.DataFrame) -> None:
        best_source_line(ax, own)
        method_bands(ax, results.detail("curves", own).query("verdicts > 0"), "verdicts", "f1", marker="o")
        ax.set_xlim(left=0)

    runs = results.study("main", method=("co-ucb", "challenger"))
    caption = "Every verdict counts, those spent on choosing a source included. " + BAND
    return by_target(results, runs, "F1 against the number of verdicts", caption, "Verdicts", "Dev F1", draw)


def drift(results: Results) -> Plot:
    runs = results.study("drift")
    cells = list(runs.groupby(["backbone", "target", "drift"], sort=False))
    caption = (
        f"F1 of the served answer on the stream itself, in blocks of a twentieth. The first domain is "
        f"{label(results.facts.get('first_domain', ''))}; both domains have a source in the pool, which has not seen "
        "these questions. "
    )
    with panels(1, len(cells), "Streams that drift", caption + BAND + results.scale(runs), size=(4.4, 2.7)) as (
        figure,
        axes,
    ):
        for ax, ((backbone, target, kind), own) in zip(axes.flat, cells, strict=True):
            change = "switch to" if kind == "switch" else "mixed with"
            ax.set(title=f"{label(backbone)}, {change} {label(target)}", xlabel="Verdicts", ylabel="Online F1")
            traces = results.detail("traces", own)
            method_bands(ax, traces, "verdicts", "online_f1") if len(traces) else mark_missing(ax)
            if kind == "switch" and len(traces):
                ax.axvline(own["stream_length"].max() / 2, color="black", linewidth=0.8, linestyle=":", label="Switch")
    return figure


def source_size(results: Results) -> Plot:
    def draw(ax: Any, own: pd.DataFrame) -> None:
        band(
            ax,
            own,
            "source_size",
            "best_source_f1",
            colour("best-source"),
            label("best-source"),
            linestyle="--",
            marker="o",
        )
        method_bands(ax, own, "source_size", "f1", marker="o")
        sizes = sorted(own["source_size"].unique())
        ax.set_xscale("log")
        ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
        ax.xaxis.set_minor_formatter(NullFormatter())

    runs = results.extended("source-size", ("co-ucb", "challenger"))
    caption = (
        "The distance above the dashed line is what feedback gained. A domain with fewer examples uses all it has. "
    )
    title = "Do sources trained on less adapt better?"
    return by_target(results, runs, title, caption + BAND, "Training examples for each source", "Dev F1", draw)


def own_sweep(results: Results) -> Plot:
    def draw(ax: Any, own: pd.DataFrame) -> None:
        curves = results.detail("curves", own)
        best_source_line(ax, own)
        for method in in_order(curves["method"]):
            for place, (variant, rows) in enumerate(curves[curves["method"] == method].groupby("variant", sort=False)):
                name = label(method) + (f" ({variant})" if variant else "")
                dashes = "-" if not place else (0, (place * 2, 1.5))
                band(ax, rows, "verdicts", "f1", colour(method, own["method"]), name, linestyle=dashes, marker="o")

    return by_target(results, results.study("sweep"), "F1 during adaptation", BAND, "Verdicts", "Dev F1", draw)
