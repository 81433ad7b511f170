"""The tables: the paper's two, and ours."""

import numpy as np
import pandas as pd

from tta_lib.disk import shipped
from tta_lib.report.compare import f1_difference, written
from tta_lib.report.results import Results
from tta_lib.report.style import ORACLE, in_order, label
from tta_lib.report.table import Table, mean_and_spread

_SPREAD = "Mean ± sample standard deviation (n − 1) over seeds. "
_PUBLISHED = "As published by Ye, Xie and Ng (ACL 2023): MRQA, up to 100,000 instances, three seeds. Not our runs."
_INTERVAL = "Differences have 95% intervals from a paired bootstrap over dev questions and seeds. "


def _by_target(runs: pd.DataFrame, column: str = "f1", digits: int = 1, mean: bool = True) -> pd.DataFrame:
    targets, rows = runs["target"].unique(), []
    for backbone, own in runs.groupby("backbone", sort=False):
        for method in in_order(own["method"]):
            for variant, group in own[own["method"] == method].groupby("variant", sort=False):
                cells = {target: group[column][group["target"] == target] for target in targets}
                row = {"Backbone": label(backbone), "Method": label(method) + (f" ({variant})" if variant else "")}
                row |= {
                    label(t): mean_and_spread(values, digits) if len(values) else "not planned"
                    for t, values in cells.items()
                }
                whole = all(len(values) and values.notna().all() for values in cells.values())
                if mean and len(targets) > 1:
                    row["Mean"] = f"{np.mean([values.mean() for values in cells.values()]):.{digits}f}" if whole else ""
                rows.append(row)
    return pd.DataFrame(rows)


def comparison(results: Results) -> Table:
    runs = results.study("main", "sweep")
    started = runs.groupby("target", sort=False)["f1"].transform("count") > 0
    frame = _by_target(runs[started] if started.any() else runs)
    return Table(frame, "Dev F1 after adaptation", _SPREAD + ORACLE + results.scale(runs))


def ablation(results: Results) -> Table:
    runs = results.study("main", method=("ucb", "co-ucb", "co-ucb-no-collab"))
    return Table(_by_target(runs), "Table 1, ours: F1 without collaboration", _SPREAD + results.scale(runs))


def rewards(results: Results) -> Table:
    runs = results.study("main", method=("ucb", "co-ucb"))
    counts = {"decided": "rewarded instances", "credits": "credits"}
    frame = pd.concat([_by_target(runs, column, 0, mean=False).assign(Count=name) for column, name in counts.items()])
    frame.insert(2, "Count", frame.pop("Count"))
    caption = (
        "The paper does not say how it counts. A decided duel is one rewarded instance, and a credit for both models. "
    )
    return Table(frame, "Table 2, ours: overall rewards", caption + _SPREAD + results.scale(runs))


def _published(name: str, title: str) -> Table:
    return Table(pd.read_csv(shipped("published", "results/published") / name, dtype=str), title, _PUBLISHED)


def published_ablation(results: Results) -> Table:
    return _published("table1.csv", "Table 1, published: F1 without collaboration")


def published_rewards(results: Results) -> Table:
    return _published("table2.csv", "Table 2, published: overall rewards (×10,000)")


def _efficiency(results: Results) -> pd.DataFrame:
    runs = results.study("main", method=("challenger", "co-ucb"))
    ours, theirs = (runs[runs["method"] == method] for method in ("challenger", "co-ucb"))
    curves = results.tables["curves"].reindex(columns=["run", "verdicts", "f1"]).merge(ours[["run", "stream_length"]])
    quarter = (
        curves[curves["verdicts"] <= curves["stream_length"] / 4].query("verdicts > 0").groupby("run")["f1"].last()
    )
    ours = ours.assign(challenger_f1=ours["f1"], challenger_quarter_f1=ours["run"].map(quarter).astype(float))
    keys = ["backbone", "target", "seed"]
    frame = ours.merge(theirs[keys].assign(co_ucb_f1=theirs["f1"]), on=keys, how="left")
    return frame[[*keys, "best_source_f1", "co_ucb_f1", "challenger_f1", "challenger_quarter_f1"]]


def feedback_efficiency(results: Results) -> Table:
    caption = "A row for each run. The quarter is the same run after a quarter of its verdicts, selection included. "
    scale = results.scale(results.study("main", method=("challenger", "co-ucb")))
    return Table(_efficiency(results).round(2), "Challenger and Co-UCB, run by run", caption + scale)


def challenger_targets(results: Results) -> Table:
    rows, noisy = [], results.study("challenger-noise")
    for backbone, runs in _efficiency(results).groupby("backbone", sort=False):
        means = runs.groupby("target", sort=False).mean(numeric_only=True, skipna=False)
        over_source = means["challenger_f1"] - means["best_source_f1"]
        worst = f" ({label(over_source.idxmin())})" if over_source.notna().all() else ""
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
                label(backbone),
                text,
                round(value, 2),
                goal,
                "missing" if value != value else "met" if value >= goal else "missed",
            )
            for text, value, goal in goals
        ]
    frame = pd.DataFrame(rows, columns=["Backbone", "Challenger's F1", "Measured", "Goal: at least", "Outcome"])
    scale = results.scale(results.study("main", "challenger-noise", method=("challenger", "co-ucb")))
    return Table(frame, "Challenger against its goals", "Means over targets and seeds. " + scale)


