"""Windows, decoding and both engines, with the real tokenizers of four families."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import DATA, TINY, VOCABULARY, WORDS, contents, drive, needs_data, questions, randomise, small_bert
from hypothesis import given
from hypothesis import strategies as st

from tta_lib import NO_ANSWER, Example, Reader, Span, TTAError
from tta_lib.models import checkpoint, training
from tta_lib.models.decoding import best_spans, independent_span
from tta_lib.models.engines import linear
from tta_lib.models.engines.rowwise import SETTLE_AFTER_TOKENS, RowwiseEngine, _dropout
from tta_lib.models.reader import Lesson
from tta_lib.models.training import fine_tune, gold_lessons

DISTILBERT = "distilbert/distilbert-base-cased-distilled-squad"
FAMILIES = {
    "bert": TINY,
    "roberta": "deepset/roberta-base-squad2",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
    "distilbert": DISTILBERT,
}
SMALL_WINDOWS = {"window_tokens": 32, "question_tokens": 8, "window_step": 12, "device": "cpu"}
passages = st.lists(
    st.sampled_from([*WORDS[:4], "Köln", "😀", "[SEP]", "</s>", "大桥", "\n\n", " ", "1,959.", "\ud800"]),
    min_size=1,
    max_size=60,
).map(" ".join)


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    """Each family's real tokenizer and configuration, on a minute model."""
    folders = {}
    for family, name in FAMILIES.items():
        config = transformers.AutoConfig.from_pretrained(name)
        config.update(
            {
                "hidden_size": 16,
                "num_hidden_layers": 2,
                "num_attention_heads": 2,
                "intermediate_size": 32,
                "hidden_dim": 32,
            }
        )
        folders[family] = tmp_path_factory.mktemp(family)
        randomise(transformers.AutoModelForQuestionAnswering.from_config(config), 0).save_pretrained(folders[family])
        transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folders[family])
    return folders


@pytest.fixture(scope="module", params=FAMILIES)
def reader(request, families):
    return Reader.load(families[request.param], **SMALL_WINDOWS)


def gradients(reader, lessons):
    reader.engine.backward([reader._task(lesson) for lesson in lessons], 1 / len(lessons), reader.dropout_seed)
    return torch.cat([parameter.grad.flatten().cpu() for parameter in reader.trainable.values()])


@given(passage=passages, question_words=st.integers(1, 400))
def test_windows_cover_every_token_and_fit(reader, passage, question_words):
    windows = reader.cutter(Example("a", "why " * question_words, passage))
    covered = {w.first + i for w in windows for i in range(len(w.starts))}
    assert covered == set(range(len(reader.cutter.encoder.tokens(passage).ids)))
    for window in windows:
        assert len(window.ids) <= 32
        assert reader.tokenizer.sep_token_id not in window.ids[window.offset : -1]


@given(passage=passages)
def test_answers_are_distinct_character_spans_that_map_back_to_tokens(reader, passage):
    example = Example("a", "Why?", passage)
    (spans,), windows = reader.rank([example], 4), reader.cutter(example)
    assert len(set(spans)) == len(spans)
    for span in spans:
        assert span.text == passage[span.start : span.end] == span.text.strip()
        if span.text:
            index, first, last = reader.cutter.place(example, windows, span)
            window = windows[index]
            assert window.starts[first - window.offset] == span.start
            assert window.ends[last - window.offset] == span.end or last == len(window.ids) - 2


def test_a_window_is_what_the_tokenizer_makes_of_the_pair(reader):
    pair = ("Where is it?", " The  depot is in Köln.")
    (window,), expected = reader.cutter(Example("a", *pair)), reader.tokenizer(*pair, return_token_type_ids=True)
    assert window.ids.tolist() == expected["input_ids"]
    assert reader.model.config.model_type != "bert" or window.types.tolist() == expected["token_type_ids"]


@given(st.integers(0, 10_000), st.integers(1, 6))
def test_decoding_equals_trying_every_span(sources, seed, longest):
    (example,) = questions(1, words=50, seed=seed)
    windows = _cutter(sources[0])(example)
    logits = [
        np.random.default_rng([seed, i]).normal(size=(len(w.ids), 2)).astype("float32") for i, w in enumerate(windows)
    ]
    tried = sorted(
        (-(s[w.offset + a, 0] + s[w.offset + b, 1]), w.starts[a], w.ends[b])
        for w, s in zip(windows, logits, strict=True)
        for a in range(len(w.starts))
        for b in range(a, min(a + longest, len(w.starts)))
    )
    found = best_spans(example, windows, logits, 5, longest, abstain=False)
    assert [(span.start, span.end) for span in found] == list(dict.fromkeys(item[1:] for item in tried))[:5]


