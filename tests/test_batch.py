"""`tta report`: the analysis notebooks, executed."""

import re

import nbformat
import pandas as pd
import pytest
from generated import run, written
from helpers import ROOT, contents

from tta_lib import Report, Results, TTAError
from tta_lib.kernel import Kernel
from tta_lib.report import cells

LONG = ROOT / "results" / "long"
COMPARE = ROOT / "notebooks" / "03_compare.ipynb"


@pytest.fixture
def folder(tmp_path):
    scores = {"best-source": 5, "ucb": 8, "co-ucb": 9, "<b>mine</b>": 3}
    return written(tmp_path / "r", *(run(method, f1 + seed, seed) for method, f1 in scores.items() for seed in (0, 1)))


def edited(path, name, old, new, source=COMPARE):
    notebook = nbformat.read(source, 4)
    (cell,) = [cell for cell in notebook.cells if cells.name_of(cell) == name]
    assert old in cell.source
    cell.source = cell.source.replace(old, new)
    nbformat.write(notebook, path)
    return path


@pytest.mark.slow
def test_a_study_of_ones_own_gets_what_it_has_runs_for_and_keeps_its_own_files(folder, cli):
    (folder / "figures").mkdir()
    (folder / "figures" / "mine.png").write_text("mine")
    assert cli("report", folder)[0] == 0
    assert {path.stem for path in folder.glob("figures/*")} == {"fig04_comparison", "mine"}
    assert {path.stem for path in folder.glob("tables/*")} == {"comparison", "table2_rewards", "claims"}
    assert pd.read_csv(folder / "tables/comparison.csv")["x"].tolist() == [5.5, 8.5, 9.5, 3.5]
    pdf, page = (folder / "figures/fig04_comparison.pdf").read_bytes(), (folder / "report.html").read_text()
    assert b"/Type3" not in pdf and b"/FontFile2" in pdf
    assert "&lt;b&gt;mine" in page and "<b>mine" not in page and not re.search('(src|href)="(?!data:|#)', page)
    assert "table1_published" in page.partition("Left out, as")[2]

    copy = edited(folder / "03_compare.ipynb", "comparison", "Dev F1", "My F1", folder / "03_compare.ipynb")
    before = contents(folder)
    assert "has been edited" in cli("report", folder)[2] and contents(folder) == before and "My F1" in copy.read_text()


@pytest.mark.parametrize("name", ["report.html", "03_compare.ipynb", "figures/fig04_comparison.png"])
def test_a_users_file_in_the_way_stops_the_report_before_it_starts(folder, tmp_path, cli, name):
    own = tmp_path / "out" / name
    own.parent.mkdir(parents=True)
    own.write_text("mine")
    assert "is in the way" in cli("report", folder, "--out", tmp_path / "out")[2]
    assert [path for path in (tmp_path / "out").rglob("*") if path.is_file()] == [own] and own.read_text() == "mine"


@pytest.mark.slow
def test_an_edited_cell_comes_out_of_the_command_and_of_the_class(folder, tmp_path, cli):
    mine = edited(tmp_path / "mine.ipynb", "comparison", "compared())", 'compared("ucb"))')
    assert Report(folder, notebook=mine).table("comparison").frame["x"].tolist() == ["8.5 ±0.7", "3.5 ±0.7"]
    assert cli("report", folder, "--notebook", mine, "--only", "comparison", "--out", tmp_path / "out")[0] == 0
    assert pd.read_csv(tmp_path / "out/tables/comparison.csv")["x"].tolist() == [8.5, 3.5]
    assert not (tmp_path / "out/figures").exists()


def test_mistakes_are_named(folder, tmp_path):
    report = Report(folder)
    assert report.names == ["fig04_comparison", "comparison", "table2_rewards", "claims"]
    with pytest.raises(TTAError, match="Did you mean 'comparison'"):
        report.data("comparisons")
    with pytest.raises(TTAError, match="nothing for fig09_source_count.*study source-count"):
        report.write_all(["fig09_source_count"])
    with pytest.raises(TTAError, match="Could not read the notebook"):
        Report(folder, notebook=tmp_path / "absent.ipynb")


@pytest.mark.slow
def test_the_explore_notebook_follows_its_contender_and_refuses_a_misspelt_parameter(folder, tmp_path):
    parameters = {"results": str(folder), "contender": "ucb", "out": str(tmp_path / "paper")}
    with Kernel() as kernel:
        kernel.execute("07_explore.ipynb", tmp_path / "copy.ipynb", parameters)
        table = (tmp_path / "paper/comparison.tex").read_text()
        assert re.findall(r"^(\S*UCB|.*mine)", table, re.MULTILINE) == ["UCB", "Co-UCB"]
        for notebook in ("07_explore.ipynb", "03_compare.ipynb"):
            with pytest.raises(TTAError, match="Did you mean 'results'"):
                kernel.execute(notebook, tmp_path / "copy.ipynb", {"result": str(folder)})


def test_the_executed_copies_have_todays_cells_and_numbers():
    advice = "run `tta report results/long`"
    for path, notebook in cells.read_notebooks(None).items():
        executed = nbformat.read(LONG / path.name, 4).cells
        kept = [cell.source for cell in executed if "injected-parameters" not in cell.metadata.get("tags", ())]
        assert kept == [cell.source for cell in notebook.cells], advice
    copy = nbformat.read(LONG / COMPARE.name, 4)
    (shown,) = [cell.outputs[-1].data["text/plain"] for cell in copy.cells if cells.name_of(cell) == "comparison"]
    assert shown == str(Report(Results.load(LONG)).table("comparison")), advice
