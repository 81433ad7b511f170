"""The tables: the paper's two, and ours."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tta_lib.disk import shipped
from tta_lib.errors import unknown
from tta_lib.intervals import Interval, wilson
from tta_lib.report.figures.kinds import KEYS, oracle_note
from tta_lib.report.results import PANEL, Results
from tta_lib.report.stats.comparisons import differences, first_parameters, pairs
from tta_lib.report.stats.findings import written
from tta_lib.report.tables.table import SPREAD, Best, Table, mean_and_spread

_PUBLISHED = "As published by Ye, Xie and Ng (ACL 2023): MRQA, up to 100,000 instances, three seeds. Not our runs."
_INTERVAL = "Differences have 95% intervals from a paired bootstrap over dev questions and seeds. "
_BOLD = "The best value is bold. "
_ROW = ["folder", "backbone", "series"]


def _mean_of_all(values: pd.Series) -> float:
    """Empty where a run is missing."""
    return values.mean(skipna=False)


def _differences(results: Results, runs: pd.DataFrame, baseline: str, by: list[str], value: str = "f1") -> pd.DataFrame:
    """Indexed by a table's row and `by`. The baseline may be any of the results' runs."""
    if baseline not in set(results.runs["method"]):
        raise unknown("baseline", baseline, set(results.runs["method"]))
    both = pairs(runs[runs["method"] != baseline], results.runs[results.runs["method"] == baseline])
    if both.empty:
        return pd.DataFrame(columns=["difference", "low", "high", "p"], dtype=float)
    found = differences(both, results.question_f1, [*_ROW, *by], value)
    return found.drop_duplicates([*_ROW, *by], keep=False).set_index([*_ROW, *by])


def _marks(results: Results, baseline: str | None) -> str:
    return f"* differs from {results.label(baseline)} (p < 0.05, paired, with Holm's correction). " * bool(baseline)


def _bolded(cells: list[str], values: pd.Series) -> list[str]:
    """`values` are indexed by row. A backbone's best is bold, where it has something to beat."""
    setups = values.round(6).groupby(level=["folder", "backbone"])
    best = (values.round(6) == setups.transform("max")) & (setups.transform("count") > 1)
    return [Best(cell) if bold else cell for cell, bold in zip(cells, best, strict=True)]


def _by_target(
    results: Results, runs: pd.DataFrame, title: str, baseline: str | None, value: str = "f1", digits: int = 1
) -> Table:
    runs = results.labelled(runs)
    targets, rows = results.in_order(runs["target"]), dict(list(runs.groupby(_ROW, sort=False)))
    index = pd.MultiIndex.from_tuples(list(rows), names=_ROW)
    means = runs.groupby([*_ROW, "target"])[value].mean().unstack().reindex(index=index, columns=targets)
    each, overall = (_differences(results, runs, baseline, by, value) if baseline else None for by in (["target"], []))

    def mark(found: pd.DataFrame | None, key: tuple[str, ...]) -> str:
        return "*" * bool(found is not None and found["p"].get(key, 1) < 0.05)

    columns = [("Backbone", [results.setup(*key[:2]) for key in rows]), ("Method", [key[2] for key in rows])]
    for target in targets:
        planned = {key: own[value][own["target"] == target] for key, own in rows.items()}
        cells = [
            mean_and_spread(values, digits) + mark(each, (*key, target)) if len(values) else "not planned"
            for key, values in planned.items()
        ]
        taken = results.label(target) in ("Backbone", "Method", "Mean", "Count")
        columns.append((results.label(target) + " (target)" * taken, _bolded(cells, means[target])))
    if value == "f1" and len(targets) > 1:
        mean = means.mean(axis=1, skipna=False).where([own[value].notna().all() for own in rows.values()])
        cells = [f"{mean[key]:.1f}{mark(overall, key)}" if mean[key] == mean[key] else "" for key in rows]
        columns.append(("Mean", _bolded(cells, mean)))
    caption = SPREAD + _BOLD + _marks(results, baseline) + oracle_note(runs)
    if overall is not None and baseline == results.facts.get("baseline"):
        columns.append((f"Over {results.label(baseline)}", [_gap(overall, key) for key in rows]))
        caption += _INTERVAL
    frame = pd.DataFrame(dict(columns), dtype=object)
    return Table(frame, title, caption + results.scale(runs), runs[[*KEYS, value]], headings=1)


