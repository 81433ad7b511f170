"""The first paper's nine claims, each judged from the runs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tta_lib.intervals import Interval
from tta_lib.report.results import Results
from tta_lib.report.stats.comparisons import first_parameters
from tta_lib.report.stats.findings import above, f1_difference, run_difference, together, within
from tta_lib.report.tables.table import Table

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


def _parts(results: Results, runs: pd.DataFrame) -> Iterator[Part]:
    runs = runs.assign(jitter=runs["run"].map(_jitter(results)), focus=runs["run"].map(_focus(results, runs)))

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
    yield 3, "UCB − Co-UCB, F1 that is gained and lost again", jitter, above(jitter)
    yield _noise_harms(results, runs)
    yield ahead(5, "Co-UCB − without collaboration, F1", co_ucb, of("co-ucb-no-collab"))
    yield ahead(5, f"UCB − without collaboration, F1 (above −{MARGIN:g})", ucb, of("co-ucb-no-collab"), -MARGIN)
    reward = run_difference(co_ucb, ucb, "decided")
    yield 6, "Co-UCB − UCB, rewarded instances", reward, above(reward)
    for text, focused in (("UCB's share on the best source", ucb), ("Co-UCB's share on the best pair", co_ucb)):
        share = run_difference(focused, focused.assign(focus=0.0), "focus")
        yield 7, f"{text} (above 0.5)", share, above(share, 0.5)
    counts = sorted(set(runs["sources"][runs["study"] == "source-count"]))
    text = f"Co-UCB with all sources − with {counts[0] if counts else 'fewer'}, F1 (above −{MARGIN:g})"
    yield ahead(8, text, co_ucb, of("co-ucb", "source-count", sources=min(counts, default=0)), -MARGIN)
    for count in counts:
        first, second = (of(method, "source-count", sources=count) for method in ("co-ucb", "ucb"))
        yield ahead(8, f"Co-UCB − UCB with {count} sources, F1", first, second)
    yield ahead(9, "Co-UCB − UCB with preference, F1", co_ucb, of("ucb-preference"))


def _noise_harms(results: Results, runs: pd.DataFrame) -> Part:
    rate, (results, duels) = _noise_rate(results), _under_noise(results, runs)
    noisy = duels[(duels["study"] == "noise") & (duels["noise_rate"] == rate)]
    effect = f1_difference(results, duels[duels["study"] == "main"], noisy)
    return 4, f"Co-UCB without noise − at noise {rate:g}, F1", effect, above(effect)


def _under_noise(results: Results, runs: pd.DataFrame) -> tuple[Results, pd.DataFrame]:
    """Co-UCB's runs among these, at the length of the noise study."""
    results = results.as_long_as("noise")
    return results, results.runs[results.runs["run"].isin(runs["run"][runs["method"] == "co-ucb"])]


def _noise_rate(results: Results) -> float:
    return min(results.study("noise")["noise_rate"], key=lambda rate: abs(rate - 0.5), default=0.5)


def _jitter(results: Results) -> pd.Series:
    """How far each run's F1 goes back and forth between evaluations. A curve that only rises, or only falls, has 0."""
    curves = results.tables["curves"].query("verdicts > 0")
    steps = curves.groupby("run")["f1"].diff().dropna().groupby(curves["run"])
    return steps.agg(lambda own: min(own.clip(lower=0).sum(), -own.clip(upper=0).sum()) if len(own) > 1 else np.nan)


def _focus(results: Results, runs: pd.DataFrame) -> dict[str, float]:
    """The share of each run's instances that went to the best source, or the best two, by their F1 before adapting."""
    runs = runs[runs["study"] == "main"]
    transfer, choices, shares = results.detail("transfer", runs), results.detail("choices", runs), {}
    if len(transfer) and len(choices):
        ranking = transfer.sort_values("f1", ascending=False).groupby("target")["source"].unique().to_dict()
        for (run, target), group in choices.groupby(["run", "target"]):
            if ranked := list(ranking.get(target, ())):
                chosen = group["sources"].str.split(" + ", regex=False)
                on_best = [set(names) == set(ranked[: len(names)]) for names in chosen]
                shares[run] = group["count"][on_best].sum() / group["count"].sum()
    return shares


def _slower_for_stronger(results: Results, runs: pd.DataFrame) -> Part:
    """The weakest backbone's loss under noise, less the strongest's. Dev sets may differ, so by seeds only."""
    rate, duels = _noise_rate(results), _under_noise(results, runs)[1]
    noisy = duels[(duels["study"] == "noise") & (duels["noise_rate"] == rate)]
    drops = duels[duels["study"] == "main"].merge(
        noisy[["backbone", "target", "seed", "f1"]], on=["backbone", "target", "seed"]
    )
    drops = drops.eval("drop = f1_x - f1_y")
    ranked, effect = drops.groupby("backbone")["best_source_f1"].mean().sort_values().index, None
    if len(ranked) > 1:
        weak, strong = (drops[drops["backbone"] == ranked[end]].assign(backbone="") for end in (0, -1))
        effect = run_difference(weak, strong, "drop")
    return 4, f"loss at noise {rate:g}: weaker − stronger backbone, F1", effect, above(effect)


def claims(results: Results) -> Table:
    runs, rows = results.ordered(first_parameters(results.study("main", "noise", "source-count"))), []
    for folder, own in runs[~runs["target"].isin(_EXEMPT)].groupby("folder", sort=False):
        shared = _slower_for_stronger(results, own)
        # The claims depend on the length, so a target with far fewer questions than planned is judged apart.
        short = own["target"].where(own["stream_length"] < own["planned_length"] / 2)
        apart = short.groupby([own["backbone"], own["target"]]).transform("first").fillna("")
        for (backbone, target), its in own.groupby(["backbone", apart], sort=False):
            setup = results.setup(folder, backbone) + f", {results.label(target)} (short stream)" * bool(target)
            parts = [*_parts(results, its), shared]
            for claim, text, effect, finding in parts:
                verdict = together([part[3] for part in parts if part[0] == claim])
                numbers = np.round(effect or (np.nan,) * 3, 2)
                rows.append((claim, CLAIMS[claim], setup, text, *numbers, finding, verdict))
    columns = ["claim", "statement", "backbone", "comparison", "effect", "low", "high", "part", "verdict"]
    frame = pd.DataFrame(rows, columns=columns).sort_values("claim", kind="stable", ignore_index=True)
    caption = (
        "Effects are means over targets, with 95% intervals from a paired bootstrap over dev questions and seeds (over "
        "seeds alone where a run gives one number, which with so few seeds is too narrow). A part holds or is "
        "contradicted when its whole interval says so; a claim holds when all its parts do, and falls with any one. "
    ) + "Where a parameter was swept, its first value counts. " * bool(runs["parameters"].any())
    return Table(frame, "The paper's nine claims at this scale", caption + results.scale(runs), frame, headings=2)