def _cutter(source, cache={}):  # noqa: B006
    return cache.get(source) or cache.setdefault(source, Reader.load(source, **SMALL_WINDOWS).cutter)


def test_abstaining_and_the_authors_answers(sources):
    example = Example("a", "who", "ferry mill depot")  # [CLS] who [SEP] ferry mill depot [SEP]
    (window,), logits = _cutter(sources[0])(example), np.zeros((7, 2), "float32")
    logits[0], logits[4] = 3, 2
    assert [best_spans(example, [window], [logits], 1, 30, abstain)[0].text for abstain in (True, False)] == [
        "",
        "mill",
    ]
    logits[5, 0], logits[3, 1] = 9, 9
    assert independent_span(example, window, logits) == Span(0, 0, tokens=(5, 3))


def test_windows_as_items_carry_the_answer_or_the_first_token(sources):
    example = Example("a", "who", "mill " * 30 + "ferry", ["ferry"], [Span(150, 155, "ferry")])
    # Two windows with room for 28 passage tokens; the second starts at token 12, after three leading tokens.
    assert [item.spans[0].tokens for item in _cutter(sources[0]).one_by_one(example)] == [(0, 0), (21, 21)]


@pytest.mark.parametrize(("engine", "onednn"), [("auto", True), ("auto", False), ("batched", False)])
@pytest.mark.parametrize("trainable", ["encoder", "all"])
def test_both_engines_give_the_plain_models_logits_and_gradients(reader, engine, onednn, trainable, monkeypatch):
    monkeypatch.setattr(linear, "_ONEDNN", onednn and torch.backends.mkldnn.is_available())
    fast, plain = reader.copy(engine=engine, trainable=trainable), reader.copy(trainable=trainable)
    assert isinstance(fast.engine, RowwiseEngine) == (engine == "auto")
    examples = questions(5, words=30)
    fast.propose(examples)
    lessons = [Lesson(example, example.spans) for example in examples[::2]]
    for lesson in lessons:
        windows = plain.cutter(lesson.example)
        index, first, last = plain.cutter.place(lesson.example, windows, lesson.spans[0])
        inputs = {"input_ids": windows[index].ids, "start_positions": first, "end_positions": last}
        if plain.model.config.model_type == "bert":
            inputs["token_type_ids"] = windows[index].types
        output = plain.model(**{name: torch.tensor(value)[None] for name, value in inputs.items()})
        (output.loss / len(lessons)).backward()
        assert fast.engine.infer(windows, None)[index][:, 0] == pytest.approx(output.start_logits[0].tolist(), abs=1e-5)
    expected = torch.cat([parameter.grad.flatten() for parameter in plain.trainable.values()])
    torch.testing.assert_close(gradients(fast, lessons), expected, atol=1e-5, rtol=1e-4)


def test_a_long_list_of_questions_gets_the_logits_of_the_weights_as_they_are_now(reader, monkeypatch):
    monkeypatch.setattr(linear, "_ONEDNN", torch.backends.mkldnn.is_available())
    learner, examples = reader.copy(learning_rate=1e-2), questions(60, words=30)
    windows = [window for example in examples for window in learner.cutter(example)]
    assert sum(len(window.ids) for window in windows) > SETTLE_AFTER_TOKENS
    for _ in range(2):
        plain = learner.copy(engine="batched").engine.infer(windows, None)
        assert np.concatenate(learner.engine.infer(windows, None)) == pytest.approx(np.concatenate(plain), abs=1e-4)
        learner.learn([Lesson(examples[0], examples[0].spans)])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("engine", ["auto", "batched"])
