"""What users stored with a release keeps opening. `tests/stored` is never regenerated."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import questions

from tta_lib import Results, Session

STORED = Path(__file__).parent / "stored"
FORMAT1 = STORED / "format1"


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