def _against(results: Results, runs: pd.DataFrame, reference: str, cost: bool = False) -> pd.DataFrame:
    rows = []
    for backbone, own in runs.groupby("backbone", sort=False):
        for method in in_order(own["method"]):
            group = own[own["method"] == method]
            gap = "" if method == reference else written(f1_difference(results, group, own[own["method"] == reference]))
            f1 = group.groupby("seed")["f1"].mean(skipna=False)
            row = {
                "Backbone": label(backbone),
                "Method": label(method),
                "F1": mean_and_spread(f1),
                f"Over {label(reference)}": gap,
            }
            if cost:
                seconds, memory = group[["cpu_seconds", "added_mib"]].median()
                row |= {"CPU seconds": round(seconds, 1), "Added MiB": f"{memory:.0f}".replace("nan", "missing")}
            rows.append(row)
    return pd.DataFrame(rows)


def rivals(results: Results) -> Table:
    runs = results.extended("rivals", ("best-source", "bandit", "ucb", "co-ucb", "challenger", "gold"))
    caption = (
        "F1 is the mean over targets. Time and memory are medians for a whole run, dev scoring included; memory is "
        f"what a run added to its kernel's resident size, in the {runs['added_mib'].count()} runs that record it. "
    )
    frame = _against(results, runs, "co-ucb", cost=True)
    return Table(frame, "Rival methods", caption + _SPREAD + _INTERVAL + ORACLE + results.scale(runs))


def challenger_ablation(results: Results) -> Table:
    runs = results.extended("ablation", ("challenger",))
    caption = "F1 is the mean over targets. Every row has Challenger's learning rate. " + _SPREAD + _INTERVAL
    return Table(
        _against(results, runs, "challenger"), "Challenger without each ingredient", caption + results.scale(runs)
    )


def simulated_users(results: Results) -> Table:
    runs = results.extended("users", ("co-ucb", "challenger"))
    names = {"index": "overlap of positions", "text": "F1 of the text", "exact": "only exactly right answers"}
    frame = pd.concat(
        [_against(results, own, "co-ucb").assign(User=names[user]) for user, own in runs.groupby("user", sort=False)]
    )
    frame.insert(1, "User", frame.pop("User"))
    caption = "F1 is the mean over targets. " + _SPREAD + _INTERVAL
    return Table(frame, "The gain under other simulated users", caption + results.scale(runs))


def drift_recovery(results: Results) -> Table:
    runs = results.study("drift").query("drift == 'switch'")
    traces, rows = results.detail("traces", runs), []
    periods = {"Before": (0.4, 0.5), "Just after": (0.5, 0.6), "Midway": (0.7, 0.8), "At the end": (0.9, 1.0)}
    for (backbone, target, method), own in traces.groupby(["backbone", "target", "method"], sort=False):
        share = own["verdicts"] / own["verdicts"].max()
        inside = {name: own[share.round(2).between(*ends, inclusive="right")] for name, ends in periods.items()}
        cells = {name: mean_and_spread(part.groupby("seed")["online_f1"].mean()) for name, part in inside.items()}
        rows.append({"Backbone": label(backbone), "Switch to": label(target), "Method": label(method), **cells})
    frame = pd.DataFrame(rows, columns=["Backbone", "Switch to", "Method", *periods])
    caption = "Online F1 in a tenth of the stream; the domain changes halfway. " + _SPREAD
    return Table(frame, "Recovery after a switch", caption + results.scale(runs))


def tuning(results: Results) -> Table:
    runs = results.study("tuning")
    means = runs.groupby(["backbone", "method", "learning_rate"], sort=False)["f1"].mean(skipna=False).reset_index()
    best = means.groupby(["backbone", "method"])["f1"].transform("max") == means["f1"]
    frame = means.assign(f1=means["f1"].round(2), best=np.where(best, "yes", ""))
    caption = "Mean F1 on the targets' tuning parts, which no reported result uses. Each method has the same grid. "
    return Table(frame, "Learning rates", caption + results.scale(runs))


def returned_model(results: Results) -> Table:
    runs = results.study("main", method=("ucb", "co-ucb", "challenger"))
    done = runs[runs["status"] == "finished"].reindex(
        columns=[*runs.columns.union(["source_by_mean", "source_by_bonus", "best_source"])]
    )
    rows = [
        (
            label(backbone),
            label(method),
            len(group),
            *((group[rule] == group["best_source"]).sum() for rule in ("source_by_mean", "source_by_bonus")),
        )
        for (backbone, method), group in done.groupby(["backbone", "method"], sort=False)
    ]
    frame = pd.DataFrame(rows, columns=["Backbone", "Method", "Runs", "By the mean", "By mean plus bonus"])
    caption = "Runs in which each rule returns the source that was best before adapting. "
    return Table(frame, "The rule for the returned model", caption + results.scale(runs))
