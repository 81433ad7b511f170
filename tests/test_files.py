"""Files as people bring them."""

import csv
import gzip
import io
import json
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from helpers import DATA, needs_data
from hypothesis import given
from hypothesis import strategies as st

from tta_lib import TTAError, load_examples
from tta_lib.data.load import check_examples
from tta_lib.data.metrics import score_answer
from tta_lib.data.reading import records

INPUTS = Path(__file__).parent / "inputs"
EXPECTED = json.loads((INPUTS / "expected.json").read_text())
FIELD = {
    f"{folder}/{name}": case
    for folder in ("field", "questions")
    for name, case in json.loads((INPUTS / folder / "expected.json").read_bytes()).items()
}
HEADER = ["id", "question", "context", "answer"]
ROWS = [
    ["007", "Wo ist das Café?", 'Das "Café", neu;\nliegt in Köln.', "Köln"],
    ["8", "How many?", "None failed.", "None"],
]
READ = [
    ("007", "Wo ist das Café?", 'Das "Café", neu;\nliegt in Köln.', ("Köln",), [(26, 30)]),
    ("8", "How many?", "None failed.", ("None",), [(0, 4)]),
]


def places(example):
    return [(span.start, span.end) for span in example.spans]


def plain(examples):
    return [(e.id, e.question, e.context, e.answers, places(e)) for e in examples]


def delimited(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "file.dat").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "file.dat"

    return save


@pytest.mark.parametrize("name", [name for name in EXPECTED if "spans" in EXPECTED[name]])
def test_sample_files_give_the_expected_spans(name):
    assert {e.id: [list(p) for p in places(e)] for e in load_examples(INPUTS / name)} == EXPECTED[name]["spans"]


@pytest.mark.parametrize("name", FIELD)
def test_files_from_the_field(name, caplog):
    case = FIELD[name]
    if refusal := case.get("error"):
        with pytest.raises(TTAError, match=refusal):
            load_examples(INPUTS / name)
        return
    examples = load_examples(INPUTS / name, **case.get("options", {}))
    assert {e.id: [list(p) for p in places(e)] for e in examples} == case["spans"]
    assert [e.id for e in examples if e.unanswerable] == case.get("unanswerable", [])
    assert {e.id: e.context for e in examples}.items() >= case.get("context", {}).items()
    assert all(score_answer(e, span.text) == (1, 1) for e in examples for span in e.spans)
    assert "stands for" not in caplog.text


def test_a_marker_for_no_answer_is_named_or_taken_off(caplog):
    path, columns = INPUTS / "field" / "no-answer-marker.csv", {"answers": "marked"}
    assert load_examples(path, columns=columns, no_answer="ANSWERNOTFOUND")[0].context == "The lamp gives a warm light."
    load_examples(path, columns=columns)
    load_examples([{"question": f"Q{n}", "context": f"P{n}", "answer": "n/a" if n % 2 else f"P{n}"} for n in range(20)])
    assert "no_answer='ANSWERNOTFOUND'" in caplog.text and "'n/a' is the answer to 10 of 20" in caplog.text


@needs_data
def test_subjqa_as_downloaded():
    path = DATA / "subjqa" / "grocery-train.csv"
    examples = load_examples(path, columns={"context": "review"}, no_answer="ANSWERNOTFOUND")
    rows = pd.read_csv(path, keep_default_na=False).groupby("q_review_id")["human_ans_spans"]
    assert len(examples) == len(rows) and not any("ANSWERNOTFOUND" in e.context + str(e.answers) for e in examples)
    assert sum(e.unanswerable for e in examples) == rows.agg(lambda spans: set(spans) == {"ANSWERNOTFOUND"}).sum()
    assert sum(not e.gold_spans for e in examples) < 0.01 * len(examples)


