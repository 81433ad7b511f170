"""Study files and grids: what they plan, and what they refuse. Nothing is executed in a kernel."""

import shutil
from collections import Counter

import pytest
import yaml
from helpers import ROOT, contents, drive, questions, small_bert, weights, write_questions

from tta_lib import UCB, Method, Reader, Report, Results, Session, TTAError
from tta_lib.disk import read_json, write_json
from tta_lib.experiments.collect import collect
from tta_lib.experiments.plans.grid_file import plan_grid
from tta_lib.experiments.plans.profiles import SMALL
from tta_lib.experiments.plans.studies import plan_profile
from tta_lib.experiments.plans.study_file import read_study
from tta_lib.experiments.runs.adaptation import Adaptation
from tta_lib.report.outputs import OUTPUTS

STUDY = """\
domains:
  a: {train: a.jsonl, dev: b.jsonl}
  b: {file: b.jsonl}
  c: {file: demo-news}
backbones:
  small:
    model: ./encoder
    adapt:
      stream_length: 8
methods: [best-source, ucb, co-ucb, "mine.py:MINE"]
seeds: [0]
"""
MINE = """
from tta_lib import CoUCB, Method
from beside import SCALE

class Scaled(CoUCB):
    def __init__(self, arms, seed, boldness):
        super().__init__(arms, seed, exploration=SCALE * boldness)

MINE = Method("mine", Scaled, parameters={"boldness": 1}, title="My method")
"""


@pytest.fixture
def home(tmp_path, sources):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "beside.py").write_text("SCALE = 3")
    (tmp_path / "encoder").symlink_to(sources[0])
    for seed, name in enumerate("ab"):
        write_questions(tmp_path / f"{name}.jsonl", questions(40, seed=seed))
    return tmp_path


def study(home, text=STUDY):
    (home / "study.yaml").write_text(text)
    return plan_profile(read_study(home / "study.yaml"), home / "out")


def executed(plan):
    for run in plan.select():
        run.settings.execute()
    collect(plan)
    return Results.load(plan.out)


@pytest.fixture
def grid(tmp_path, sources, files):
    def plan(axes, name="grid.yaml", **top):
        settings = {"method": "ucb", "sources": sources, "stream_length": 8, "evaluations": 1, **files}
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(yaml.safe_dump({"settings": settings, "grid": axes, **top}))
        return plan_grid(tmp_path / name, tmp_path / "out")

    return plan


def test_three_domains_leave_each_out_and_give_every_figure_with_the_users_method(home):
    text = STUDY.replace("ucb, co-ucb", "ucb, ucb-preference, co-ucb").replace(
        "  c: {file: demo-news}", "  c: {file: a.jsonl}"
    )
    plan = study(home, text + "noise_rates: [0.3]\ntargets: [a]")
    counts = Counter((run.labels["study"], run.labels.get("method")) for run in plan.runs.values())
    assert (counts["source", None], counts["noise", "mine"], counts["source-count", "ucb"]) == (2, 1, 1)
    assert all(run.labels["sources"] == ["b", "c"] for run in plan.select(["main"]) if run.needs)
    report = Report(executed(plan))
    assert {name[:5] for name in report.names} >= {f"fig{number:02}" for number in range(3, 12)}
    for name in (
        "fig04_comparison",
        "fig05_during_adaptation",
        "fig06_noise_rate",
        "fig07_rewards_and_counts",
        "table1_ablation",
    ):
        assert "My method" in set(report.data(name)["series"]), name
    assert "from 2 sources" in report.caption("fig04_comparison")


@pytest.mark.parametrize("shift", [0, 0.5])
def test_stored_runs_from_other_sources_are_counted_in_a_warning(home, caplog, shift):
    plan = study(home, STUDY.replace("{file: demo-news}", "{file: a.jsonl}") + "targets: [a]")
    runs = plan.select(["main", "ucb"])
    for run in runs:
        run.settings.execute()
    collect(plan)
    shutil.rmtree(runs[-1].settings.folder)
    summary = read_json(path := runs[0].settings.folder / "summary.json")
    write_json(path, summary | {"f1": summary["f1"] + shift})
    collect(plan)
    assert ("behind 1 of the runs" in caplog.text) == bool(shift)


