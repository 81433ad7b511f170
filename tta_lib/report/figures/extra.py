"""Figures that the first paper does not have."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from tta_lib.report import plots
from tta_lib.report.figures.chart import BAND, Chart, NamedFigure, Panel
from tta_lib.report.figures.kinds import KEYS, bars_by_target, curves_by_target
from tta_lib.report.reading.run_folders import varied_settings
from tta_lib.report.results import PANEL, Results


@NamedFigure
def transfer(results: Results) -> Chart:
    runs = results.ordered(results.study("main"))
    data = results.detail("transfer", runs).groupby([*PANEL, "source"], sort=False)["f1"].mean().reset_index()

    def draw(rows: pd.DataFrame, order: Any, **look: Any) -> None:
        plots.heatmap(
            rows, "target", "source", "f1", order=results.in_order([*data["target"], *data["source"]]), **look
        )

    panels = [
        Panel(results.setup(*key), data[(data[PANEL[:2]] == list(key)).all(axis=1)], draw)
        for key, _ in runs.groupby(PANEL[:2], sort=False)
    ]
    caption = "Dev F1 of each source before any adaptation. A source is never in its own domain's pool. "
    size = (1.2 + 0.33 * data["target"].nunique(), 0.8 + 0.22 * max(3, data["source"].nunique()))
    return Chart("Sources on targets", caption + results.scale(runs), data, panels, size, 2)


@NamedFigure
def regret(results: Results) -> Chart | None:
    caption = (
        "Against the best source in hindsight, with the unadapted sources' rewards on the dev set. Regret for one "
        "answer (Eq. 2) and for a duel (Eq. 3) are on different scales: read their shapes. "
    )
    runs = results.labelled(results.featured("ucb", "co-ucb", own=True))
    return curves_by_target(results, runs, "traces", "verdicts", "regret", "Cumulative regret", caption)


@NamedFigure
def gold_ceiling(results: Results) -> Chart | None:
    runs = results.featured("best-source", "co-ucb", "challenger", "gold", own=True)
    runs = runs[runs["backbone"].isin(runs["backbone"][runs["method"] == "gold"])]
    caption = "The gold-label run fine-tunes the best source for one pass on the same stream with its answers. "
    return bars_by_target(results, runs, "Feedback against gold labels", caption)


@NamedFigure
def feedback_efficiency(results: Results) -> Chart | None:
    runs = results.labelled(results.featured("co-ucb", "challenger", own=True))
    # Before any verdict a method returns its first source, which says nothing about the method.
    later = replace(results, tables={**results.tables, "curves": results.tables["curves"].query("verdicts > 0")})
    caption = "Every verdict counts, those spent on choosing a source included. "
    return curves_by_target(later, runs, "curves", "verdicts", "f1", "F1 against the number of verdicts", caption)


@NamedFigure
def drift(results: Results) -> Chart:
    runs = results.labelled(results.study("drift"), but=["drift"])
    data, panels = results.detail("traces", runs)[[*KEYS, "drift", "verdicts", "online_f1"]], []

    def draw(rows: pd.DataFrame, ax: Any, **look: Any) -> None:
        plots.curves(rows, "verdicts", "online_f1", "series", ax=ax, legend=False, **look)
        if rows["drift"].iloc[0] == "switch":
            ax.axvline(rows["verdicts"].max() / 2, color="black", linewidth=0.8, linestyle=":", label="Switch")

    for key, _ in runs.groupby([*PANEL, "drift"], sort=False):
        change = "switch to" if key[3] == "switch" else "mixed with"
        title = f"{results.setup(*key[:2])}, {change} {results.label(key[2])}"
        panels.append(Panel(title, data[(data[[*PANEL, "drift"]] == list(key)).all(axis=1)], draw))
    caption = (
        f"F1 of the answers given on the stream itself, in 20 blocks. The first domain is "
        f"{results.label(results.facts.get('first_domain', ''))}; both domains have a source in the pool, which "
        "has not seen these questions. "
    )
    return Chart("Streams that drift", caption + BAND + results.scale(runs), data, panels, (2.6, 1.9))


@NamedFigure
def source_size(results: Results) -> Chart | None:
    runs = results.extended("source-size", tuple(results.study("source-size")["method"]))
    unadapted = runs.drop_duplicates([*PANEL, "source_size", "seed"])
    unadapted = unadapted.assign(method="best-source", f1=unadapted["best_source_f1"], parameters="")
    both = results.labelled(pd.concat([runs, unadapted]), but=["source_size"])
    caption = (
        "The distance above the best source is what feedback gained. A domain with fewer examples uses all it has. "
    )
    chart = curves_by_target(
        results, both, "runs", "source_size", "f1", "F1 against the sources' training data", log=True
    )
    return chart and replace(chart, caption=caption + BAND + results.scale(runs))


@NamedFigure
def own_sweep(results: Results) -> Chart | None:
    runs = results.labelled(results.featured())
    return curves_by_target(results, runs, "curves", "verdicts", "f1", "F1 during adaptation")


@NamedFigure
def sweep_axes(results: Results) -> Chart | None:
    """For each numeric setting that was varied, the final F1 against it."""
    runs = results.featured()
    varied = pd.DataFrame([varied_settings(a) | varied_settings(b) for a, b in runs[["variant", "parameters"]].values])
    charts = {}
    for axis in varied:
        values = pd.to_numeric(varied[axis], errors="coerce")
        if values.nunique() > 1:
            others = {key: runs[key].map(partial(_without, axis)) for key in ("variant", "parameters")}
            own = runs.assign(**others, **{axis: values.to_numpy()}).dropna(subset=[axis])
            log = values.min() > 0 and values.max() >= 10 * values.min()
            own = results.labelled(own, but=[axis, *["planned_length"] * (axis == "stream_length")])
            charts[axis] = curves_by_target(results, own, "runs", axis, "f1", "F1 against each setting", log=log)
    drawn = {axis: chart for axis, chart in charts.items() if chart}
    if not drawn:
        return None
    data = [chart.data.rename(columns={axis: "value"}).assign(setting=axis) for axis, chart in drawn.items()]
    panels = [panel for chart in drawn.values() for panel in chart.panels]
    return replace(next(iter(drawn.values())), data=pd.concat(data, ignore_index=True), panels=panels)


def _without(setting: str, described: str) -> str:
    return ", ".join(f"{name}={value}" for name, value in varied_settings(described).items() if name != setting)


@NamedFigure
def session_rewards(results: Results) -> Chart:
    runs = results.study("live")
    data = results.detail("arms", runs).reindex(columns=["target", "method", "source", "verdicts", "mean"]).dropna()
    data["series"] = data["source"].map(results.label)
    draw = partial(plots.curves, x="verdicts", y="mean", hue="series", legend=False)
    panels = [Panel(results.label(name), data[data["target"] == name], draw) for name in runs["target"]]
    return Chart("Mean reward of each source", results.scale(runs), data, panels, (3.0, 2.2), coloured_by="source")
