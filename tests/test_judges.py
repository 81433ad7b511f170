"""Simulated judges, and studies that compare them."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import DATA, ROOT, needs_data

from tta_lib import BOTH_RIGHT, BOTH_WRONG, NEITHER, Example, Report, Results, Span, TTAError
from tta_lib.data import qamr
from tta_lib.data.catalogue import load_data
from tta_lib.disk import read_json
from tta_lib.experiments.collect import collect
from tta_lib.experiments.plans.studies import plan_profile
from tta_lib.experiments.plans.study_file import read_study
from tta_lib.online.feedback.simulated import SimulatedUser
from tta_lib.report import style
from tta_lib.report.tables.claims import claims

EXAMPLE = Example("a", "who", "one two six ten red big old", ["one two"], [Span(0, 7, "one two")])
EXACT, HALF, SOME, NONE, OTHER = (EXAMPLE.span(*place) for place in ((0, 7), (0, 3), (4, 27), (8, 11), (12, 15)))


def shares(user, *candidates):
    said = Counter(user(EXAMPLE, candidates, step) for step in range(1500))
    return {choice: count / 1500 for choice, count in said.items()}


@pytest.mark.parametrize(("span", "approved"), [(EXACT, 171 / 175), (HALF, 25 / 34), (SOME, 20 / 31), (NONE, 6 / 34)])
def test_the_lenient_judge_approves_as_often_as_people_did(span, approved):
    assert shares(SimulatedUser("lenient"), span)[0] == pytest.approx(approved, abs=0.03)


def test_the_lenient_judge_prefers_the_higher_of_two_grades():
    wins = (6 * 28 + 2 * 26) / 34**2
    expected = {0: wins, 1: wins, BOTH_RIGHT: 36 / 34**2, BOTH_WRONG: 26**2 / 34**2, NEITHER: 4 / 34**2}
    assert shares(SimulatedUser("lenient", names_ties=True), NONE, OTHER) == pytest.approx(expected, abs=0.03)
    assert shares(SimulatedUser("lenient"), SOME, SOME) == {NEITHER: 1}


def test_ties_are_named_and_corrections_come_only_where_nothing_shown_is_right():
    user = SimulatedUser(names_ties=True, correction_rate=0.3)
    pairs = ((EXACT, EXACT), (NONE, OTHER), (HALF, HALF))
    assert [user(EXAMPLE, pair, 0) for pair in pairs] == [BOTH_RIGHT, BOTH_WRONG, NEITHER]
    given = Counter(user.correction(EXAMPLE, (HALF, NONE), step) for step in range(1000))
    assert set(given) == {EXACT, None} and given[EXACT] == pytest.approx(300, abs=45)
    assert not any(user.correction(EXAMPLE, (NONE, EXACT), step) for step in range(50))


def test_qamr_keeps_each_question_once_with_its_contiguous_answers(tmp_path):
    (tmp_path / "s.tsv").write_text("s1\tThe ferry -LRB- red -RRB- left\n")
    rows = ["What left?\t0 1\t7:1\t8:1 3", "what  left?\t1 2 3 4\t7:0 1\t8:", "Gaps?\t0 5\t7:1 3\t8:Invalid"]
    (tmp_path / "q.tsv").write_text("".join(f"s1\t0\t1\t0\t0\t{row}\n" for row in rows))
    (example,) = qamr.read(tmp_path / "s.tsv", tmp_path / "q.tsv")
    assert (example.question, example.context) == ("What left?", "The ferry ( red ) left")
    assert [(s.start, s.end, s.text) for s in example.spans] == [
        (0, 9, "The ferry"),
        (4, 9, "ferry"),
        (4, 17, "ferry ( red )"),
    ]


@needs_data
def test_qamr_has_a_stream_of_30000_distinct_questions_and_a_third_of_real_questions_have_no_answer():
    train, tune, dev = (load_data(f"qamr:{part}", DATA) for part in ("train", "tune", "dev"))
    assert len({(e.question.lower(), e.context) for e in train}) >= 30_000 and min(len(tune), len(dev)) >= 1000
    assert not {e.context for e in train} & {e.context for e in tune + dev}
    assert sum(example.unanswerable for example in load_data("qa-from-hf", DATA)) == 160 + 319


def study(folder, sources, files, studies, **backbone):
    adapt = {"stream_length": 40, "batch_size": 4, "evaluations": 1, "evaluate_at": [3, 16], "learning_rate": 0.01}
    content = {
        "domains": {"ours": {"train": files["stream"], "dev": files["dev"]}},
        "backbones": {"mini": {"sources": sources, "adapt": adapt, **backbone}},
        **{"methods": ["best-source", "ucb", "co-ucb"], "seeds": [0, 1], "noise_rates": [0.5], "studies": studies},
    }
    (folder / "own.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return plan_profile(read_study(folder / "own.yaml"), folder / "out")


@pytest.fixture(scope="module")
def plan(tmp_path_factory, sources, files):
    cases = [
        {"user": "lenient"},
        {"user": "lenient", "correction_rate": 0.5, "methods": ["co-ucb"]},
        {"stream_length": 8, "methods": ["gold"]},
    ]
    studies = {"main": None, "noise": {"cases": [{"stream_length": 16}]}, "judges": {"cases": cases}}
    plan = study(tmp_path_factory.mktemp("study"), sources, files, studies)
    for run in plan.runs.values():
        run.settings.execute()
    collect(plan)
    return plan


def test_cases_multiply_a_studys_runs(plan):
    runs = Results.load(plan.out).runs.query("seed == 0 and study != 'main'")
    assert runs[["study", "method", "user", "variant", "stream_length"]].values.tolist() == [
        ["noise", "co-ucb", "index", "", 16],
        ["judges", "best-source", "lenient", "", 40],
        ["judges", "ucb", "lenient", "", 40],
        ["judges", "co-ucb", "lenient", "", 40],
        ["judges", "co-ucb", "lenient", "correction_rate=0.5", 40],
        ["judges", "gold", "index", "", 8],
    ]


def test_a_case_may_tune_another_method_at_one_rate_and_a_rate_of_its_own_is_named(tmp_path, sources, files):
    own = {"methods": ["challenger-robust"], "learning_rate": 0.5}
    studies = {"tuning": {"cases": [{}, own]}, "judges": {"cases": [own]}}
    runs = study(tmp_path, sources, files, studies, rate_grid=[0.1, 0.2]).runs.values()
    tuned = [(run.labels["method"], run.settings.learning_rate) for run in runs if run.labels["study"] == "tuning"]
    assert tuned == [("ucb", 0.1), ("ucb", 0.2), ("co-ucb", 0.1), ("co-ucb", 0.2), ("challenger-robust", 0.5)]
    assert [run.labels["variant"] for run in runs if run.labels["study"] == "judges"] == ["learning_rate=0.5"] * 2


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"usr": "text"}, "'user'"),
        ({"methods": ["ucbb"]}, "'ucb'"),
        ({"targets": ["x"]}, "'ours'"),
        ({"seed": 1}, "follows"),
    ],
)
def test_a_mistake_in_a_case_names_its_line(tmp_path, sources, files, case, message):
    with pytest.raises(TTAError, match=rf"line \d+.*{message}"):
        study(tmp_path, sources, files, {"judges": {"cases": [case]}})


def test_a_run_at_an_earlier_point_is_the_shorter_run(plan, tmp_path):
    results = Results.load(plan.out)
    (run,) = (r for r in plan.select(["main", "co-ucb"]) if r.settings.seed == 1)
    shorter = run.settings.model_copy(update={"stream_length": 16, "out": str(tmp_path)}).execute()
    then = results.at(16)
    assert then.runs.set_index("run")["f1"][run.name] == pytest.approx(shorter["f1"], abs=1e-3)
    assert then.question_f1[run.name] == pytest.approx(shorter["question_f1"], abs=0.51)
    assert set(then.runs["method"]) == {"best-source", "ucb", "co-ucb"}
    with pytest.raises(TTAError, match="Unknown number of verdicts"):
        results.at(17)


def test_effects_by_length_and_under_noise_compare_equal_lengths(plan):
    report = Report(plan.out)
    f1 = report.results.detail("curves").groupby(["study", "method", "verdicts"])["f1"].mean()
    effects = report.data("claims_by_verdicts").set_index(["comparison", "verdicts"])["difference"]
    for verdicts in (4, 16, 40):
        expected = f1["main", "co-ucb", verdicts] - f1["main", "ucb", verdicts]
        assert effects["Co-UCB − UCB", verdicts] == pytest.approx(expected, abs=0.2)
    claims = report.data("claims").set_index("comparison")["effect"]
    expected = f1["main", "co-ucb", 16] - f1["noise", "co-ucb", 16]
    assert claims["Co-UCB without noise − at noise 0.5, F1"] == pytest.approx(expected, abs=0.2)
    assert report.data("fig06_noise_rate").query("noise_rate == 0")["f1"].mean() == pytest.approx(
        f1["main", "co-ucb", 16]
    )


def test_a_target_with_far_fewer_questions_than_planned_is_judged_apart(plan):
    results = Results.load(plan.out)
    few = results.study("main").assign(target="few", stream_length=19, run=lambda runs: runs["run"] + "-few")
    scores = pd.DataFrame({"run": few["run"], "q0": 100.0 * (few["method"] == "co-ucb"), "q1": 0.0})
    more = {"runs": few, "questions": scores}
    tables = {name: pd.concat([rows, more.get(name)], ignore_index=True) for name, rows in results.tables.items()}
    alone, both = (
        claims(each).frame.query("comparison == 'Co-UCB − UCB, F1'").set_index("backbone")["effect"]
        for each in (results, replace(results, tables=tables))
    )
    assert both.to_dict() == {"mini": alone["mini"], "mini, few (short stream)": 50}


def test_what_winners_teach_shows_co_ucb_under_each_judge(plan):
    final = Report(plan.out).data("what_winners_teach").query("verdicts == 40").groupby("series")["f1"].mean()
    runs = Results.load(plan.out).runs.query("method == 'co-ucb' and stream_length == 40 and variant == ''")
    assert final[["Co-UCB (index judge)", "Co-UCB (lenient judge)"]].tolist() == pytest.approx(
        runs.groupby("user")["f1"].mean()[["index", "lenient"]].tolist()
    )


def test_effort_counts_five_clicks_for_a_correction_or_a_label(plan):
    report, corrected = Report(plan.out), [run for run in plan.runs.values() if run.settings.correction_rate]
    counts = [(run.settings.folder / "events.jsonl").read_text().count('"correction"') for run in corrected]
    clicks = report.data("f1_by_effort").groupby("series")["clicks"].max()
    assert min(counts) > 0 and clicks["Co-UCB (correction_rate=0.5)"] == round(40 + 4 * np.mean(counts))
    assert clicks["Gold labels (oracle)"] == clicks["UCB"] == 40
    summaries = [read_json(run.settings.folder / "summary.json") for run in corrected]
    row = report.table("judges").frame.set_index("Method").loc["Co-UCB (correction_rate=0.5)"]
    assert row["ours"] == f"{np.mean([each['f1'] - each['best_source_f1'] for each in summaries]):+.1f}"
    assert (
        row["After a tenth"]
        == f"{np.mean([each['curve'][1]['f1'] - each['best_source_f1'] for each in summaries]):+.1f}"
    )
    assert "fitted to 274 ratings" in report.caption("judges")


def test_the_effort_figure_names_the_seeds_that_lack_a_target_and_keeps_them_out_of_its_means(plan):
    results = Results.load(plan.out)
    assert "Left out" not in Report(results).caption("f1_by_effort")
    second = {name: results.tables[name].assign(run=lambda rows: rows["run"] + "-2") for name in ("runs", "curves")}
    runs = second["runs"] = second["runs"].assign(target="harder", best_source_f1=0.0)
    lost = (runs["method"] == "ucb") & (runs["seed"] == 1)
    runs.loc[lost, ["status", "f1"]] = "missing", np.nan
    second["curves"] = second["curves"][~second["curves"]["run"].isin(runs["run"][lost])]
    tables = {name: pd.concat([rows, second.get(name)], ignore_index=True) for name, rows in results.tables.items()}
    report = Report(replace(results, tables=tables))
    seeds = report.data("f1_by_effort").groupby("series")["seed"].agg(set)
    assert seeds["UCB"] == {0} and seeds["Co-UCB"] == {0, 1}
    assert "as the rest: UCB (judge: lenient), seeds 1. " in report.caption("f1_by_effort")
    assert "1 of 16 planned runs are missing" in report.caption("f1_by_effort")


def test_a_study_files_labels_reach_its_tables_and_repeat_no_run(plan, tmp_path):
    content = yaml.safe_load((plan.out.parent / "own.yaml").read_text())
    (tmp_path / "own.yaml").write_text(
        yaml.safe_dump(content | {"labels": {"mini": "Two small models", "ours": "Q&A"}})
    )
    shutil.copytree(plan.out, tmp_path / "out")
    labelled = plan_profile(read_study(tmp_path / "own.yaml"), tmp_path / "out")
    assert set(labelled.runs) == set(plan.runs)
    collect(labelled)
    table = Report(labelled.out).table("judges")
    assert set(table.frame["Backbone"]) == {"Two small models"} and "Q&A" in table.frame
    assert "Two small models: streams of" in table.caption


def test_an_interval_that_cannot_draw_the_questions_says_so(plan):
    results = Results.load(plan.out)
    assert "seeds only" not in Report(results).table("judges").latex()
    results.runs.loc[results.runs["method"] == "ucb", "best_source_f1"] += 0.01  # as on another processor
    table = Report(results).table("judges")
    assert list(table.frame["Method"][table.frame["Mean"].str.endswith("seeds only")]) == ["UCB"]
    assert "too narrow" in table.caption


def test_bars_have_a_panel_for_each_judge_and_every_caption_says_that_lenient_is_simulated(plan):
    results = Results.load(plan.out).where(study=["main", "judges"], variant="")
    report = Report(results)
    figure = report.figure("fig04_comparison")
    heights = {ax.get_title(): sorted(bar.get_height() for bar in ax.patches if bar.get_width()) for ax in figure.axes}
    f1 = results.runs.groupby(["method", "user"])["f1"].mean()
    beside = [f1["best-source", "index"], f1["gold", "index"]]
    assert heights == {
        f"mini, judge: {user}": pytest.approx(sorted([*beside, f1["ucb", user], f1["co-ucb", user]]))
        for user in ("index", "lenient")
    }
    assert "Gold labels (oracle), 8 questions" in set(report.data("fig04_comparison")["series"])
    assert all("fitted to 274 ratings" in report.caption(name) for name in ("comparison", "fig04_comparison"))
    assert "274" not in Report(results.where(study="main")).caption("comparison")


def test_a_judges_bars_leave_out_a_target_that_only_has_baselines(plan):
    results = Results.load(plan.out).where(study=["main", "judges"], variant="")
    runs = results.runs.query("method == 'best-source' or user == 'lenient'")
    more = runs.assign(target="other", run=runs["run"] + "-2")
    both = replace(results, tables={**results.tables, "runs": pd.concat([results.runs, more], ignore_index=True)})
    axes = Report(both).figure("fig04_comparison").axes
    on_other = {ax.get_title(): sum(bar.get_x() > 0.5 for bar in ax.patches if bar.get_width()) for ax in axes}
    assert on_other == {"mini, judge: index": 0, "mini, judge: lenient": 3}


def test_the_effort_figures_panels_share_a_scale_that_holds_every_point():
    report = Report(ROOT / "results" / "judges")
    axes, gains = report.figure("f1_by_effort").axes, report.data("f1_by_effort")["gain"]
    ((low, high),) = {ax.get_ylim() for ax in axes}
    assert len(axes) > 1 and low <= gains.min() and gains.max() <= high


def test_a_variant_gets_a_red_only_where_no_method_is_orange():
    assert "#CC3311" in style.variants_beside(["co-ucb", "own"])[:2]
    assert "#CC3311" not in style.variants_beside(["co-ucb", "challenger"])[:5]


def test_the_best_source_is_a_baseline_for_every_judge_rate_and_length():
    results = Results.load(ROOT / "results" / "hub").where(study="judges")
    runs = results.runs.query("method != 'best-source'")
    keys = ["method", "user", "variant"]
    gains = (runs["f1"] - runs["best_source_f1"]).groupby([runs[key] for key in keys]).mean()
    found = results.compare(None, baseline="best-source").set_index(keys)["difference"]
    assert len(found) == 11 and found.to_dict() == pytest.approx(gains.to_dict(), abs=0.02)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_starting_score_that_differs_by_rounding_costs_a_comparison_no_target(noise):
    results = Results.load(ROOT / "results" / "small").where(study=["main", "challenger-noise"], backbone="tiny")
    assert results.runs.query("target == 'policyqa'")["best_source_f1"].nunique() == 2
    f1 = results.runs.query("noise_rate == @noise or method == 'best-source'").groupby("method")["f1"].mean()
    (row,) = results.compare("challenger", baseline="best-source").query("noise_rate == @noise").itertuples()
    assert row.targets == 6 and row.difference == pytest.approx(f1["challenger"] - f1["best-source"], abs=0.02)


def test_a_tuning_run_does_not_pair_with_the_best_source_on_the_dev_set_by_a_chance_score():
    found = Results.load(ROOT / "results" / "small").compare("challenger", baseline="best-source")
    assert set(found["study"]) == {"main", "challenger-noise", "users"}