def test_bfloat16_keeps_float32_weights_and_the_gradients_direction(sources, device, engine):
    lessons = [Lesson(example, example.spans) for example in questions(8)]
    half = Reader.load(sources[0], precision="bfloat16", engine=engine, device=device, learning_rate=5e-7)
    half.move(half.device)
    exact = gradients(Reader.load(sources[0], device="cpu"), lessons)
    assert 0.99 < torch.cosine_similarity(gradients(half, lessons), exact, dim=0) < 1
    before = half.model.qa_outputs.weight.clone()
    half.learn(lessons)
    assert before.dtype == torch.float32 and (half.model.qa_outputs.weight != before).float().mean() > 0.9


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_out_of_memory_splits_the_batch_with_the_same_gradient(sources, device):
    lessons = [Lesson(example, example.spans) for example in questions(12)]
    roomy, cramped = (Reader.load(sources[0], engine="batched", device=device, precision="float32") for _ in range(2))
    for each in (roomy, cramped):
        each.move(each.device)
    forward, calls = cramped.engine.forward, []

    def limited(inputs):
        calls.append(len(inputs["input_ids"]))
        if calls[-1] > 3 or calls.count(calls[-1]) == 2 and len(calls) < 9:  # once also after some gradient is in
            raise torch.OutOfMemoryError
        return forward(inputs)

    cramped.engine.forward = limited
    torch.testing.assert_close(
        gradients(cramped, lessons), gradients(roomy, lessons), atol=2e-3 if device == "cuda" else 1e-5, rtol=1e-3
    )
    assert calls[0] == 12 and calls[-1] <= 3


def test_an_update_reuses_the_answers_pass_and_touches_rewarded_rows_only(sources, monkeypatch):
    examples = questions(6)
    lessons = [Lesson(example, example.spans) for example in examples[:2]]
    kept, again = (Reader.load(sources[0], dropout=True, device="cpu") for _ in range(2))
    kept.propose(examples)
    forward, product = [], linear.product

    def counted(rows, weight, bias=None):
        forward.extend([len(rows)] * (bias is not None))
        return product(rows, weight, bias)

    monkeypatch.setattr(linear, "product", counted)
    kept.learn(lessons)
    assert not forward and not kept.engine._graphs
    again.learn(lessons)
    assert forward == [linear.TILE] * len(again.engine.denses) and kept.fingerprint() == again.fingerprint()


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_a_windows_bits_do_not_depend_on_its_neighbours_at_a_real_width(threads):
    weight, bias, rows = (torch.randn(size, generator=torch.manual_seed(0)) for size in ((384, 1536), 384, (500, 1536)))
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        together = linear.tiled_product(rows, weight, bias)
        assert all(linear.tiled_product(rows[a:b], weight, bias).equal(together[a:b]) for a, b in ((7, 9), (150, 401)))
    finally:
        torch.set_num_threads(before)


def test_dropout_drops_its_share_and_never_touches_scoring(sources):
    dropped = _dropout(torch.ones(300, 301), 0.1, np.random.SFC64(0))
    assert ((dropped == 0).float().mean(), dropped.mean()) == pytest.approx((0.1, 1), abs=0.005)
    for engine in ("auto", "batched"):
        on, off = (Reader.load(sources[0], dropout=dropout, engine=engine) for dropout in (True, False))
        assert on.propose(questions(30)) != off.propose(questions(30)) == on.rank(questions(30))


def test_the_loss_is_equation_one(sources):
    reader = Reader.load(sources[0])
    torch.nn.init.zeros_(reader.model.qa_outputs.weight)  # all seven positions become equally likely
    lesson = Lesson(Example("a", "who", "ferry mill depot"), (Span(0, 5),))
    assert reader.learn([lesson, lesson], divisor=16) == pytest.approx(2 * math.log(7) / 16)


def test_no_lesson_means_no_movement_and_embeddings_stay(sources):
    reader, example = Reader.load(sources[0], learning_rate=0.01), questions(1)[0]
    embeddings = [parameter.clone() for parameter in reader.model.bert.embeddings.parameters()]
    reader.learn([Lesson(example, example.spans)])
    after = reader.fingerprint()
    reader.learn([])
    assert reader.fingerprint() == after != Reader.load(sources[0]).fingerprint()
    assert all(a.equal(b.cpu()) for a, b in zip(embeddings, reader.model.bert.embeddings.parameters(), strict=True))


def test_a_non_finite_loss_stops_before_the_step(sources):
    reader, example = Reader.load(sources[0]), questions(1)[0]
    before = reader.fingerprint()
    with pytest.raises(TTAError, match="not finite"):
        reader.learn([Lesson(example, example.spans, lambda fit: fit.span_losses[0] / 0)])
    assert reader.fingerprint() == before


def test_the_average_is_what_is_scored(sources):
    reader, example, seen = Reader.load(sources[0], average=0.6, learning_rate=0.01, device="cpu"), questions(1)[0], []
    for _ in range(3):
        reader.learn([Lesson(example, example.spans)])
        seen.append(reader.model.qa_outputs.weight.clone())
    with reader.averaged():
        torch.testing.assert_close(reader.model.qa_outputs.weight, 0.3 * seen[0] + 0.3 * seen[1] + 0.4 * seen[2])
    assert reader.model.qa_outputs.weight.equal(seen[2])


