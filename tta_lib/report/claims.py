"""The first paper's nine claims, each judged from the runs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tta_lib.intervals import Interval, paired_bootstrap
from tta_lib.report.compare import above, f1_difference, run_difference, together, within
from tta_lib.report.results import Results
from tta_lib.report.style import label
from tta_lib.report.table import Table

MARGIN = 1.0  # F1; what "about level" and "very little" are taken to mean
CLAIMS = {
    1: "UCB and Co-UCB beat the best source",
    2: "Co-UCB beats Bandit and UCB; UCB is about level with Bandit",
    3: "Co-UCB varies less than UCB during adaptation",
    4: "F1 falls as noise rises, more slowly for the stronger backbone",
    5: "Without collaboration Co-UCB drops to UCB or below",
    6: "Co-UCB collects more reward than UCB",
    7: "UCB settles on the best source; Co-UCB mostly duels the best two",
    8: "More sources cost very little F1, and Co-UCB stays ahead",
    9: "UCB with preference feedback stays behind Co-UCB",
}
_EXEMPT = ("mrqa-triviaqa", "mrqa-searchqa")  # the paper makes no claim of gains on these
Part = tuple[int, str, Interval | None, str]


def _parts(results: Results, backbone: str) -> Iterator[Part]:
    runs = results.runs[(results.runs["backbone"] == backbone) & ~results.runs["target"].isin(_EXEMPT)]
    runs = runs.assign(jitter=runs["run"].map(_jitter(results)), focus=runs["run"].map(_focus(results, backbone)))

    def of(method: str, study: str = "main", **values: object) -> pd.DataFrame:
        return runs[(runs[["method", "study", *values]] == [method, study, *values.values()]).all(axis=1)]

    def ahead(claim: int, text: str, first: pd.DataFrame, second: pd.DataFrame, threshold: float = 0) -> Part:
        effect = f1_difference(results, first, second)
        return claim, text, effect, above(effect, threshold)

    co_ucb, ucb = of("co-ucb"), of("ucb")
    yield ahead(1, "UCB − best source, F1", ucb, of("best-source"))
    yield ahead(1, "Co-UCB − best source, F1", co_ucb, of("best-source"))
    yield ahead(2, "Co-UCB − Bandit, F1", co_ucb, of("bandit"))
    yield ahead(2, "Co-UCB − UCB, F1", co_ucb, ucb)
    level = f1_difference(results, ucb, of("bandit"))
    yield 2, f"UCB − Bandit, F1 (within ±{MARGIN:g})", level, within(level, MARGIN)
    jitter = run_difference(ucb, co_ucb, "jitter")
    yield 3, "UCB − Co-UCB, standard deviation of F1 along the curve", jitter, above(jitter)
    yield ahead(4, "Co-UCB without noise − at noise 0.5, F1", co_ucb, of("co-ucb", "noise", noise_rate=0.5))
    yield ahead(5, "Co-UCB − without collaboration, F1", co_ucb, of("co-ucb-no-collab"))
    yield ahead(5, f"UCB − without collaboration, F1 (above −{MARGIN:g})", ucb, of("co-ucb-no-collab"), -MARGIN)
    reward = run_difference(co_ucb, ucb, "decided")
    yield 6, "Co-UCB − UCB, rewarded instances", reward, above(reward)
    for text, focused in (("UCB's share on the best source", ucb), ("Co-UCB's share on the best pair", co_ucb)):
        share = run_difference(focused, focused.assign(focus=0.0), "focus")
        yield 7, f"{text} (above 0.5)", share, above(share, 0.5)
    fewest = of("co-ucb", "source-count", sources=2)
    yield ahead(8, f"Co-UCB with five sources − with two, F1 (above −{MARGIN:g})", co_ucb, fewest, -MARGIN)
    for count in (2, 3, 4):
        first, second = (of(method, "source-count", sources=count) for method in ("co-ucb", "ucb"))
        yield ahead(8, f"Co-UCB − UCB with {count} sources, F1", first, second)
    yield ahead(9, "Co-UCB − UCB with preference, F1", co_ucb, of("ucb-preference"))


def _jitter(results: Results) -> pd.Series:
    curves = results.tables["curves"]
    return curves.query("verdicts > 0").groupby("run")["f1"].std() if len(curves) else pd.Series(dtype=float)


def _focus(results: Results, backbone: str) -> dict[str, float]:
    """The share of each run's instances that went to the best source, or the best two, by their F1 before adapting."""
    runs = results.study("main").query("backbone == @backbone")
    transfer, choices, shares = results.detail("transfer", runs), results.detail("choices", runs), {}
    if len(transfer) and len(choices):
        ranking = transfer.sort_values("f1", ascending=False).groupby(["target", "seed"])["source"].agg(list).to_dict()
        for (run, target, seed), group in choices.groupby(["run", "target", "seed"]):
            if ranked := ranking.get((target, seed)):
                chosen = group["sources"].str.split(" + ", regex=False)
                on_best = [set(names) == set(ranked[: len(names)]) for names in chosen]
                shares[run] = group["count"][on_best].sum() / group["count"].sum()
    return shares


def _slower_for_stronger(results: Results) -> Part:
    """The weakest backbone's loss at noise 0.5, less the strongest's. Dev sets may differ, so by seeds only."""
    clean, noisy = results.study("main", method="co-ucb"), results.study("noise").query("noise_rate == 0.5")
    drops = clean.merge(noisy, on=["backbone", "target", "seed"]).eval("drop = f1_x - f1_y")
    wide = drops.pivot_table(index=["target", "seed"], columns="backbone", values="drop", sort=False).dropna()
    effect = None
    if wide.shape[1] > 1 and len(wide):
        gaps = wide.iloc[:, 0] - wide.iloc[:, -1]
        effect = paired_bootstrap([group.to_numpy()[:, None] for _, group in gaps.groupby("target")])
    return 4, "loss at noise 0.5: weaker − stronger backbone, F1", effect, above(effect)


def claims(results: Results) -> Table:
    runs = results.study("main", "noise", "source-count")
    parts = [(backbone, part) for backbone in runs["backbone"].unique() for part in _parts(results, backbone)]
    parts.append(("both", _slower_for_stronger(results)))
    rows = [
        (claim, CLAIMS[claim], label(backbone), text, *np.round(effect or (np.nan,) * 3, 2), finding)
        for backbone, (claim, text, effect, finding) in parts
    ]
    frame = pd.DataFrame(
        rows, columns=["claim", "statement", "backbone", "comparison", "effect", "low", "high", "part"]
    )
    frame["verdict"] = frame.groupby(["claim", "backbone"])["part"].transform(lambda findings: together(list(findings)))
    return Table(
        frame.sort_values("claim", kind="stable"),
        "The paper's nine claims at this scale",
        "Effects are means over targets, with 95% intervals from a paired bootstrap over dev questions and seeds (over "
        "seeds alone where a run gives one number, which with so few seeds is too narrow). A part holds or is "
        "contradicted when its whole interval says so; a claim holds when all its parts do, and falls with any one. "
        + results.scale(runs),
    )
