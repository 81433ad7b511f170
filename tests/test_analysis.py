"""Summaries, comparisons and views, against values worked out by hand."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from generated import written
from helpers import ROOT, contents, drive, questions

from tta_lib import Report, Results, TTAError
from tta_lib.report.estimates import holm

SMALL = ROOT / "results" / "small"


@pytest.fixture(scope="module")
def small():
    return Results.load(SMALL)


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


def test_the_small_profile_gives_a_row_for_each_condition(small):
    runs = small.runs.query("study == 'main' and backbone == 'tiny'").pivot_table("f1", "target", "method")
    rows = small.compare("challenger", baseline="co-ucb")
    main = rows.query("study == 'main' and backbone == 'tiny'").squeeze()
    assert main["difference"] == pytest.approx((runs["challenger"] - runs["co-ucb"]).mean(), abs=0.01)
    assert rows.query("study == 'challenger-noise'")["noise_rate"].tolist() == [0.3]
    assert small.compare("thompson", "co-ucb").query("study == 'rivals'")["targets"].tolist() == [2]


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


def test_a_path_from_the_root_works_in_the_notebooks_folder(monkeypatch):
    monkeypatch.chdir(ROOT / "notebooks")
    assert Results.load("results/small").folder.resolve() == SMALL
    assert Results.load().folder.resolve() == ROOT / "results" / "long"


@pytest.mark.parametrize("method", ["challenger", "co-ucb"])
def test_a_live_session_has_a_report(open_session, method):
    session = drive(open_session(method=method), questions(12))
    report = Report(session.folder)
    assert report.data("session_standings")["mean"].tolist() == pytest.approx(session.policy.means, abs=1e-3)
    assert "after 12 verdicts, of which 8 chose an answer" in report.caption("session_standings")
