"""Settings, run names and the declared grid."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

from tta_lib import TTAError
from tta_lib.experiments.plans.profiles import PROFILES, plan_file
from tta_lib.experiments.plans.study_file import read_study
from tta_lib.experiments.robustness.run import RobustnessRun
from tta_lib.experiments.runs.adaptation import Adaptation
from tta_lib.report.results import Results
from tta_lib.seeding import digest

BASE = {"method": "co-ucb", "sources": ["org/a", "org/b"], "stream": "squad:train", "dev": "squad:dev"}


def test_values_are_coerced_as_papermill_delivers_them():
    given = {
        "learning_rate": "5e-7",
        "dropout": "false",
        "sources": "['a', 'b']",
        "seed": np.int64(3),
        "out": Path("x"),
        "replay": None,
    }
    settings = Adaptation.parse(BASE | given)
    assert [getattr(settings, name) for name in given] == [5e-7, False, ("a", "b"), 3, "x", 0]


@pytest.mark.parametrize(
    ("text", "sources"),
    [
        ("[org/a, ./b c]", ("org/a", "./b c")),
        ("('007', no)", ("007", "no")),
        ('["a, b"]', ("a, b",)),
        ("[2024] model [new]", ("[2024] model [new]",)),
    ],
)
def test_a_list_may_come_as_text(text, sources):
    assert Adaptation.parse(BASE | {"sources": text}).sources == sources


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lerning_rate": 1}, "Did you mean 'learning_rate'"),
        ({"method": "coucb"}, "Did you mean 'co-ucb'"),
        ({"protocol": "author"}, "Did you mean 'authors'"),
        ({"batch_size": "many"}, "batch_size='many'.*integer"),
        ({"batch_size": True}, "batch_size=True"),
        ({"learning_rate": "fast"}, "learning_rate='fast'.*number"),
        ({"learning_rate": -1}, "greater than or equal to 0"),
        ({"noise_rate": 2}, "noise_rate=2.*less than or equal to 1"),
        ({"learning_rate": "nan"}, "finite"),
        ({"dev": None}, "'dev' is required"),
    ],
)
def test_a_wrong_setting_is_named(change, message):
    with pytest.raises(TTAError, match=message):
        Adaptation.parse(BASE | change)


def test_the_default_rate_follows_the_width():
    assert [Adaptation.parse(BASE).rate_for(width) for width in (128, 384, 768)] == [1e-4, 2.5e-5, 1e-5]
    robust = Adaptation.parse(BASE | {"method": "challenger-robust"})
    assert [robust.rate_for(width) for width in (128, 384, 768)] == [5e-5, 1.25e-5, 5e-6]
    assert Adaptation.parse(BASE | {"learning_rate": 0.5}).rate_for(128) == 0.5


def test_a_protocol_is_a_preset_that_single_settings_override():
    settings = Adaptation.parse(BASE | {"protocol": "authors", "dropout": False})
    assert (settings.unit, settings.window_step, settings.returned, settings.dropout) == (
        "window",
        128,
        "mean+bonus",
        False,
    )


def test_a_name_follows_the_science_and_not_the_place(sources, files, tmp_path):
    class Later(Adaptation):
        added_later: int = 0

    values = BASE | {"sources": sources[:2], "stream": files["stream"]}
    moved = {
        "sources": [sources[0], shutil.copytree(sources[1], tmp_path / "m")],
        "stream": shutil.copy(files["stream"], tmp_path),
    }
    name = Adaptation.parse(values).hash()
    assert Adaptation.parse(values | moved | {"device": "cpu", "out": "elsewhere"}).hash() == name
    assert Later.parse(values).identity() == Adaptation.parse(values).identity()
    assert name not in {
        Adaptation.parse(values | change).hash()
        for change in ({"seed": 1}, {"sources": sources[1:]}, {"stream": files["dev"]})
    }


def test_the_paper_profile_has_the_papers_settings(tmp_path):
    runs = plan_file(PROFILES["paper"], tmp_path).select(["fig04", "co-ucb"])
    sources, adapting = [r.settings for r in runs[:12]], [r.settings for r in runs[12:]]
    assert {(s.epochs, s.learning_rate, s.batch_size) for s in sources} == {(3, 3e-5, 32)}
    assert len(adapting) == 2 * 6 * 3
    assert {(s.protocol, s.stream_length, s.learning_rate, s.batch_size, len(s.sources)) for s in adapting} == {
        ("authors", 100_000, 5e-7, 16, 5)
    }
    assert all(run.labels["target"] not in run.labels["sources"] for run in runs[12:])


def test_the_committed_results_are_the_small_profiles_runs_at_their_tuned_rates(tmp_path):
    plan, results = plan_file(PROFILES["small"], tmp_path), Results.load(ROOT / "results" / "small")
    assert list(results.runs["run"]) == [
        name for name, run in plan.runs.items() if isinstance(run.settings, Adaptation)
    ]
    assert set(results.tables["robustness"]["run"]) <= {
        name for name, run in plan.runs.items() if isinstance(run.settings, RobustnessRun)
    }
    assert {run.settings.dev.partition(":")[2] for run in plan.select(["tuning"]) if run.needs} == {"tune"}
    for name, backbone in read_study(PROFILES["small"]).backbones.items():
        means = results.runs.query(f"study == 'tuning' and backbone == '{name}'").pivot_table(
            "f1", "method", "learning_rate"
        )
        assert means.idxmax(axis=1).to_dict() == backbone.rates


def test_only_takes_one_of_each_kind_and_names_a_mistake(tmp_path):
    plan = plan_file(PROFILES["small"], tmp_path)
    assert len(plan.select(["main", "tiny", "policyqa", "ucb", "bandit"])) == 5 + 2 * 3
    with pytest.raises(TTAError, match="Did you mean 'policyqa'"):
        plan.select(["policy"])


# The number of runs and a hash of their names. A run that is renamed loses its stored results.
NAMES = {
    "base": (13, "1dd3ef95a648"),
    "demo": (128, "45af06e37e0f"),
    "hub": (182, "8a7d13f27784"),
    "judges": (528, "d71da58805a2"),
    "long": (213, "26deb4e3f7c4"),
    "paper": (552, "932040b1c6ed"),
    "protocol": (23, "5b8a39656e8d"),
    "robustness": (1042, "e890e855b5a9"),
    "small": (725, "71888c083c5b"),
}


@pytest.mark.parametrize("profile", PROFILES)
def test_a_profile_keeps_its_run_names_fixes_its_precision_and_leaks_no_training_data(profile, tmp_path):
    runs = plan_file(PROFILES[profile], tmp_path).runs
    assert (len(runs), digest(sorted(runs))[:12]) == NAMES[profile]
    assert {run.settings.precision for run in runs.values()} in ({"float32"}, {"bfloat16"})
    for run in runs.values():
        if run.needs:
            streams = {run.settings.stream, run.settings.then}
            assert run.settings.dev not in streams
            assert {source.settings.train for source in run.needs}.isdisjoint({*streams, run.settings.dev})
