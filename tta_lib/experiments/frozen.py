"""Answers of the unadapted sources, computed once for all methods and seeds."""

from collections.abc import Sequence
from contextlib import suppress

import tta_lib
from tta_lib.data.example import Example, Span
from tta_lib.errors import TTAError
from tta_lib.models.reader import Reader
from tta_lib.seeding import digest
from tta_lib.storage import cache_dir, read_json, write_json

_READING = {"window_tokens", "window_step", "question_tokens", "answer_tokens", "abstain", "engine"}


def cached_answers(reader: Reader, weights: str, dev: Sequence[Example], dev_fingerprint: str) -> list[Span]:
    """`reader.answer(dev)`, where `weights` is the reader's fingerprint."""
    how = (reader.settings.model_dump(include=_READING), reader.device.type, reader.precision, tta_lib.__version__)
    tokens = [reader.cutter.encoder.tokens(example.context).ids.tolist() for example in dev[:8]]
    path = cache_dir() / "answers" / f"{digest(weights, dev_fingerprint, how, tokens)[:32]}.json"
    with suppress(OSError, TTAError, KeyError):
        return [example.span(*place) for example, place in zip(dev, read_json(path)["spans"], strict=True)]
    spans = reader.answer(dev)
    with suppress(TTAError):  # a read-only cache only costs time
        write_json(path, {"spans": [(span.start, span.end) for span in spans]})
    return spans
