"""Pictures of a single run, from its summary."""

from collections.abc import Mapping
from typing import Any

from tta_lib.names import short_name
from tta_lib.report.style import SERIES, Plot, colour, label, mark_missing, panels


def _generated(spec: str) -> str:
    return " Generated demo data." if spec.startswith("demo-") else ""


def training(summary: Mapping[str, Any]) -> Plot:
    settings = summary["settings"]
    title = "Training loss" + (f"; dev F1 {summary['f1']:.1f}" if "f1" in summary else "")
    caption = (
        f"{short_name(settings['backbone'])} on {summary['examples']:,} examples of {short_name(settings['train'])}, "
        f"{settings['epochs']} epochs, seed {settings['seed']}.{_generated(settings['train'])}"
    )
    with panels(1, 1, title, caption, size=(6.5, 2.4)) as (figure, axes):
        axes[0, 0].plot(summary["losses"], color=SERIES[0], linewidth=0.8)
        axes[0, 0].set(xlabel="Step", ylabel="Loss")
    return figure


def adaptation(summary: Mapping[str, Any]) -> Plot:
    settings, method = summary["settings"], summary["method"]
    title = f"{label(method)}: {summary['f1']:.1f} F1; best source {summary['best_source_f1']:.1f}"
    caption = (
        f"{len(settings['sources'])} sources, {summary['stream_length']:,} instances of "
        f"{short_name(settings['stream'])}, "
        f"{summary['dev_size']:,} dev questions, {settings['protocol']} protocol, seed {settings['seed']}."
        + _generated(settings["stream"])
    )
    with panels(1, 2, title, caption, size=(4.2, 2.5)) as (figure, axes):
        left, right = axes[0]
        curve, trace = summary["curve"], summary.get("trace", [])
        left.plot([point["verdicts"] for point in curve], [point["f1"] for point in curve], "o-", color=colour(method))
        left.axhline(summary["best_source_f1"], color=colour("best-source"), linestyle="--")
        left.set(xlabel="Verdicts", ylabel="Dev F1")
        for source in trace[0]["means"] if trace else ():
            name = f"{int(source) + 1}: {short_name(settings['sources'][int(source)])}"
            steps, means = [point["verdicts"] for point in trace], [point["means"][source] for point in trace]
            right.plot(steps, means, color=SERIES[int(source) % len(SERIES)], label=name)
        right.set(xlabel="Verdicts", ylabel="Mean reward")
        if not trace:
            mark_missing(right, "no feedback used")
    return figure


def robustness(summary: Mapping[str, Any]) -> Plot:
    settings, scores = summary["settings"], summary["scores"]
    caption = (
        f"{short_name(settings['backbone'])}, {settings['adapter']}, on {summary['examples']:,} examples of "
        f"{short_name(settings['train'])}, seed {settings['seed']}.{_generated(settings['train'])}"
    )
    with panels(1, 1, "In and out of distribution", caption, size=(6.5, 2.2)) as (figure, axes):
        shades = [SERIES[not row["in_distribution"]] for row in scores]
        axes[0, 0].bar([label(row["eval_set"]) for row in scores], [row["score"] for row in scores], color=shades)
        axes[0, 0].set(xlabel="Evaluation set", ylabel="F1" if settings["task"] == "qa" else "Accuracy")
    return figure
