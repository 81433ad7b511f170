"""Scores, downloads, splits and streams."""

from fractions import Fraction
from itertools import combinations

import pytest
from helpers import DATA, needs_data, questions
from hypothesis import given
from hypothesis import strategies as st

from tta_lib import NO_ANSWER, Example, Span, TTAError
from tta_lib.data import demo, splits
from tta_lib.data.catalogue import load_data
from tta_lib.data.classification import load_texts
from tta_lib.data.downloads import fetch
from tta_lib.data.example import index_f1
from tta_lib.data.metrics import score, score_answer


@pytest.mark.parametrize(
    ("prediction", "answers", "expected"),
    [
        ("The  Eiffel-Tower!", ["eiffeltower"], (1, 1)),
        ("red red fox", ["a red dog", "red fox den"], (0, 2 / 3)),
        ("theatre", ["atre"], (0, 0)),
        ("“fox”", ["fox"], (0, 0)),  # the official scorer strips ASCII punctuation only
        ("the", ["a"], (1, 0)),  # and gives two empty answers a match but no F1
        (None, ["the"], (0, 0)),
    ],
)
def test_scores_follow_mrqa(prediction, answers, expected):
    assert score_answer(Example("a", "Q", "P", answers), prediction) == pytest.approx(expected)


def test_missing_predictions_score_zero_and_abstaining_is_scored():
    examples = [
        Example("a", "Q", "P", ["x y"]),
        Example("b", "Q", "P", ["z"]),
        *(Example(i, "Q", "P", unanswerable=True) for i in "cd"),
    ]
    assert score(examples, {"a": "x", "c": ""}) == pytest.approx({"exact_match": 25, "f1": 100 * (2 / 3 + 1) / 4})


@given(*[st.integers(0, 12)] * 4)
def test_index_f1_is_the_f1_of_the_sets_of_positions(a, m, b, n):
    first, second = set(range(a, a + m + 1)), set(range(b, b + n + 1))
    assert index_f1(Span(a, a + m + 1), Span(b, b + n + 1)) == Fraction(2 * len(first & second), m + n + 2)
    assert (index_f1(NO_ANSWER, NO_ANSWER), index_f1(NO_ANSWER, Span(0, n + 1))) == (1, 0)


def test_a_download_is_verified_and_cached(mirror):
    address = mirror({"qa/own.json": b"right"})
    assert fetch("qa/own.json").read_bytes() == b"right"
    (address / "qa/own.json").unlink()
    assert fetch("qa/own.json").read_bytes() == b"right"


def test_a_wrong_or_missing_download_says_what_to_do(mirror, tmp_path):
    address = mirror({"qa/own.json": b"right"})
    (address / "qa/own.json").write_bytes(b"wrong")
    with pytest.raises(TTAError, match="damaged or has changed"):
        fetch("qa/own.json")
    with pytest.raises(TTAError, match="is not the published file"):
        fetch("qa/own.json", address)
    (address / "qa/own.json").unlink()
    with pytest.raises(TTAError, match=f"http://127.0.0.1.*Put that file at {tmp_path}/qa/own.json"):
        fetch("qa/own.json", tmp_path)
    (tmp_path / "own.json").write_bytes(b"right")
    assert fetch("qa/own.json", tmp_path) == tmp_path / "own.json"


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=1, max_size=120))
def test_parts_never_share_a_passage_even_across_articles(pairs):
    examples = [Example(n, "Q", f"passage {p}", article=f"article {a}") for n, (p, a) in enumerate(pairs)]
    parts = splits.split(examples).values()
    assert sorted(e.id for part in parts for e in part) == sorted(e.id for e in examples)
    assert all({e.context for e in a}.isdisjoint(e.context for e in b) for a, b in combinations(parts, 2))


@needs_data
@pytest.mark.parametrize(
    ("name", "rows"), [("squad", 10507), ("newsqa", 4212), ("nq", 2655), ("reddit", 9803), ("policyqa", 7961)]
)
def test_real_sets_load_whole_and_split_cleanly(name, rows):
    parts = [load_data(f"{name}:{part}", DATA) for part in ("train", "tune", "dev")]
    assert len({e.id for part in parts for e in part}) == rows
    assert all({e.context for e in a}.isdisjoint(e.context for e in b) for a, b in combinations(parts, 2))
    assert all(e.spans and all(e.context[s.start : s.end] == s.text for s in e.spans) for part in parts for e in part)


@needs_data
@pytest.mark.parametrize(
    ("spec", "task", "rows"),
    [
        ("sst2:dev", "sentiment", 872),
        ("imdb:train", "sentiment", 1707),
        ("amazon-dvd:dev", "sentiment", 6000),
        ("snli:dev", "nli", 9818),
        ("mnli:train", "nli", 3000),
    ],
)
def test_real_texts_load(spec, task, rows):
    texts = load_texts(spec, task, DATA)
    assert 0.97 * rows <= len(texts) <= rows  # pairs without an agreed label are dropped
    assert {text.label for text in texts} == ({0, 1, 2} if task == "nli" else {0, 1})
    assert all(bool(text.hypothesis) == (task == "nli") for text in texts)


@given(st.integers(0, 500), st.integers(2, 30))
def test_a_crop_keeps_the_answer(seed, words):
    (example,) = questions(1, words=40, seed=seed)
    cut = splits.crop(example, words)
    assert len(cut.context.split()) == words and cut.context in example.context
    assert cut.context[cut.spans[0].start : cut.spans[0].end] == example.answers[0]


def test_samples_nest_and_streams_drift():
    assert (
        splits.sample(range(99), 20, seed=3)[:5]
        == splits.sample(range(99), 5, seed=3)
        != splits.sample(range(99), 5, seed=4)
    )
    assert "".join(splits.switch("a" * 9, "b" * 9, 6)) == "aaabbb"
    mixed = "".join(splits.mix("a" * 50, "b" * 50, 40, seed=0))
    assert mixed.count("a") == mixed.count("b") == 20 and "ba" in mixed


def test_demo_domains_differ_in_answer_style():
    lengths = {name: {len(e.answers[0].split()) for e in load_data(name)} for name in demo.DOMAINS}
    assert (lengths["demo-news"], lengths["demo-minutes"], lengths["demo-letters"]) == ({1}, {2}, {1, 2})
    with pytest.raises(TTAError, match="Did you mean 'policyqa'"):
        load_data("polcyqa:dev")