def test_a_checkpoint_without_a_qa_head_is_refused(tmp_path):
    with pytest.raises(TTAError, match="no trained QA head"):
        Reader.load(small_bert(tmp_path, 0, "BertModel"))


def test_half_precision_bin_weights_and_a_bare_cased_vocabulary(tmp_path, sources):
    """SpanBERT's form."""
    model = Reader.load(sources[0], device="cpu").model.half()
    model.config.dtype = "float16"
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "vocab.txt").write_text("\n".join([*VOCABULARY[:-1], "Ferry"]))
    reader, before = Reader.load(tmp_path), contents(tmp_path)
    assert reader.cutter.encoder.tokens("Ferry").ids.tolist() == [len(VOCABULARY) - 1]
    reader.learn(gold_lessons(reader, questions(2)))
    assert all(p.dtype == torch.float32 and p.isfinite().all() for p in reader.model.parameters())
    assert contents(tmp_path) == before
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": True}))
    assert Reader.load(tmp_path).cutter.encoder.tokens("Ferry").ids.tolist() == [VOCABULARY.index("ferry")]


@pytest.mark.parametrize("engine", ["auto", "batched"])
def test_roberta_has_512_usable_positions(families, engine):
    reader, (example,) = Reader.load(families["roberta"], window_tokens=600, engine=engine), questions(1, words=700)
    assert len(reader.cutter(example)[0].ids) == 512
    assert reader.answer([example])[0].text


def test_a_step_that_skips_text_is_refused(sources):
    with pytest.raises(TTAError, match="window_step=384 would skip text"):
        Reader.load(sources[0], window_step=384)


def test_an_empty_passage_has_no_answer(sources):
    assert Reader.load(sources[0]).answer([Example("a", "who", ""), Example("b", "who", "\u200b")]) == [NO_ANSWER] * 2


def test_other_architectures_run_through_transformers(tmp_path):
    config = transformers.ElectraConfig(
        vocab_size=len(VOCABULARY),
        hidden_size=16,
        embedding_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=64,
    )
    transformers.ElectraForQuestionAnswering(config).save_pretrained(tmp_path)
    (tmp_path / "vocab.txt").write_text("\n".join(VOCABULARY))
    reader, examples = Reader.load(tmp_path, learning_rate=0.01, trainable="all"), questions(2, words=90)
    fine_tune(reader, gold_lessons(reader, examples), epochs=150, batch_size=8)
    assert reader.answer(examples) == [example.spans[0] for example in examples]


@pytest.mark.parametrize("method", ["co-ucb", "challenger"])
def test_four_tokenizers_duel_in_one_pool(families, open_session, method):
    session = drive(open_session(method=method, models=list(families.values())), questions(24))
    assert all(reader.steps for reader in session.pool.readers)
    with pytest.raises(TTAError, match="share one tokenizer"):
        session.ask([replace(questions(1)[0], window=0)])


def test_fine_tuning_resumes_to_the_same_weights(sources, tmp_path, monkeypatch):
    def train(folder, stop_at=None):
        def progress(step, total):
            if step == stop_at:
                raise KeyboardInterrupt

        reader = Reader.load(sources[0], dropout=True, trainable="all", learning_rate=0.01, device="cpu")
        losses = fine_tune(
            reader, gold_lessons(reader, questions(12)), epochs=2, batch_size=4, folder=folder, progress=progress
        )
        return losses, reader.fingerprint()

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, stop_at=5)
    assert Path(tmp_path, checkpoint.NAME).exists()
    assert train(tmp_path, stop_at=2) == train(None)


@pytest.mark.slow
def test_a_real_model_finds_an_answer_at_the_end_of_a_long_passage():
    reader = Reader.load(DISTILBERT)
    passage = "The harbour was quiet that week, and the boats stayed in. " * 160 + "The lighthouse was built in 1874."
    assert len(reader.cutter.encoder.tokens(passage).ids) > 2000
    assert reader.answer([Example("a", "When was the lighthouse built?", passage)]) == [
        Span(len(passage) - 5, len(passage) - 1, "1874")
    ]


@pytest.mark.slow
@needs_data
def test_a_real_model_scores_as_published(cli, tmp_path):
    data = DATA / "qa" / "SQuAD.jsonl.gz"
    (tmp_path / "answers.json").write_text(cli("predict", DISTILBERT, data, "--limit", 100)[1])
    assert json.loads(cli("score", data, tmp_path / "answers.json", "--limit", 100)[1])["f1"] >= 84
