"""Pictures of a single run, from its summary."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from tta_lib.names import distinct_names, label, short_name
from tta_lib.report import plots
from tta_lib.report.figures.chart import Chart, Panel
from tta_lib.report.style import Plot, colour


def _generated(spec: str) -> str:
    return " Generated demo data." if spec.startswith("demo-") else ""


def _trained(summary: Mapping[str, Any], title: str, panel: Panel, labels: Mapping[str, str]) -> Plot:
    settings = summary["settings"]
    caption = (
        f"{short_name(settings['backbone'])} on {summary['examples']:,} examples of {short_name(settings['train'])}, "
        f"{settings['epochs']} epochs, seed {settings['seed']}.{_generated(settings['train'])}"
    )
    return Chart(title, caption, panel.rows, [panel], (3, 2)).plot(labels=labels)


def training(summary: Mapping[str, Any]) -> Plot:
    losses = pd.DataFrame(enumerate(summary["losses"], 1), columns=["step", "loss"])
    title = "Training loss" + (f"; dev F1 {summary['f1']:.1f}" if "f1" in summary else "")
    return _trained(summary, title, Panel("", losses, partial(plots.curves, x="step", y="loss")), {})


def robustness(summary: Mapping[str, Any]) -> Plot:
    panel = Panel(
        summary["settings"]["adapter"], pd.DataFrame(summary["scores"]), partial(plots.bars, x="eval_set", y="score")
    )
    labels = {"eval_set": "Evaluation set", "score": "F1" if summary["settings"]["task"] == "qa" else "Accuracy"}
    return _trained(summary, "In and out of distribution", panel, labels)


def adaptation(summary: Mapping[str, Any]) -> Plot:
    settings, method = summary["settings"], summary["method"]
    names = distinct_names(settings["sources"])
    rewards = pd.DataFrame(
        {
            "verdicts": point["verdicts"],
            "series": f"{int(arm) + 1}: {names[settings['sources'][int(arm)]]}",
            "mean": mean,
        }
        for point in summary.get("trace", ())
        for arm, mean in point["means"].items()
    )

    def scores(rows: pd.DataFrame, ax: Any, **look: Any) -> None:
        plots.curves(rows, "verdicts", "f1", ax=ax, palette=[colour(method)])
        ax.axhline(summary["best_source_f1"], color=colour("best-source"), linestyle="--", label=label("best-source"))

    panels = [Panel("", pd.DataFrame(summary["curve"]), scores)]
    panels += [Panel("", rewards, partial(plots.curves, x="verdicts", y="mean", hue="series", legend=False))] * bool(
        len(rewards)
    )
    caption = (
        f"{len(settings['sources'])} sources; a stream of {summary['stream_length']:,} verdicts on "
        f"{short_name(settings['stream'])}, scored on {summary['dev_size']:,} dev questions; "
        f"{settings['protocol']} protocol; seed {settings['seed']}.{_generated(settings['stream'])}"
    )
    title = f"{label(method)}: {summary['f1']:.1f} F1; best source {summary['best_source_f1']:.1f}"
    return Chart(title, caption, rewards, panels, (2.6, 2), coloured_by="series").plot()