@pytest.mark.parametrize(
    ("context", "answer", "start", "expected"),
    [
        ("😀😀😀😀 ab ab", "ab", 9, [(5, 7)]),  # as JavaScript counts
        ("\n\n\n\nab ab", "ab", 8, [(4, 6)]),
        ("xx yy zz ab cd ab", "ab", 5, [(15, 17)]),  # in words
        ("서울에서 출발. 목적지: 서울", "서울", 1, [(0, 2)]),
        ("Tartus port, then Tartu", "Tartu", 1, [(0, 5)]),
        ("ab cd ab cd", "['ab' \"cd\"]", "[(6, 8), (3, 5)]", [(6, 8), (3, 5)]),
        ("ab cd ab cd", "[np.str_('ab'), np.str_('cd')]", "[np.int64(6), np.int64(3)]", [(6, 8), (3, 5)]),
        (
            "ab cd ab cd",
            "{'text': array(['ab', 'cd'], dtype='<U2'), 'answer_start': array([6, 3])}",
            "",
            [(6, 8), (3, 5)],
        ),
        ("ab cd ab cd", "[{'text': 'ab', 'start': 6}\n {'text': 'cd', 'start': 3}]", "", [(6, 8), (3, 5)]),
        ("So, the taste of tea.", "the taste tea", "(4, 20)", [(4, 20)]),
        ("ab cd ab cd", "ab", "6-8", [(6, 8)]),
    ],
)
def test_offsets_and_lists_as_other_programs_write_them(context, answer, start, expected):
    assert (
        places(load_examples([{"question": "Q", "context": context, "answer": answer, "start": start}])[0]) == expected
    )


def test_every_layout_of_pandas_and_of_datasets(saved, tmp_path):
    import datasets

    frame = pd.DataFrame(ROWS, columns=HEADER)
    for orient in ("columns", "index", "split", "table", "records"):
        assert plain(load_examples(saved(frame.to_json(orient=orient)))) == READ
    datasets.DatasetDict(dict.fromkeys("ab", datasets.Dataset.from_pandas(frame))).save_to_disk(tmp_path / "set")
    frame.to_feather(tmp_path / "table")
    for source in (frame.to_dict("list"), tmp_path / "set/a", *tmp_path.glob("set/a/*.arrow"), tmp_path / "table"):
        assert plain(load_examples(source)) == READ
    with pytest.raises(TTAError, match="it has the parts a, b"):
        load_examples(tmp_path / "set")


def test_a_dotted_path_and_two_columns_that_fit():
    row = {"ticket": {"subject": "Where?", "thread": {"body": "In Tartu."}}, "marks": [{"words": "Tartu"}]}
    columns = {"question": "ticket.subject", "context": "ticket.thread.body", "answers": "marks.words"}
    assert places(load_examples([row], columns=columns)[0]) == [(3, 8)]
    with pytest.raises(TTAError, match="'document' and 'text' could each be the passage"):
        load_examples([{"question": "Q", "document": "manual.pdf", "text": "In Tartu."}])
    with pytest.raises(TTAError, match=r"no column holds the context.*'paragraph' \(which has none\)"):
        load_examples([{"question": "Q", "paragraph": "3", "body": "In Tartu."}])


