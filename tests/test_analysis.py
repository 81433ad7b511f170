"""Summaries, comparisons and views, against values worked out by hand."""

import shutil
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, contents, drive, questions

from tta_lib import Report, Results, TTAError
from tta_lib.report.reading.csv_files import write_table
from tta_lib.report.stats.comparisons import holm
from tta_lib.report.stats.findings import f1_difference

SMALL = ROOT / "results" / "small"


@pytest.fixture(scope="module")
def small():
    return Results.load(SMALL)


def written(folder, *runs):
    """A results folder from `(method, target, seed, each question's F1, other columns)`."""
    folder.mkdir(parents=True)
    shutil.copy(SMALL / "results.json", folder)
    usual = {"study": "main", "backbone": "b", "status": "finished", "protocol": "deployed", "user": "index"}
    usual |= {"noise_rate": 0, "stream_length": 64, "dev_size": 4, "best_source_f1": 5}
    rows = [
        usual | {"run": f"r{n}", "method": method, "target": target, "seed": seed, "f1": np.mean(scores)} | dict(*other)
        for n, (method, target, seed, scores, *other) in enumerate(runs)
    ]
    write_table(folder, "runs", pd.DataFrame(rows))
    write_table(folder, "questions", pd.DataFrame([run[3] for run in runs]).assign(run=[row["run"] for row in rows]))
    return folder


def test_targets_weigh_the_same_and_conditions_stay_apart(tmp_path):
    runs = [("a", "x", 0, [10, 10]), ("a", "x", 1, [20, 20]), ("a", "y", 0, [45, 45])]
    others = [{"noise_rate": 0.3}, {"user": "text"}, {"stream_length": 999}, {"backbone": "c"}]
    results = Results.load(written(tmp_path / "r", *runs, *(("a", "x", 0, [1, 1], other) for other in others)))
    summary = results.summary()
    assert summary["f1"].tolist() == [30, 1, 1, 1, 1]
    assert summary.loc[0, ["low", "high", "seeds", "targets"]].tolist() == [27.5, 32.5, 2, 2]
    assert {"noise_rate", "user", "stream_length", "backbone"} <= set(summary)
    assert results.summary(by="target")["f1"].tolist()[0] == 15


def test_a_comparison_is_paired(tmp_path):
    hard_and_easy = np.tile([0.0, 80.0], 200)
    lead = np.tile([-9.0, -9.0, 11.0, 11.0], 100)  # a mean of 1, with a standard error of 10 / sqrt(400)
    runs = [(name, "x", 0, hard_and_easy + gain) for name, gain in (("old", 0), ("new", lead), ("same", 0))]
    new, same = Results.load(written(tmp_path / "r", *runs)).compare(None, "old").itertuples()
    assert (new.difference, new.low, new.high) == pytest.approx((1, 0.02, 1.98), abs=0.1)
    assert new.p_uncorrected == pytest.approx(2 * NormalDist().cdf(-2), abs=0.01) and new.p == 2 * new.p_uncorrected
    assert (same.difference, same.p, same.probability_of_improvement) == (0, 1, 0.5)


def test_holm_and_the_probability_of_improvement(tmp_path):
    assert holm(pd.Series([0.04, 0.01, np.nan, 0.03])).tolist() == pytest.approx(
        [0.06, 0.03, np.nan, 0.06], nan_ok=True
    )
    runs = [(name, "x", seed, [f1, f1]) for name, f1s in (("a", (1, 3)), ("b", (2, 3))) for seed, f1 in enumerate(f1s)]
    # Of the four pairs of runs, b wins 2 > 1 and 3 > 1, and ties 3 = 3.
    assert Results.load(written(tmp_path / "r", *runs)).compare("b", "a")["probability_of_improvement"][0] == 2.5 / 4