@pytest.mark.parametrize(("line", "seeds"), [("", [0]), ("tuning_seeds: [3, 4]", [3, 4])])
def test_every_method_tries_every_rate_with_each_tuning_seed(home, line, seeds):
    text = STUDY.replace("    adapt:", "    rate_grid: [0.1, 0.2]\n    adapt:") + f"studies: {{tuning: [b]}}\n{line}"
    tried = [run for run in study(home, text).runs.values() if run.labels["study"] == "tuning"]
    assert sorted((run.labels["method"], run.settings.learning_rate, run.settings.seed) for run in tried) == [
        (method, rate, seed) for method in ("co-ucb", "mine", "ucb") for rate in (0.1, 0.2) for seed in seeds
    ]


def test_ready_checkpoints_train_nothing(home, sources):
    plan = study(home, STUDY.replace("model: ./encoder", f"sources: {sources}"))
    assert {(run.needs, run.settings.sources) for run in plan.select(["main"])} == {((), tuple(sources))}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seed", r"line 11 \(seed\).*Did you mean 'seeds'"),
        ("[0]", "[0]\nmethods: [ucb]", "line 12: the key 'methods' is already on line 10"),
        ("  c:", "  a:", "line 4: the key 'a' is already on line 2"),
        ("stream_length", "steam_length", r"line 9 \(backbones.small.adapt.steam_length\).*'stream_length'"),
        ("stream_length: 8", "method.boldnes: 2", "line 9 .*Did you mean 'method.boldness'"),
        ("stream_length: 8", "method.exploration: -1", "line 8 .*at least 0"),
        ("dev: b.jsonl", "dev: gone.csv", r"line 2 \(domains.a.dev\).*no such file"),
        ("dev: b.jsonl", "dev: a.jsonl", "line 2 .*are the same"),
        ("file: b.jsonl", "file: b.jsonl, columns: {context: Body}", "line 3 .*no column named 'Body'"),
        ("file: b.jsonl", "file: b.jsonl, no_answer: NO", "line 3 .*in quotes"),
        ("demo-news", "demo-new", "line 4 .*Did you mean 'demo-news'"),
        ("  c: {file: demo-news}\n", "", "line 1 .*three or more"),
        ("./encoder", "./nothing", "line 7 .*does not exist"),
        ("co-ucb,", "coucb,", "line 10 .*Did you mean 'co-ucb'"),
        ("[0]", "[0]\ntargets: [d]", "line 12 .*Unknown domain 'd'"),
        ("[0]", "[0]\nstudies: [noize]", "line 12 .*Did you mean 'noise'"),
    ],
)
def test_a_mistake_in_a_study_file_names_its_place(home, old, new, message):
    with pytest.raises(TTAError, match=f"study.yaml, {message}"):
        study(home, STUDY.replace(old, new))


def test_a_copy_of_a_built_in_profile_plans_the_same_runs_and_only_takes_every_output(tmp_path, cli):
    assert cli("profiles", tmp_path)[0] == 0
    copy = plan_profile(read_study((tmp_path / "small.yaml").rename(tmp_path / "own.yaml")), tmp_path)
    assert list(copy.runs) == list(plan_profile(SMALL, tmp_path).runs)
    page = (ROOT / "docs" / "analysis.md").read_text()
    assert all(f"`{name}`" in page and (name.startswith("session") or copy.select([name])) for name in OUTPUTS)
    assert {run.labels["study"] for run in copy.select(["drift_recovery"])} == {"source", "drift"}


def test_exploration_is_the_constant_under_the_root(open_session):
    policy = UCB(2, exploration=0.5)
    policy.update((0,), (12,), 16)
    policy.update((1,), (1,), 4)
    # ln 20 = 3.0: 0.75 + sqrt(1.5 / 16) = 1.06 against 0.25 + sqrt(1.5 / 4) = 0.86.
    # With the paper's 2, it is 1.36 against 1.47.
    assert policy.select() == (0,)
    session = drive(open_session(**{"method.exploration": "0.5"}), questions(12))
    session.close(checkpoint=False)
    resumed = Session.open(session.folder, read_only=True, device="cpu")
    assert (resumed.policy.exploration, weights(resumed)) == (0.5, weights(session))
    with pytest.raises(TTAError, match="holds a different run"):
        open_session(**{"method.exploration": 2})
    with pytest.raises(TTAError, match="none of its parts has an argument"):
        open_session("other", Method("lost", UCB, parameters={"x": 1}), **{"method.x": 2})