def _gap(found: pd.DataFrame, key: tuple[str, ...]) -> str:
    return written(Interval(*found.loc[key, ["difference", "low", "high"]])) if key in found.index else ""


def comparison(results: Results, baseline: str | None = None) -> Table:
    runs = results.featured()
    started = runs.groupby("target", sort=False)["f1"].transform("count") > 0
    shown = runs[started] if started.any() else runs
    if (usual := results.facts.get("baseline")) in set(runs["method"]):
        baseline = baseline or usual
    table = _by_target(results, shown, "Dev F1 after adaptation", baseline)
    return replace(table, caption=table.caption.replace(results.scale(shown), results.scale(runs)))


def ablation(results: Results, baseline: str | None = None) -> Table:
    runs = results.featured("ucb", "co-ucb", "co-ucb-no-collab", own=True)
    return _by_target(results, runs, "Dev F1 with and without collaboration", baseline)


def rewards(results: Results, baseline: str | None = None) -> Table:
    runs = results.featured("ucb", "co-ucb", own=True)
    counts = {"decided": "rewarded instances", "credits": "credits"}
    parts = [_by_target(results, runs, "Overall rewards", baseline, value, 0) for value in counts]
    frame = pd.concat([part.frame.assign(Count=name) for part, name in zip(parts, counts.values(), strict=True)])
    frame.insert(1, "Count", frame.pop("Count"))
    caption = "A decided duel is one rewarded instance, and a credit for each model that learns from it. "
    data = results.labelled(runs)[[*KEYS, *counts]]
    return Table(frame.reset_index(drop=True), parts[0].title, caption + parts[0].caption, data, headings=2)


def _published(file: str, title: str, value: str) -> Table:
    frame = pd.read_csv(shipped("published", "results/published") / file, dtype=str)
    data = frame.melt(["Backbone", "Method"], var_name="target").rename(columns=str.lower)
    numbers = data.pop("value").str.extract(rf"(?P<{value}>[\d.]+)(?: ±(?P<spread>[\d.]+))?").astype(float)
    return Table(frame, title, _PUBLISHED, data.join(numbers.dropna(axis=1)), headings=1)


def published_ablation(results: Results) -> Table:
    return _published("table1.csv", "Published F1 with and without collaboration", "f1")


def published_rewards(results: Results) -> Table:
    return _published("table2.csv", "Published overall rewards (×10,000)", "reward")


def _efficiency(results: Results) -> pd.DataFrame:
    runs = first_parameters(results.study("main", method=("challenger", "co-ucb")))
    ours, theirs = (runs[runs["method"] == method] for method in ("challenger", "co-ucb"))
    curves = results.tables["curves"].merge(ours[["run", "stream_length"]])
    quarter = (
        curves[curves["verdicts"] <= curves["stream_length"] / 4].query("verdicts > 0").groupby("run")["f1"].last()
    )
    ours = ours.assign(challenger_f1=ours["f1"], challenger_quarter_f1=ours["run"].map(quarter).astype(float))
    keys = [*PANEL, "seed"]
    frame = ours.merge(theirs[keys].assign(co_ucb_f1=theirs["f1"]), on=keys, how="left")
    if frame["folder"].nunique() > 1:
        frame["backbone"] = [results.setup(*key) for key in frame[PANEL[:2]].values]
    return frame[[*keys[1:], "best_source_f1", "co_ucb_f1", "challenger_f1", "challenger_quarter_f1"]]


def feedback_efficiency(results: Results) -> Table:
    data = _efficiency(results)
    caption = "A row for each run. The quarter is the same run after a quarter of its verdicts, selection included. "
    scale = results.scale(results.study("main", method=("challenger", "co-ucb")))
    return Table(data.round(2), "Challenger and Co-UCB, run by run", caption + scale, data, headings=1)


