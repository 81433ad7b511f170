"""Figures 2 to 4 of the second paper."""

from typing import Any

import pandas as pd

from tta_lib.report import plots
from tta_lib.report.figures.chart import BAND, Chart, NamedFigure, Panel
from tta_lib.report.results import Results
from tta_lib.report.stats.robustness import AVERAGE, run_scores, scale


def _chart(results: Results, intervention: str, title: str) -> Chart | None:
    scores = run_scores(results)
    if (intervention == "own") != ("own" in set(scores["intervention"])):
        return None
    scores = scores[scores["intervention"] == intervention]
    data = scores[scores["eval_set"] == AVERAGE].rename(columns={"score": "shifted"}).drop(columns="eval_set")
    data["series"], panels = data["variant"].map(results.label), []
    for (task, name), own in data.groupby(["task", "train_set"], sort=False):
        sets = scores["eval_set"][(scores["train_set"] == name) & (scores["eval_set"] != AVERAGE)].unique()
        panels.append(Panel(f"Trained on {results.label(name)} ({results.label(task)})", own, _efficiency))
        panels.append(Panel(f"Shifted to {', '.join(map(results.label, sets))}", own, _robustness))
    caption = (BAND + "Dots are single runs. Scores are F1 for QA, and accuracy otherwise. ") * bool(panels)
    panels = panels or [Panel("", data, _efficiency)]
    return Chart(title, caption + scale(results, intervention), data, panels, (2.6, 1.75), 2, coloured_by="variant")


def _efficiency(rows: pd.DataFrame, ax: Any, palette: Any, **look: Any) -> None:
    if len(trained := rows[rows["train_size"] > 0]):
        plots.curves(trained, "train_size", "inside", "series", ax=ax, palette=palette, log=True, legend=False, **look)
    for name, untrained in rows[rows["train_size"] == 0].groupby("series"):
        ax.axhline(untrained["inside"].mean(), color=palette[name], linestyle=":", label=name)


def _robustness(rows: pd.DataFrame, ax: Any, palette: Any, **look: Any) -> None:
    means = rows.groupby(["series", "train_size"], sort=False)[["inside", "shifted"]].mean().reset_index()
    plots.curves(means, "inside", "shifted", "series", ax=ax, palette=palette, legend=False, **look)
    ax.scatter(rows["inside"], rows["shifted"], color=[palette[name] for name in rows["series"]], s=5, alpha=0.45, lw=0)


@NamedFigure
def prompting(results: Results) -> Chart | None:
    return _chart(results, "prompting", "Prompting")


@NamedFigure
def size(results: Results) -> Chart | None:
    return _chart(results, "size", "Model size")


@NamedFigure
def pretraining(results: Results) -> Chart | None:
    return _chart(results, "pretraining", "Amount of pre-training")


@NamedFigure
def own(results: Results) -> Chart | None:
    return _chart(results, "own", "Sample efficiency and robustness")