def test_a_parameter_is_swept_and_a_new_value_leaves_the_finished_runs(home, grid):
    methods = [f"{home}/mine.py:MINE", "co-ucb"]
    first = grid({"method": methods, "method.boldness": [1, 0.1]}, baseline="co-ucb")
    second = grid({"method": methods, "method.boldness": [1, 0.1, 10]}, baseline="co-ucb")
    assert len(first.runs) == 3 and set(grid({"method": methods}).runs) < set(first.runs) < set(second.runs)
    report = Report(executed(second))
    assert report.data("sweep_axes")["value"].tolist() == [1, 0.1, 10]
    table = report.table("comparison").frame
    assert table["Method"][2] == "My method (method.boldness=0.1)" and " to " in table["Over Co-UCB"][2]
    (home / "beside.py").write_text("SCALE = 40")
    edited = grid({"method": methods})
    assert len(set(edited.runs) & set(first.runs)) == 1
    assert edited.select(["mine"])[0].settings.resolved_method().policy(2, 0, 1).exploration == 40


def test_different_things_are_never_averaged_as_seeds(home, grid, sources):
    for number, year in enumerate(("2023", "2024")):
        small_bert(home / year / "checkpoint-500", 7 + number)
        write_questions(home / year / "dev.jsonl", questions(9, seed=number))
        (home / year / "own.py").write_text(f"from tta_lib import *\nOWN = Method('own', UCB)  # {year}")
    years = [home / "2023", home / "2024"]
    for axis, values in {
        "dev": [f"{year}/dev.jsonl" for year in years],
        "stream": [f"{year}/dev.jsonl" for year in years],
        "sources": [[f"{year}/checkpoint-500"] for year in years],
        "method": [f"{year}/own.py:OWN" for year in years],
    }.items():
        plan = grid({axis: values})
        rows = executed(plan).summary(by="target")
        assert len(rows) == 2 and "2023/" in str(rows.values) and "2024/" in str(rows.values), axis
        assert set(grid({axis: values[:1]}).runs) < set(plan.runs)


def test_tied_axes_and_a_stream_named_like_a_column(home, grid):
    streams = [str(shutil.copy(home / "a.jsonl", home / "Method")), f"{home}/b.jsonl"]
    plan = grid({"data": [{"stream": a, "dev": b} for a, b in (streams, streams[::-1])], "seed": [0, 1]})
    assert (
        sorted((run.settings.stream, run.settings.dev) for run in plan.select())
        == [tuple(streams)] * 2 + [tuple(streams[::-1])] * 2
    )
    frame = Report(executed(plan)).table("comparison").frame
    assert list(frame) == ["Backbone", "Method", "Method (target)", "b.jsonl", "Mean"] and list(frame["Method"]) == [
        "UCB"
    ]


@pytest.mark.parametrize("name", ["bert-2024031512", "runs/source-tiny-a-0123456789"])
def test_a_changed_model_never_returns_its_old_score(tmp_path, files, name):
    model = tmp_path / name / "model"
    values = {"method": "best-source", "sources": [small_bert(model, 0)], "out": tmp_path / "run", **files}
    Adaptation.parse(values).execute()
    small_bert(model, 1)
    with pytest.raises(TTAError, match="holds a different run|have changed since"):
        Adaptation.parse(values).execute()


def test_a_moved_input_or_another_file_of_the_same_name_loses_no_row(home, grid, cli, caplog):
    out = executed(grid({"stream": [f"{home}/a.jsonl", f"{home}/b.jsonl"]})).folder
    before = contents(out)
    (home / "b.jsonl").rename(home / "moved.jsonl")
    assert "b.jsonl: no such file" in cli("sweep", home / "grid.yaml", "--out", out, "--only", "a.jsonl")[2]
    with pytest.raises(TTAError, match="may be another file's results"):
        collect(grid({"seed": [5]}, "elsewhere/grid.yaml"))
    assert contents(out) == before
    collect(grid({"seed": [5]}))
    assert [contents(copy) for copy in out.glob("runs/earlier-tables-*")] == [before] and "are kept in" in caplog.text


def test_settings_that_do_not_fit_the_data_are_named(sources, caplog):
    Reader.load(sources[0]).warn_of_misfit(questions(20), "dev")
    assert not caplog.text
    Reader.load(sources[0], answer_tokens=1, question_tokens=2).warn_of_misfit(questions(10), "dev")
    assert "100% of the questions have a gold answer that is too long to be given" in caplog.text
    assert "answer_tokens=2 would fit" in caplog.text and "question_tokens=4 would fit" in caplog.text
