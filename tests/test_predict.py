"""`tta predict --out`: the user's rows, with answers beside them."""

import csv
import json
import tracemalloc

import openpyxl
import pandas as pd
import pytest
from helpers import questions
from pyarrow import parquet

from tta_lib import NO_ANSWER, Reader, TTAError
from tta_lib.cli.answer_file import ADDED, write_answers

ROWS = [
    {"id": "007", "question": "=1+1", "context": "Köln, not\nBonn", "n": -5, "tags": ["a"], "status": "rejected"},
    {"id": "007", "question": "", "context": "Oban", "n": 2**60, "tags": [], "status": "@me"},
    {"id": "8", "question": "None?", "context": "-4 degrees", "n": None, "tags": ["é"], "status": "ok", "late": True},
]


def first_word(examples):
    return [NO_ANSWER if e.question == "None?" else e.span(0, len(e.context.split()[0])) for e in examples]


def write(source, out, answer=first_word, limit=None):
    write_answers(source, out, answer, limit, {}, None, None)
    return out


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_json_lines_and_parquet_keep_every_row_and_value(tmp_path):
    added = [("Köln,", 0, 5, 0), (None, None, None, None), ("", None, None, 0)]
    expected = [row | dict(zip(ADDED, cells, strict=True)) for row, cells in zip(ROWS, added, strict=True)]
    assert list(map(json.loads, write(ROWS, tmp_path / "a.jsonl").read_bytes().splitlines())) == expected
    assert parquet.read_table(write(ROWS, tmp_path / "a.parquet")).to_pylist() == [{"late": None} | e for e in expected]


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    header = ["id", "question", "context", "n", "tags", "status", "late", *ADDED]
    assert csv_rows(write(ROWS, tmp_path / "a.csv")) == [
        header,
        ["007", "'=1+1", "Köln, not\nBonn", "-5", '["a"]', "rejected", "", "Köln,", "0", "5", "0"],
        ["007", "", "Oban", str(2**60), "[]", "'@me", "", "", "", "", ""],
        ["8", "None?", "'-4 degrees", "", '["é"]', "ok", "True", "", "", "", "0"],
    ]
    top, first, second, _ = openpyxl.load_workbook(write(ROWS, tmp_path / "a.xlsx")).active.rows
    assert [cell.value for cell in top] == header and second[3].value == str(2**60)
    assert [(cell.value, cell.data_type) for cell in first[:4:3] + first[1:2]] == [
        ("007", "s"),
        (-5, "n"),
        ("=1+1", "s"),
    ]


def test_columns_that_share_a_name_or_change_their_type_late(tmp_path):
    (tmp_path / "q.csv").write_text("note;Question;note;Passage\na;Q;b;In Oban\n")
    header, row = csv_rows(write(tmp_path / "q.csv", tmp_path / "a.csv"))
    assert (header[:4], row[:5]) == (["note", "Question", "note.1", "Passage"], ["a", "Q", "b", "In Oban", "In"])
    asked = {"question": "Q", "context": "P", "empty": {}}
    rows = [asked | {"mixed": 1, "late": None, "wider": 1}] * 300 + [asked | {"mixed": "x", "late": 2, "wider": 0.5}]
    table = parquet.read_table(write(rows, tmp_path / "a.parquet")).select(["mixed", "late", "wider", "empty"])
    assert [list(row.values()) for row in table.to_pylist()[-2:]] == [["1", None, 1, "{}"], ["x", 2, 0.5, "{}"]]


@pytest.mark.parametrize(
    ("row", "name", "cause"),
    [
        ({}, "mine.csv", "exists"),
        ({}, "a.txt", ".csv, .xlsx"),
        ({"confidence": 1}, "a.csv", "row 2: it has a column 'confidence' already"),
        ({"context": "x" * 40_000}, "a.xlsx", "row 2: a workbook holds at most"),
    ],
)
def test_what_would_be_lost_is_refused_before_any_answer(tmp_path, row, name, cause):
    (tmp_path / "mine.csv").write_text("mine")
    with pytest.raises(TTAError, match=cause):
        write([ROWS[0], ROWS[0] | row], tmp_path / name, answer=None)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine.csv", "mine")]


def test_memory_does_not_grow_with_the_rows(tmp_path):
    rows = ({"question": "Q", "context": f"{n} {'x' * 10_000}", "status": "ok"} for n in range(3000))
    tracemalloc.start()
    size, peak = write(rows, tmp_path / "a.jsonl").stat().st_size, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size > 30e6 and peak < size / 2


def test_the_command_gives_the_models_answers(cli, sources, tmp_path):
    examples = questions(5)
    pd.DataFrame({"Body": e.context, "question": e.question} for e in examples).to_csv(tmp_path / "q.csv", index=False)
    arguments = "predict", sources[0], tmp_path / "q.csv", "--column", "context=Body", "--limit", 4
    assert cli(*arguments, "--out", tmp_path / "a.csv")[0] == 0
    found, spans = pd.read_csv(tmp_path / "a.csv"), Reader.load(sources[0]).answer(examples[:4])
    assert found[list(ADDED[:3])].values.tolist() == [[span.text, span.start, span.end] for span in spans]
    assert list(found["confidence"]) == pytest.approx([span.score for span in spans], abs=1e-5)
    assert list(json.loads(cli(*arguments)[1]).values()) == list(found["prediction"])
    assert cli("predict", sources[0], "demo-news:dev", "--limit", 2, "--out", tmp_path / "b.csv")[0] == 0
    assert [row[0][:9] for row in csv_rows(tmp_path / "b.csv")] == ["id", "demo-news", "demo-news"]