def challenger_targets(results: Results) -> Table:
    rows, noisy = [], results.study("challenger-noise")
    for backbone, runs in _efficiency(results).groupby("backbone", sort=False):
        means = runs.drop(columns="backbone").groupby("target", sort=False).agg(_mean_of_all)
        over_source = means["challenger_f1"] - means["best_source_f1"]
        worst = f" ({results.label(over_source.idxmin())})" if over_source.notna().all() else ""
        goals = [
            ("over Co-UCB at equal feedback", (means["challenger_f1"] - means["co_ucb_f1"]).mean(skipna=False), 2),
            (
                "from a quarter, over Co-UCB's final",
                (means["challenger_quarter_f1"] - means["co_ucb_f1"]).mean(skipna=False),
                0,
            ),
            (f"over the best source, worst target{worst}", over_source.min(skipna=False), -1),
        ]
        if len(own := noisy[noisy["backbone"] == backbone]):
            goals.append(
                ("over the best source at noise 0.3", (own["f1"] - own["best_source_f1"]).mean(skipna=False), 0)
            )
        rows += [
            (
                results.label(backbone),
                text,
                round(value, 2),
                goal,
                "missing" if value != value else "met" if value >= goal else "missed",
            )
            for text, value, goal in goals
        ]
    frame = pd.DataFrame(rows, columns=["Backbone", "Challenger's F1", "Measured", "Goal: at least", "Outcome"])
    scale = results.scale(results.study("main", "challenger-noise", method=("challenger", "co-ucb")))
    return Table(frame, "Challenger against its goals", "Means over targets and seeds. " + scale, frame, headings=1)


def _against(
    results: Results, runs: pd.DataFrame, title: str, reference: str, marked: bool, caption: str = ""
) -> Table:
    runs = results.labelled(runs)
    found = _differences(results, runs, reference, []) if marked or reference in set(runs["method"]) else pd.DataFrame()
    by_row = runs.groupby(_ROW, sort=False)
    seeds = {key: own.groupby("seed")["f1"].agg(_mean_of_all) for key, own in by_row}
    data = by_row.agg(method=("method", "first"), f1=("f1", "mean"))
    data = data.join(found[["difference", "low", "high", "p"]]) if len(found) else data.assign(p=np.nan)
    cells = [mean_and_spread(f1) + "*" * bool(marked and data["p"][key] < 0.05) for key, f1 in seeds.items()]
    columns = {
        "Backbone": [results.setup(*key[:2]) for key in seeds],
        "Method": [key[2] for key in seeds],
        "F1": _bolded(cells, data["f1"]),
        f"Over {results.label(reference)}": [_gap(found, key) for key in seeds],
    }
    caption += SPREAD + _BOLD + _INTERVAL + _marks(results, reference if marked else None) + oracle_note(runs)
    caption = f"F1 is the mean over targets. {caption}{results.scale(runs)}"
    return Table(pd.DataFrame(columns, dtype=object), title, caption, data.reset_index(), headings=1)


def rivals(results: Results, baseline: str | None = None) -> Table:
    usual = ("best-source", "bandit", "ucb", "co-ucb", "challenger", "gold")
    runs = results.extended("rivals", results.chosen.get("method", usual))
    caption = (
        "Time and memory are medians for a whole run, dev scoring included; memory is what a run added to its "
        f"kernel's resident size, in the {runs['added_mib'].count()} runs that record it. "
    )
    table = _against(results, runs, "Rival methods", baseline or "co-ucb", bool(baseline), caption)
    cost = (
        results.labelled(runs).groupby(_ROW, sort=False)[["cpu_seconds", "added_mib"]].median().reset_index(drop=True)
    )
    shown = {"CPU seconds": cost["cpu_seconds"].round(1), "Added MiB": cost["added_mib"].round()}
    return replace(table, frame=table.frame.assign(**shown), data=pd.concat([table.data, cost], axis=1))


def challenger_ablation(results: Results, baseline: str | None = None) -> Table:
    runs, caption = results.extended("ablation", ("challenger",)), "Every row has Challenger's learning rate. "
    return _against(
        results, runs, "Challenger without each ingredient", baseline or "challenger", bool(baseline), caption
    )


