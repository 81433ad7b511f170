"""What users stored with a release keeps opening. `tests/stored` is never regenerated."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import questions

from tta_lib import Results, Session

STORED = Path(__file__).parent / "stored"
FORMAT1, FORMAT2 = STORED / "format1", STORED / "format2"
RECORDED = json.loads((FORMAT2 / "recorded.json").read_bytes())  # by the release that wrote format 2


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
    drawn = sorted(int(path.name[3:5]) for path in tmp_path.glob("figures/fig*.pdf"))
    assert drawn == list(range(3, 11))  # Figure 11 is for the targets past the fourth, and these have two


@pytest.fixture
def second(relatives, tmp_path):
    """It has an undo, three judges, disputed corrections, a log, a merge and a verification."""
    with Session.open(shutil.copytree(FORMAT2 / "session", tmp_path / "run"), relatives, device="cpu") as session:
        yield session


def test_a_session_of_format_2_opens_whole(second):
    test = second.verification
    found = {
        "verdicts": [
            [v.query.id, v.choice, v.correction and v.correction.text, v.judge, v.grade] for v in second.verdicts
        ],
        "pending": [query.id for query in second.pending],
        "skipped": [query.id for query in second.skipped],
        "learned": second.learned,
        "merged": list(second.merged),
        "best": second.best(),
        "counts": second.policy.counts.tolist(),
        "verification": [
            *(test.attempt, test.verdicts, test.wins, test.losses, test.ties, test.same, test.drawn, test.outcome)
        ],
    }
    assert found == {name: RECORDED[name] for name in found}
    assert second.policy.means == pytest.approx(RECORDED["means"])
    assert second.agreement().alpha == pytest.approx(RECORDED["alpha"])
    with second.pool[second.best()].averaged():
        head = second.pool[second.best()].model.qa_outputs.weight
        torch.testing.assert_close(head, torch.tensor(RECORDED["head"]), atol=1e-5, rtol=0)


@pytest.mark.parametrize("sheet", ["sheet.csv", "bare-sheet.csv"])
def test_a_sheet_of_format_2_comes_back(second, sheet):
    before = len(second.verdicts)
    assert second.import_verdicts(FORMAT2 / sheet) == RECORDED["sheet_rows"]
    assert [verdict.winner.text for verdict in second.verdicts[before:]] == RECORDED["sheet_winners"]
    assert [second.verification.wins, second.verification.losses] == RECORDED["sheet_duels"]


def test_results_of_format_2_open_whole_and_redraw_in_place(cli, tmp_path):
    folder = shutil.copytree(FORMAT2 / "results", tmp_path / "results")
    results = Results.load(folder)
    assert dict(zip(results.runs["run"], results.runs["f1"], strict=True)) == RECORDED["f1"]
    difference = results.compare("co-ucb", baseline="ucb")["difference"].item()
    assert difference == pytest.approx(RECORDED["co_ucb_minus_ucb"], abs=0.01)
    (folder / "report.html").write_text("as that release drew it")
    assert cli("report", folder)[0] == 0 and "Co-UCB" in (folder / "report.html").read_text()