def test_cells_read_as_they_are_shown_and_far_formatting_costs_nothing(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(HEADER[1:])
    for number, (value, form) in enumerate(
        [(0.125, "0.0%"), (1200, '"$"#,##0'), (7, "000"), *[(1, "General")] * 2000], 2
    ):
        book.active.append([f"Q{number}", "It was 12.5% of $1,200 for 007 or 1.", value])
        book.active.cell(number, 3).number_format = form
    book.active["XFD2"].font = openpyxl.styles.Font(bold=True)
    book.save(tmp_path / "book.xlsx")
    tracemalloc.start()
    examples, peak = load_examples(tmp_path / "book.xlsx"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [e.answers for e in examples[:3]] == [("12.5%",), ("$1,200",), ("007",)] and peak < 30 << 20


def test_check_leads_with_counts_and_takes_named_sets(cli, saved):
    rows = [
        [f"Q{n}", "In Tartu, or not.", answer, at] for n in range(9) for answer, at in (("Tartu", n + 20), ("NOT", 13))
    ]
    path = saved(delimited([[*HEADER[1:], "start"], *([f"{q} {a}", p, a, at] for q, p, a, at in rows)]))
    lines = cli("check", path)[1].splitlines()
    assert [line.split()[0] for line in lines[2:4]] == ["9", "9"] and len(lines) == 14 and "13 to 13" not in str(lines)
    assert lines[1] == "Columns: question = 'question', context = 'context', start = 'start', answers = 'answer'"
    assert sum(line.startswith("row ") for line in cli("check", path, "--all")[1].splitlines()) == 18
    assert cli("check", "demo-news:dev")[1] == "demo-news:dev has 480 questions.\n"


def test_the_account_names_each_repair_and_each_answer_that_is_not_there():
    _, shifted = check_examples(INPUTS / "shifted-offsets.json")
    assert [(n.where, n.action) for n in shifted.notes] == [
        (f"item 1, paragraph 1, question {n}", "repaired") for n in (1, 2)
    ]
    examples, account = check_examples(INPUTS / "no-offsets.jsonl")
    assert [note.where for note in account.notes] == ["line 3"]
    assert (examples[2].answers, examples[2].unanswerable) == (("1911",), False)
    assert load_examples(INPUTS / "mrqa-inclusive-end.jsonl")[0].answers == ("copper nickel", "cupronickel")
    assert [e.unanswerable for e in load_examples(INPUTS / "hub-columns.jsonl")] == [False, True]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_table_reads_the_same_however_it_was_saved(saved, separator, encoding, ending):
    rows = [["Questions, March"], [], [" ID", "QUESTION ", "Passage", "Answer"], ROWS[0], ["", "", "", ""], ROWS[1]]
    assert plain(load_examples(saved(delimited(rows, separator).replace("\n", ending).encode(encoding)))) == READ


def test_other_containers_read_the_same(saved, tmp_path):
    import datasets

    frame = pd.DataFrame(ROWS, columns=HEADER)
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame([["Read me"]]).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Questions", index=False, startrow=2)
    dicts = frame.to_dict("records")
    for content in (
        frame.to_parquet(),
        (tmp_path / "book.xlsx").read_bytes(),
        json.dumps(dicts),
        json.dumps(dicts, indent=1),
        gzip.compress(delimited([HEADER, *ROWS]).encode()),
    ):
        assert plain(load_examples(saved(content))) == READ
    for source in (frame, frame.set_index("id"), dicts, datasets.Dataset.from_pandas(frame)):
        assert plain(load_examples(source)) == READ


def test_hub_ids_and_the_hubs_mrqa_columns(monkeypatch):
    import datasets

    detected = {"text": ["Tartu"], "char_spans": [{"start": [3], "end": [7]}]}
    rows = [
        {
            "subset": s,
            "qid": s,
            "question": "Where?",
            "context": "In Tartu.",
            "answers": ["Tartu"],
            "detected_answers": detected,
        }
        for s in "AB"
    ]
    asked = []
    monkeypatch.setattr(
        datasets, "load_dataset", lambda *a, **k: asked.append((a, k)) or datasets.Dataset.from_list(rows)
    )
    assert [(e.id, places(e)) for e in load_examples("mrqa-workshop/mrqa@B:validation")] == [("B", [(3, 8)])]
    assert asked == [(("mrqa-workshop/mrqa", None), {"split": "validation"})]


def test_the_retrieval_form_takes_the_gold_passage():
    ctxs = [{"title": "A", "text": "Nothing."}, {"title": "B", "text": "In Tartu.", "isgold": True}]
    (example,) = load_examples([{"question": "Where?", "answers": ["tartu"], "ctxs": ctxs}])
    assert (example.context, example.article, places(example)) == ("In Tartu.", "B", [(3, 8)])


def test_lists_that_pandas_wrote_into_cells(saved):
    frame = pd.DataFrame(
        [{"question": "Where?", "context": "Tartu or Tartu", "answers": {"text": ["Tartu"], "answer_start": [9]}}]
    )
    for table in (frame, pd.read_parquet(io.BytesIO(frame.to_parquet()))):
        assert places(load_examples(saved(table.to_csv()))[0]) == [(9, 14)]


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_chinese(saved, encoding):
    rows = [
        HEADER,
        [
            "1",
            "这座大桥是在哪一年正式开通的？",
            "这座大桥于一九五九年正式开通，连接了城市的南部和北部地区。",
            "一九五九年",
        ],
    ]
    assert places(load_examples(saved(delimited(rows).encode(encoding)))[0]) == [(5, 10)]


@pytest.mark.parametrize(
    ("encoding", "passage"),
    [
        ("cp1250", "Żeglarze wrócili późnym wieczorem, bo wiatr ucichł, a łódź była cięższa niż zwykle."),
        ("cp1250", "Přívoz odjíždí každé ráno v devět hodin a vrací se až pozdě večer, když už je řeka klidná."),
        ("cp1254", "Vapur her sabah dokuzda kalkıyor ve akşam güneş battığında İstanbul'a geri dönüyor."),
        ("cp1252", "Le bateau part à neuf heures et revient très tard, près de l'hôtel où l'on déjeune."),
        ("cp1251", "Паром отходит утром и возвращается поздно вечером, когда река уже спокойна."),
    ],
)
def test_windows_encodings(saved, encoding, passage):
    assert load_examples(saved(delimited([HEADER[1:3], ["?", passage]]).encode(encoding)))[0].context == passage


def test_duplicate_ids_and_empty_passages_are_reported(saved):
    examples, account = check_examples(saved("id,question,context\na,Q1,P\na,Q2,P\nb,Q3, \n,Q4,P\n"))
    assert [e.id for e in examples] == ["a", "a#2", "3"]
    assert sorted((n.where, n.action) for n in account.notes) == [
        ("row 3", "repaired"),
        ("row 4", "skipped"),
        ("row 5", "repaired"),
    ]
    assert not any(e.labelled for e in examples)


def test_empty_answer_lists_throughout_mean_unlabelled():
    assert not load_examples([{"question": "Q", "context": "P", "answers": []}])[0].labelled
    assert load_examples([{"question": "Q", "context": "P", "answers": [], "is_impossible": True}])[0].unanswerable


def test_columns_can_be_mapped(saved):
    path = saved("Subject,Ticket body,text\nWhere?,In Tartu.,other\n")
    assert load_examples(path, columns={"question": "Subject", "passage": "ticket body"})[0].context == "In Tartu."
    with pytest.raises(TTAError, match="named 'Bdy'.*'Ticket body'"):
        load_examples(path, columns={"question": "Subject", "context": "Bdy"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((INPUTS / "cut-short.jsonl").read_bytes(), r"file\.dat: line 2 "),
        ((INPUTS / "no-passage.csv").read_bytes(), "context.*'id', 'question', 'answer'.*--column context=NAME"),
        (b"", "empty"),
        (b"\xef\xbb\xbf\r\n", "empty"),
        (
            b'Ticket no,Customer asks,Ticket body\n1,Why?,"Late; wet; cold; dark"\n2,How?,"So; ""so""; so"\n',
            "found: 'Ticket no', ",
        ),
        (b"question,context,passage\nQ,One,Two\n", "row 2: the columns 'context' and 'passage' could each be"),
        (b"question,context,answer,Ground truth\nQ,A B,A,B\n", "'answer' and 'Ground truth'.*--column answers=NAME"),
        (b'{"question": "Q", "context": ["In", "Tartu"]}', "list of words"),
        (b'{"question": "Q", "positive_ctxs": [], "negative_ctxs": [{"text": "No"}]}', "passage is empty"),
        (b'{"question": "Q", "negative_ctxs": [{"text": "No"}]}', "no column holds the context"),
        (b'{"question": "Q", "context": "P", "answers": [[0, 9]]}', "span from 0 to 9 is not inside"),
        (b"question,context\n", "no usable question"),
        (b"question,context\nQ,one, two\n", "row 2 has 3 cells"),
        (b'question,context\nQ,"never closed\n', "row 2 has an unclosed"),
        (b"question,context,Context\nQ,P,P\n", "two columns"),
        (b"question,context,answer,answer_start\nQ,P,P,soon\n", "row 2.*'soon' is not a whole number"),
        (gzip.compress(b"question,context\nQ,P\n" * 50)[:-9], "cut short"),
        (b"PK\x03\x04 not really", "xlsx"),
        (b"PAR1 not really", "Parquet"),
        (b"[" * 100_000, "nested too deeply"),
        (b"[[1]]", "where an object is expected"),
        (b"question,context\nQ," + b"a" * 1_000_001, "row 2.*limit is 1,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(saved, content, cause):
    with pytest.raises(TTAError, match=cause):
        load_examples(saved(content))


def test_limits_on_lines_and_decompressed_size(saved, monkeypatch):
    assert len(load_examples(saved("question,context\nQ," + "word " * 10_000))[0].context) == 50_000
    monkeypatch.setattr(records, "FREE_UNPACKED_BYTES", 1 << 20)
    book = io.BytesIO()
    with zipfile.ZipFile(book, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", b" " * (20 << 20))
    frame = pd.DataFrame({"question": "Q", "context": ["P" * 100_000] * 200})
    for bomb in (gzip.compress(b"\n" * (20 << 20)), book.getvalue(), frame.to_parquet()):
        with pytest.raises(TTAError, match="decompressed size"):
            load_examples(saved(bomb))
    monkeypatch.setattr(records, "MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(TTAError, match="line 2 is longer"):
        load_examples(saved("question,context\n" + "a" * (3 << 20)))


@given(st.text(), st.text(), st.integers(-5, 400), st.booleans())
def test_any_offset_lands_on_the_answer_and_the_passage_is_untouched(
    tmp_path_factory, before, after, stated, ascii_only
):
    context = f"{before}\u2028 Xyzzy {after}"
    path = tmp_path_factory.getbasetemp() / "property"
    row = {"question": "Q", "context": context, "answers": [{"text": "Xyzzy", "answer_start": stated}]}
    path.write_bytes((json.dumps(row, ensure_ascii=ascii_only) + "\n").encode() * 2)
    for example in load_examples(path):
        assert example.context == context
        assert [context[start:end] for start, end in places(example)] == ["Xyzzy"]


@given(
    st.recursive(
        st.none() | st.integers() | st.text(max_size=3),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(
                st.sampled_from(
                    [
                        "data",
                        "paragraphs",
                        "qas",
                        "question",
                        "context",
                        "answers",
                        "text",
                        "answer_start",
                        "ctxs",
                        "detected_answers",
                    ]
                ),
                inner,
            )
        ),
    )
)
def test_any_shape_of_record_is_read_or_refused(shape):
    try:
        examples = load_examples(
            [{"question": "Q", "context": "P", **(shape if isinstance(shape, dict) else {"answers": shape})}]
        )
    except TTAError as error:
        assert "list: " in str(error)
    else:
        assert all(example.question and example.context.strip() for example in examples)


@pytest.mark.parametrize("offset", ["1200", "1200.0", "1,200", "1.200", "1 200", "1.2E+03"])
def test_an_offset_may_be_written_as_spreadsheets_do(offset):
    (example,) = load_examples([{"question": "Q", "context": "ab " * 600, "answer": "ab", "answer_start": offset}])
    assert places(example) == [(1200, 1202)]


def test_typed_spaces_decomposed_accents_and_fences(saved):
    (example,) = load_examples(saved('question, context, answer, start\nWo?, "Ja, Ko\u0308ln.", Köln, n/a\n'))
    assert (example.context, places(example)) == ("Ja, Ko\u0308ln.", [(4, 9)])
    with pytest.raises(TTAError, match="code fence"):
        load_examples(saved('```json\n{"question": "Q", "context": "P"}\n```'))


TWICE = "Oban or Oban [1], in 1959"


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"answers": [{"start_offset": 8, "end_offset": 12, "label": "A"}]}, [(8, 12)]),
        ({"answers": '[[8, 12, "A"]]'}, [(8, 12)]),
        ({"answer": [8, 12, "A"]}, [(8, 12)]),
        ({"answers": {"start": [0, 8], "end": [4, 12]}}, [(0, 4), (8, 12)]),
        ({"answer": "[1]"}, [(13, 16)]),
        ({"answer": "1959.0"}, [(21, 25)]),
        ({"answer": "in", "Verdict": "Thumbs-Up"}, [(18, 20)]),
        ({"answer": "in", "is_correct": "1.0"}, [(18, 20)]),
        ({"answer": "in", "is_correct": ["yes", "no", "yes"]}, [(18, 20)]),
        ({"answer": "in", "is_correct": ["yes", "no"]}, []),
        ({"answer": "in", "feedback": "not sure"}, []),
        ({"answer": "in", "is_impossible": "TRUE"}, []),
        ({"prediction": {"answer": "in"}}, []),
        ({"answers": ["Oban", "in"], "answer_status": ["Rejected", "Approved"]}, [(18, 20)]),
    ],
)
def test_gold_is_what_the_file_meant(more, expected):
    (example,) = load_examples([{"question": "Q", "context": TWICE, **more}])
    assert (places(example), bool(example.answers)) == (expected, bool(expected))


def test_columns_are_found_over_all_rows_and_a_status_takes_rows_out(saved):
    rows = [
        {"question": "Q1", "context": "In Oban."},
        {"Question": "Q2", "passages": "['In Tartu.' 'In Oban.']", "marked": "Oban", "Review status": "approved"},
        {"question": "Q3", "context": "In Oban.", "marked": "In", "Review status": "CANCELLED"},
    ]
    path = saved(json.dumps({"version": 2, "rows": rows}))
    examples = load_examples(path, columns={"answers": "marked"})
    assert plain(examples) == [("1", "Q1", "In Oban.", (), []), ("2", "Q2", "In Oban.", ("Oban",), [(3, 7)])]
    assert len(load_examples(path, columns={"status": ""})) == 3


def test_mrqa_is_streamed_and_its_header_may_be_in_a_list(saved):
    qas = [{"qid": "a", "question": "Where?", "answers": ["Oban"]}]
    lines = ({"context": f"In Oban {n}.", "context_tokens": [["x" * 200, 0]] * 500, "qas": qas} for n in range(300))
    text = "\n".join(map(json.dumps, [[{"header": {}}], *lines]))
    path = saved(gzip.compress(text.encode(), 1))
    load_examples(INPUTS / "no-offsets.jsonl")  # the encodings' tables are loaded once
    tracemalloc.start()
    examples, peak = load_examples(path), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [places(e) for e in examples] == [[(3, 7)]] * 300 and peak < len(text) / 3


def test_the_encoding_is_found_however_late_it_shows(saved):
    passage = "Le bateau part à neuf heures et revient très tard, près de l'hôtel où l'on déjeune."
    rows = [HEADER[1:3], *[["?", "plain " * 9999]] * 40, ["?", passage]]
    for encoding in ("utf-8", "cp1252"):
        assert load_examples(saved(delimited(rows).encode(encoding)))[-1].context == passage