def simulated_users(results: Results, baseline: str | None = None) -> Table:
    runs, title = (
        results.extended("users", tuple(results.study("users")["method"])),
        "The gain under other simulated users",
    )
    names = {"index": "overlap of positions", "text": "F1 of the text", "exact": "only exactly right answers"}
    parts = {
        user: _against(results, own, title, baseline or "co-ucb", bool(baseline))
        for user, own in runs.groupby("user", sort=False)
    }
    frame = pd.concat(
        [part.frame.assign(User=names.get(user, user)) for user, part in parts.items()], ignore_index=True
    )
    frame.insert(1, "User", frame.pop("User"))
    data = pd.concat([part.data for part in parts.values()], keys=parts, names=["user"]).reset_index("user")
    caption = "F1 is the mean over targets. " + SPREAD + _BOLD + _INTERVAL + _marks(results, baseline)
    return Table(frame, title, caption + results.scale(runs), data.reset_index(drop=True), headings=2)


def drift_recovery(results: Results) -> Table:
    runs = results.labelled(results.study("drift").query("drift == 'switch'"))
    traces = results.detail("traces", runs)
    tenth = np.ceil((10 * traces["verdicts"] / traces.groupby("run")["verdicts"].transform("max")).round(1))
    periods = {5: "Before", 6: "Just after", 8: "Midway", 10: "At the end"}
    data = (
        traces.assign(period=tenth.map(periods))
        .groupby([*KEYS, "period"], sort=False)["online_f1"]
        .mean()
        .reset_index()
    )
    rows = [
        (results.setup(*key[:2]), results.label(key[2]), key[3])
        + tuple(mean_and_spread(own["online_f1"][own["period"] == period]) for period in periods.values())
        for key, own in data.groupby([*PANEL, "series"], sort=False)
    ]
    frame = pd.DataFrame(rows, columns=["Backbone", "Switch to", "Method", *periods.values()])
    caption = "Online F1 in a tenth of the stream; the domain changes halfway. " + SPREAD
    return Table(frame, "Recovery after a switch", caption + results.scale(runs), data, headings=2)


def tuning(results: Results) -> Table:
    runs, keys = results.study("tuning"), ["backbone", "method"]
    data = runs.groupby([*keys, "learning_rate"], sort=False)["f1"].agg(_mean_of_all).reset_index()
    data = data.iloc[data.groupby(keys, sort=False).ngroup().argsort(kind="stable")]
    tried = data.groupby(keys)["f1"]
    best = (tried.transform("max") == data["f1"]) & (tried.transform("size") > 1)
    frame = data.assign(f1=data["f1"].round(2), best=np.where(best, "yes", ""))
    judges = f", with the {' and '.join(runs['user'].unique())} judges" * (runs["user"].nunique() > 1)
    caption = f"Mean F1 on the targets' tuning parts{judges}. No reported result uses those parts. "
    return Table(frame, "Learning rates", caption + results.scale(runs), data, headings=1)


def returned_model(results: Results) -> Table:
    runs = results.labelled(results.featured("ucb", "co-ucb", "challenger", own=True))
    done = runs[runs["source_by_mean"] != ""]
    hits = {f"by_{rule}": done[f"source_by_{rule}"] == done["best_source"] for rule in ("mean", "bonus")}
    data = done.assign(runs=1, **hits).groupby([*_ROW, "method"], sort=False)[["runs", *hits]].sum().reset_index()
    rows = [(results.setup(*row[:2]), row[2], *row[4:]) for row in data.itertuples(index=False)]
    frame = pd.DataFrame(rows, columns=["Backbone", "Method", "Runs", "By the mean", "By mean plus bonus"])
    caption = "Runs in which each rule returns the source that was best before adapting. "
    return Table(frame, "The rule for the returned model", caption + results.scale(runs), data, headings=1)


def session_standings(results: Results) -> Table:
    runs = results.study("live")
    arms = results.detail("arms", runs).reindex(columns=["target", "method", "source", "mean", "trials"]).dropna()
    data = arms.groupby(["target", "method", "source"]).last().reset_index()
    bounds = [wilson(mean * trials, trials) for mean, trials in data[["mean", "trials"]].values]
    data = data.assign(low=[each.low for each in bounds], high=[each.high for each in bounds])
    shown = {"Session": data["target"], "Source": data["source"].map(results.label), "Trials": data["trials"]}
    frame = pd.DataFrame(shown | {"Mean reward": ["{:.2f} ({:.2f} to {:.2f})".format(*each) for each in bounds]})
    return Table(frame, "Standings", "With 95% intervals. " + results.scale(runs), data, headings=1)
