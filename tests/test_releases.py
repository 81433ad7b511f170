"""Programs written against a release keep working, and its files keep opening. `tests/stored` is never regenerated."""

import importlib
import json
import shutil
from pathlib import Path

import pytest
import surface
import torch
from helpers import questions

from tta_lib import Session
from tta_lib.report.build import OUTPUTS
from tta_lib.report.results import Results

STORED = Path(__file__).parent / "stored"
FORMAT1 = STORED / "format1"


@pytest.fixture(params=sorted(STORED.glob("releases/*.json")), ids=lambda path: path.stem)
def release(request):
    return json.loads(request.param.read_bytes())


def accepts(now, then):
    """Whether every call that fitted the arguments `then` fits the arguments `now`."""
    if then is None or now == then:
        return True
    now, then = (now or "").split(), then.split()
    by_place = [[a.rstrip("=") for a in each if not a.startswith((":", "**"))] for each in (now, then)]
    by_name = [{a.strip(":="): a.endswith("=") or a.startswith("*") for a in each} for each in (now, then)]
    return (
        by_place[0][: len(by_place[1])] == by_place[1]
        and by_name[1].keys() <= by_name[0].keys()
        and all(optional or by_name[1].get(name) is False for name, optional in by_name[0].items())
    )


def test_the_check_of_arguments_notices_a_break():
    assert all(accepts(now, "a b= :c=") for now in ("a b= :c= :d=", "a= b= c=", "a b= d= :c="))
    assert not any(accepts(now, "a b= :c=") for now in ("a b :c=", "b= a= :c=", "a b=", "a b= :c= :d", "a :b= :c="))


def test_every_name_imports_from_its_old_path_and_takes_its_old_arguments(release):
    broken = []
    for path, names in release["modules"].items():
        module = importlib.import_module(path)
        for name, then in names.items():
            if not hasattr(module, name):
                broken.append(f"{path}.{name}")
            elif then:
                thing = getattr(module, name)
                broken += [f"{path}.{name}()"] * (not accepts(surface.arguments(thing), then["arguments"]))
                now = surface.members(thing) if "members" in then else {}
                broken += [
                    f"{path}.{name}.{member}"
                    for member, arguments in then.get("members", {}).items()
                    if member not in now or not accepts(now[member], arguments)
                ]
    assert broken == []


def test_flags_parameters_outputs_and_run_names_stay(release):
    commands, notebooks = surface.flags(), surface.notebook_parameters()
    for command, then in release["flags"].items():
        assert then.items() <= commands[command].items()
        assert not any(required for flag, (_, required) in commands[command].items() if flag not in then)
    assert all(set(then.split()) <= set(notebooks[name].split()) for name, then in release["notebooks"].items())
    assert set(release["outputs"]) <= set(OUTPUTS)
    assert {profile: surface.run_names(profile) for profile in release["runs"]} == release["runs"]


def test_a_session_a_sheet_and_results_of_format_1_open_whole(sources, tmp_path):
    with Session.open(shutil.copytree(FORMAT1 / "session", tmp_path / "run"), sources) as session:
        assert session.method.name == "challenger"
        assert (len(session.verdicts), len(session.pending), session.learned) == (9, 2, 8)
        assert session.import_verdicts(FORMAT1 / "sheet.csv") == 2
    results = Results.load(FORMAT1 / "results")
    assert list(results.runs["method"]) == ["ucb", "co-ucb"]
    assert [scores.mean() for scores in results.question_f1.values()] == pytest.approx(results.runs["f1"], abs=0.01)


def test_a_merged_session_of_format_1_replays_to_the_model_that_the_release_had(relatives, tmp_path):
    then = json.loads((FORMAT1 / "merged-state.json").read_bytes())
    with Session.open(shutil.copytree(FORMAT1 / "merged", tmp_path / "run"), relatives, device="cpu") as session:
        assert (list(session.merged), len(session.verdicts), session.best()) == (then["merged"], 112, then["best"])
        assert session.policy.means == pytest.approx(then["means"])
        with session.pool[session.best()].averaged():
            head = session.pool[session.best()].model.qa_outputs.weight
            torch.testing.assert_close(head, torch.tensor(then["head"]), atol=1e-4, rtol=0)
        assert session.import_verdicts(FORMAT1 / "merged-sheet.xlsx") == len(then["preferred"])
        assert [verdict.winner.text for verdict in session.verdicts[112:]] == then["preferred"]
        assert session.ask(questions(1, seed=5))[0].arms == (then["best"],)


def test_the_results_of_a_whole_profile_in_format_1_are_drawn(cli, tmp_path):
    assert cli("report", FORMAT1 / "demo-results", "--out", tmp_path)[0] == 0
    assert len(list(tmp_path.glob("figures/fig*.pdf"))) == 9
