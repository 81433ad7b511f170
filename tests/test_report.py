"""Statistics on curves whose answer is known, and reports from saved numbers."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT

from tta_lib.highlight import highlighted
from tta_lib.intervals import Interval, paired_bootstrap, wilson
from tta_lib.report.build import OUTPUTS, Report
from tta_lib.report.figures import paper as paper_figures
from tta_lib.report.reading.csv_files import write_table
from tta_lib.report.results import Results
from tta_lib.report.stats import efficiency
from tta_lib.report.stats.efficiency import Curve
from tta_lib.report.stats.findings import above, together, within
from tta_lib.report.stats.robustness import near_chance
from tta_lib.report.tables import claims
from tta_lib.report.tables import scores as tables
from tta_lib.report.tables.table import Table, mean_and_spread

SMALL = ROOT / "results" / "small"
NASTY = "=<b>$x_1$ & 5%|"


def test_intervals():
    assert wilson(8, 10) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    by_question = np.tile([-9.0, 11.0], (3, 200))  # standard error 10 / sqrt(400)
    assert paired_bootstrap([by_question]) == pytest.approx((1, 1 - 0.98, 1 + 0.98), abs=0.1)
    by_seed = np.repeat([[0.0], [0.0], [3.0]], 50, axis=1)
    assert paired_bootstrap([by_seed]) == pytest.approx((1, 0, 3))
    assert paired_bootstrap([np.full((2, 5), 1.0), np.full((2, 500), 3.0)]).mean == 2  # targets weigh the same


def test_findings():
    effects = [Interval(2, 1.5, 3), Interval(0, -0.5, 0.5), Interval(-1, -2, -0.1), None]
    assert [above(effect) for effect in effects] == ["held", "undecided", "contradicted", "not run"]
    assert [within(effect, 1) for effect in effects] == ["contradicted", "held", "undecided", "not run"]
    assert [together(["held", other]) for other in ("held", "not run", "contradicted")] == [
        "held",
        "undecided",
        "contradicted",
    ]
    assert mean_and_spread(pd.Series([1.0, 2.0, 3.0, np.nan])) == "2.0 ±1.0 (3 of 4)"


def line(lead=0.0, lift=0.0, noise=0.0):
    """Ten points for each doubling; half of them carry out of distribution."""
    sizes = np.array([16.0, 64, 256, 1024])
    inside = np.tile(10 * np.log2(sizes) - 20 + lead, (3, 1))
    return Curve(sizes, inside, inside / 2 + lift + noise * np.array([[-1], [0], [1]]))


def test_efficiency_and_robustness_on_known_curves():
    assert efficiency.examples_needed(line(), 30) == pytest.approx(32)
    assert efficiency.efficiency(line(lead=15), line()) == pytest.approx(2**1.5)
    # Being ahead in distribution is no robustness; only the lift is.
    assert efficiency.effective_robustness(line(lead=15), line()) == pytest.approx(0)
    gap = efficiency.with_interval(efficiency.effective_robustness, line(lead=15, lift=3, noise=1), line())
    assert gap.mean == pytest.approx(3) and 2 < gap.low < 3 < gap.high < 4


def test_intervals_draw_the_evaluation_examples_again():
    """Seeds that all agree once gave an interval of no width. The lift is on 20 of 100 shifted examples."""

    def with_examples(curve, lifted):
        inside = np.repeat(curve.inside[..., None], 100, axis=-1)
        outside = inside / 2 + lifted
        return Curve(curve.sizes, curve.inside, outside.mean(axis=-1), (inside, outside))

    shared = np.random.default_rng(0).normal(0, 30, 100)  # hard examples are hard for both, which cancels
    better, plain = with_examples(line(), shared + 50 * (np.arange(100) < 20)), with_examples(line(), shared)
    gap = efficiency.with_interval(efficiency.effective_robustness, better, plain)
    assert gap == pytest.approx((10, 10 - 1.96 * 2, 10 + 1.96 * 2), abs=0.7)  # 50 * sqrt(0.2 * 0.8 / 100) = 2


def test_curves_near_chance_decide_nothing():
    assert near_chance(line(), line(), "sentiment") and not near_chance(line(), line(), "nli")  # their middle is 50
    findings = Report(SMALL).table("robustness_findings").frame.query("Intervention == 'prompting' and Task == 'NLI'")
    assert set(findings["Verdict"]) == {"undecided"} and findings["Our effect"].str.contains("near chance").all()


def test_nothing_is_extrapolated():
    assert np.isnan(
        [
            measure(line(), score)
            for measure in (efficiency.examples_needed, efficiency.outside_at)
            for score in (19, 81)
        ]
    ).all()
    assert efficiency.with_interval(efficiency.efficiency, line(lead=61), line()) is None


def test_a_curve_that_dips_counts_its_first_crossing():
    dipping = Curve(np.array([10.0, 1000, 2000, 4000]), np.array([[50.0, 70, 55, 80]]), np.zeros((1, 4)))
    assert efficiency.examples_needed(dipping, 60) == pytest.approx(100)


@pytest.mark.parametrize(
    ("lead", "lift", "verdicts"),
    [(15, 0, ["held", "held"]), (15, 5, ["held", "contradicted"]), (-15, 0, ["contradicted", "held"])],
)
def test_the_second_papers_findings_follow_the_curves(tmp_path, lead, lift, verdicts):
    """Published for pre-training on QA: efficiency rises, and robustness is unchanged."""
    rows = [
        {"run": f"{variant}{seed}{size}", "variant": variant, "seed": seed, "train_size": int(size), **score}
        for variant, curve in (("few", line(noise=0.2)), ("many", line(lead, lift, noise=0.2)))
        for seed in range(3)
        for place, size in enumerate(curve.sizes)
        for score in (
            {"eval_set": "a", "in_distribution": True, "score": curve.inside[seed, place]},
            {"eval_set": "b", "in_distribution": False, "score": curve.outside[seed, place]},
        )
    ]
    shared = {"task": "qa", "intervention": "pretraining", "train_set": "a", "eval_size": 3000, "backbone": "m"}
    write_table(tmp_path, "robustness", pd.DataFrame(rows).assign(**shared))
    shutil.copy(SMALL / "results.json", tmp_path)
    findings = Report(tmp_path).draw("robustness_findings").frame.query("Verdict != 'not run'")
    assert list(findings["Verdict"]) == verdicts


def test_claims_follow_the_numbers():
    results = Results.load(SMALL)
    level = {"best-source": 50, "ucb": 40, "bandit": 40.5, "co-ucb": 60, "ucb-preference": 57}
    rigged = replace(results)
    rigged.__dict__["question_f1"] = {
        run.run: np.full(9, level.get(run.method, 60.0)) for run in results.runs.itertuples()
    }
    frame = claims.claims(rigged).frame.query("backbone == 'BERT-tiny'")
    assert list(frame.query("claim == 1")["effect"]) == [-10, 10]
    assert frame.groupby("claim")["verdict"].first()[[1, 2, 9]].tolist() == ["contradicted", "held", "held"]


def test_claim_three_does_not_count_steady_learning_and_claim_four_needs_both_halves():
    results = Results.load(SMALL)
    curves = results.detail("curves")
    step = curves.groupby("run").cumcount()
    # Co-UCB climbs steeply. UCB gains 2, loses 1 and gains 2 after its first evaluation: 1 is lost again.
    f1 = np.where(curves["method"] == "ucb", step.map({0: 9, 1: 30, 2: 32, 3: 31, 4: 33}), 10 * step**2)
    rigged = replace(results, tables={**results.tables, "curves": curves[["run", "verdicts"]].assign(f1=f1)})
    frame = claims.claims(rigged).frame.query("backbone == 'BERT-tiny'")
    assert frame.query("claim == 3")[["effect", "verdict"]].values.tolist() == [[1, "held"]]
    assert frame.query("claim == 4")[["part", "verdict"]].values.tolist() == [
        ["held", "undecided"],
        ["not run", "undecided"],
    ]


def test_text_stays_text_in_every_format(tmp_path):
    Table(pd.DataFrame({NASTY: [NASTY]}), NASTY, NASTY).save(tmp_path / "t")
    assert (tmp_path / "t.csv").read_text() == f"'{NASTY}\n" * 2
    assert (tmp_path / "t.md").read_text().count(r"=&lt;b&gt;\$x\_1\$ &amp; 5%\|") == 4
    assert (tmp_path / "t.tex").read_text().count(r"=\textless{}b\textgreater{}\$x\_1\$ \& 5\%\textbar{}") == 4
    marked = highlighted("<i>one two</i>", [(1, 6), (3, 10)])
    assert "<i>" not in marked and re.sub("<sup>.*?</sup>|<[^>]*>", "", marked) == "&lt;i&gt;one two&lt;/i&gt;"


def test_missing_runs_show_and_protocols_stay_apart(tmp_path):
    shutil.copy(SMALL / "results.json", tmp_path)
    runs = Results.load(SMALL).where(study="main", backbone="tiny", target="nq", method=["ucb", "co-ucb"]).runs
    runs = runs.assign(
        target=NASTY + r"$\oops{$", f1=runs["seed"] * 10.0, protocol=np.where(runs["seed"] == 2, "authors", "deployed")
    )
    runs.loc[runs["method"] == "ucb", ["f1", "status"]] = [np.nan, "missing"]
    write_table(tmp_path, "runs", runs)
    results = Results.load(tmp_path)
    table = tables.comparison(results)
    assert list(table.frame[NASTY + r"$\oops{$"]) == ["missing", "5.0 ±7.1", "missing", "20.0"]
    assert "3 of 6 planned runs are missing" in table.caption
    figure = paper_figures.comparison(results)
    assert figure._repr_png_() and [text.get_text() for text in figure.axes[0].texts] == ["missing"]


@pytest.mark.slow
def test_the_committed_tables_are_what_the_committed_numbers_give(cli, tmp_path):
    assert cli("report", SMALL, "--out", tmp_path)[0] == 0
    for folder in ("figures", "tables"):
        assert {p.name for p in (tmp_path / folder).iterdir()} == {p.name for p in (SMALL / folder).iterdir()}
    for name in ("comparison", "feedback_efficiency", "challenger_goals", "table1_ablation"):
        assert (tmp_path / f"tables/{name}.csv").read_text() == (SMALL / f"tables/{name}.csv").read_text()
    page = (tmp_path / "report.html").read_text()
    assert set(OUTPUTS) - set(re.findall('section id="(.*?)"', page)) == {
        "sweep_curves",
        "sweep_axes",
        "claims_by_verdicts",
        "what_winners_teach",
        "judges",
        "f1_by_effort",
        "robustness_own",
        "session_standings",
        "session_rewards",
    }
    assert page.index("What was studied") < page.index("BERT-tiny: <b>contradicted</b>") < page.index("<section")
    assert not re.search('(src|href)="(?!data:|#)', page)
    for pdf in (tmp_path / "figures").glob("*.pdf"):
        assert b"/Type3" not in pdf.read_bytes() and b"/FontFile2" in pdf.read_bytes()