def test_folders_pair_only_where_they_share_their_sources(tmp_path):
    first = written(tmp_path / "2023/r", ("a", "x", 0, [1, 1]), ("b", "x", 0, [3, 3]))
    second = written(tmp_path / "2024/r", ("a", "x", 0, [2, 2]), ("b", "x", 0, [9, 9]))
    both = Results.load(first, second).compare("b", "a")
    assert both[["folder", "difference"]].values.tolist() == [["2023/r", 2], ["2024/r", 7]]
    later = written(tmp_path / "later", ("c", "x", 0, [5, 5]), ("d", "x", 0, [5, 5], {"best_source_f1": 6}))
    assert Results.load(first, later).compare("c", "a")["difference"].tolist() == [4]
    with pytest.raises(TTAError, match="No finished run of d shares its sources"):
        Results.load(first, later).compare("d", "a")


def test_the_small_profile_gives_a_row_for_each_condition(small):
    runs = small.runs.query("study == 'main' and backbone == 'tiny'").pivot_table("f1", "target", "method")
    rows = small.compare("challenger", baseline="co-ucb")
    main = rows.query("study == 'main' and backbone == 'tiny'").squeeze()
    assert main["difference"] == pytest.approx((runs["challenger"] - runs["co-ucb"]).mean(), abs=0.01)
    assert rows.query("study == 'challenger-noise'")["noise_rate"].tolist() == [0.3]
    assert small.compare("thompson", "co-ucb").query("study == 'rivals'")["targets"].tolist() == [2]
    mixed = small.where(backbone="tiny")
    first, second = (mixed.where(method=name).runs for name in ("challenger", "co-ucb"))
    assert f1_difference(mixed, first, second).mean == pytest.approx(main["difference"])


def test_a_filter_keeps_all_that_was_chosen_or_says_why_not(small, caplog):
    report = Report(small.where(method=["thompson", "rucb", "co-ucb-discounted"]))
    for name in ("comparison", "fig04_comparison"):
        assert set(report.data(name)["method"]) == {"thompson", "rucb", "co-ucb-discounted"}
    noisy = Report(small.where(method="co-ucb", noise_rate=["0", "0.3"], study=["main", "noise"]))
    assert list(noisy.data("comparison")["series"].unique()) == ["Co-UCB", "Co-UCB (noise 0.3)"]
    assert not caplog.text
    small.where(study="main", method=["thompson", "ucb"])
    assert "method='thompson'" in caplog.text and "study rivals" in caplog.text
    with pytest.raises(TTAError, match="Did you mean 'thompson'"):
        small.where(method="tompson")


def test_a_view_saves_only_where_it_is_told_to(tmp_path, cli):
    folder = written(tmp_path / "r", ("a", "x", 0, [1, 1]), ("b", "x", 0, [3, 3]))
    before, view = set(folder.rglob("*")), Results.load(folder).where(method="a")
    assert Report(view).draw("comparison") and Report(folder).table("comparison")
    assert (
        "--out" in cli("report", folder, "--where", "method=a")[2] and "--out" in cli("report", folder, "--width", 3)[2]
    )
    assert set(folder.rglob("*")) == before
    Report(view, tmp_path / "own").draw("comparison")
    assert set(contents(tmp_path / "own/tables")) == {"comparison.csv", "comparison.md", "comparison.tex"}


def test_every_output_has_numbers(small):
    report = Report(small)
    committed = {path.stem for pattern in ("figures/*.png", "tables/*.csv") for path in SMALL.glob(pattern)}
    assert len(committed) > 30
    for name in committed - {"robustness_pretraining"}:
        assert report.data(name).select_dtypes("number").notna().any(axis=None), name
    assert report.data("table1_published").loc[0, ["f1", "spread"]].tolist() == [80.1, 0.1]


def test_a_path_from_the_root_works_in_the_notebooks_folder(monkeypatch):
    monkeypatch.chdir(ROOT / "notebooks")
    assert Results.load("results/small").folder.resolve() == SMALL


@pytest.mark.parametrize("method", ["challenger", "co-ucb"])
def test_a_live_session_has_a_report(open_session, method):
    session = drive(open_session(method=method), questions(12))
    report = Report(session.folder)
    assert report.data("session_standings")["mean"].tolist() == pytest.approx(session.policy.means, abs=1e-3)
    assert "after 12 verdicts, of which 8 chose an answer" in report.write_all().read_text()
