"""Cutting a question and its passage into overlapping windows, and mapping characters to tokens."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tta_lib.data.example import Example, Span
from tta_lib.errors import InputError
from tta_lib.models.settings import MOST_SPECIAL_TOKENS, ModelSettings
from tta_lib.models.token_cache import cached_tokens
from tta_lib.seeding import digest

TEXTS_IN_MEMORY = 8192
TOKEN_FILE_FROM = 1 << 21  # characters in a set; fewer are tokenised in about a second
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def _clean(text: str) -> str:
    return _LONE_SURROGATE.sub("\ufffd", text)


class Tokens(NamedTuple):
    ids: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


@dataclass(frozen=True, eq=False)
class Row:
    """One input of a model."""

    ids: np.ndarray
    types: np.ndarray


@dataclass(frozen=True, eq=False)
class Window(Row):
    offset: int
    """Position of the first passage token."""
    first: int
    """That token's index in the whole passage."""
    starts: np.ndarray
    ends: np.ndarray
    null: int
    """Position that stands for "no answer"."""


class Encoder:
    """Tokenises each text once, and joins texts with the special tokens that the tokenizer would use."""

    def __init__(self, tokenizer: Any) -> None:
        # A private copy: checkpoints store truncation and padding, which would drop text without a word.
        serialised = tokenizer.backend_tokenizer.to_str()
        self._backend = type(tokenizer.backend_tokenizer).from_str(serialised)
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True  # a literal "[SEP]" in a passage is text
        self.fingerprint = digest(sorted(self._backend.get_vocab().items()))
        self.behaviour = digest(self.fingerprint, self._backend.encode("Été à Köln, 東京: it's 1,959!").ids)[:16]
        """Unlike the vocabulary's fingerprint, it also changes with the casing or the splitting."""
        self.null_id = tokenizer.cls_token_id
        self._word_marker = self._backend.token_to_id("▁")
        self._unknown = tokenizer.unk_token_id
        structural = {tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id, tokenizer.mask_token_id}
        self._structural = structural - {None, self._unknown}
        self._templates = {1: self._template("a"), 2: self._template("a", "b")}
        self.special_tokens = len(self._templates[2]) - 2
        """In a pair of texts."""
        self._serialised, self._stored = serialised, dict[str, np.ndarray]()
        self.tokens = lru_cache(maxsize=TEXTS_IN_MEMORY)(self._tokens)

    def prepare(self, texts: Iterable[str]) -> None:
        """Keep the tokens of a large set in a file."""
        distinct = list(dict.fromkeys(texts))
        if sum(map(len, distinct)) > TOKEN_FILE_FROM and not all(text in self._stored for text in distinct):
            self._stored = cached_tokens(distinct, self._serialised, self._tokenise)

    def _template(self, *texts: str) -> list[tuple[int | None, int, int]]:
        """Slots of (index of a text or None, special token, token type)."""
        probe = self._backend.encode(*texts)
        slots = zip(probe.sequence_ids, probe.ids, probe.type_ids, strict=True)
        kept: list[tuple[int | None, int, int]] = []
        for slot in slots:
            if slot[0] is None or not kept or kept[-1][0] != slot[0]:
                kept.append(slot)
        return kept

    def _tokens(self, text: str) -> Tokens:
        rows = self._stored.get(text)
        if rows is None:
            rows = self._rows(text, self._backend.encode(_clean(text), add_special_tokens=False))
        return Tokens(*rows.T)

    def _tokenise(self, texts: Sequence[str]) -> Iterable[np.ndarray]:
        return map(self._rows, texts, self._backend.encode_batch(list(map(_clean, texts)), add_special_tokens=False))

    def _rows(self, text: str, encoding: Any) -> np.ndarray:
        """Each token's id, and its start and end without the spaces around it."""
        ids = np.array(encoding.ids, dtype=np.int32)
        if self._unknown is not None:  # SentencePiece still matches "</s>"
            ids[(ids[:, None] == list(self._structural)).any(axis=1)] = self._unknown
        starts, ends = np.fromiter(chain.from_iterable(encoding.offsets), np.int32, 2 * len(ids)).reshape(-1, 2).T
        characters = np.frombuffer(_clean(text).encode("utf-32-le"), "<U1")
        visible = np.append(np.flatnonzero(~np.char.isspace(characters)), len(text))
        first, after = np.searchsorted(visible, (starts, ends))
        trimmed = np.where(after > first, (visible[first], visible[after - 1] + 1), ends)
        # Alone, the word marker borrows the next token's first character.
        return np.column_stack((ids, *np.where(ids == self._word_marker, starts, trimmed))).astype(np.int32)

    def join(self, *texts: np.ndarray, marked: int = -1) -> tuple[np.ndarray, np.ndarray, int]:
        """Ids and token types of one or two texts, and the position of the `marked` text."""
        slots = self._templates[len(texts)]
        size = len(slots) - len(texts) + sum(map(len, texts))
        ids, types, at, offset = np.empty(size, np.int64), np.empty(size, np.int64), 0, 0
        for index, token, kind in slots:
            if index is None:
                ids[at], types[at], at = token, kind, at + 1
            else:
                place = slice(at, at + len(texts[index]))
                ids[place], types[place] = texts[index], kind
                offset, at = at if index == marked % len(texts) else offset, place.stop
        return ids, types, offset


encoder_for = cache(Encoder)


class Cutter:
    """The windows of an example. Built-in truncation is avoided: it loses text and panics on long questions."""

    def __init__(self, tokenizer: Any, settings: ModelSettings, max_tokens: int) -> None:
        self.encoder = encoder_for(tokenizer)
        self.passage_first = settings.passage_first
        self.size = min(settings.window_tokens, max_tokens)
        shrink = self.size / settings.window_tokens  # for a model with fewer positions than a window
        self.question_tokens = max(1, int(settings.question_tokens * shrink))
        room = self.size - self.question_tokens - MOST_SPECIAL_TOKENS
        self.step = max(1, min(int(settings.window_step * shrink), room))

    def prepare(self, examples: Iterable[Example]) -> None:
        """Call it before reading a large set in a shuffled order."""
        self.encoder.prepare(text for example in examples for text in (example.question, example.context))

    def count(self, example: Example) -> int:
        """How many windows the whole passage has."""
        return len(self._layout(example)[-1])

    def _layout(self, example: Example) -> tuple[np.ndarray, Tokens, int, range]:
        question = self.encoder.tokens(example.question).ids[: self.question_tokens]
        passage = self.encoder.tokens(example.context)
        room = self.size - len(question) - self.encoder.special_tokens
        return question, passage, room, range(0, max(len(passage.ids) - room, 0) + self.step, self.step)

    def __call__(self, example: Example) -> list[Window]:
        question, passage, room, firsts = self._layout(example)
        if example.window is not None:
            if not 0 <= example.window < len(firsts):
                raise InputError(f"The passage of {example.id!r} has no window {example.window} for this model.")
            firsts = firsts[example.window : example.window + 1]
        windows = []
        for first in firsts:
            part = slice(first, first + room)
            pair = (passage.ids[part], question) if self.passage_first else (question, passage.ids[part])
            ids, types, offset = self.encoder.join(*pair, marked=0 if self.passage_first else 1)
            null = len(ids) - 1 if ids[-1] == self.encoder.null_id else 0
            windows.append(Window(ids, types, offset, first, passage.starts[part], passage.ends[part], null))
        return windows

    def token_range(self, example: Example, span: Span) -> tuple[int, int]:
        """The first and last passage token that a span touches."""
        _, starts, ends = self.encoder.tokens(example.context)
        touched = np.flatnonzero((ends > span.start) & (starts < span.end) & (ends > starts))
        if len(touched):
            return int(touched[0]), int(touched[-1])
        nearest = min(int(np.searchsorted(starts, span.start)), len(starts) - 1)  # the tokenizer dropped that text
        return nearest, nearest

    def length(self, example: Example, span: Span) -> int:
        """In tokens."""
        first, last = self.token_range(example, span)
        return last - first + 1

    def place(self, example: Example, windows: list[Window], span: Span) -> tuple[int, int, int]:
        """The window with the most context around a span, and the span's first and last position there."""
        if span.tokens and example.window is not None:
            return 0, *span.tokens
        if span.start == span.end or not len(windows[0].starts):
            return 0, windows[0].null, windows[0].null
        first, last = self.token_range(example, span)
        margins = [
            (w.first <= first < w.first + len(w.starts), min(first - w.first, w.first + len(w.starts) - 1 - last))
            for w in windows
        ]
        index = margins.index(max(margins))
        window = windows[index]
        # A span longer than the overlap may fit no window; its end is then cut.
        start, end = (window.offset + min(max(at - window.first, 0), len(window.starts) - 1) for at in (first, last))
        return index, start, end

    def one_by_one(self, example: Example) -> list[Example]:
        """An example for each window, labelled with the first gold span or, outside it, with "no answer"."""
        gold = example.spans[0] if example.spans else None
        first, last = self.token_range(example, gold) if gold else (-1, -1)
        items = []
        for index, window in enumerate(self(example), example.window or 0):
            label = Span(0, 0, tokens=(window.null, window.null))
            if gold and window.first <= first <= last < window.first + len(window.starts):
                shift = window.offset - window.first
                label = Span(gold.start, gold.end, gold.text, tokens=(first + shift, last + shift))
            name = f"{example.id}/{index}"
            items.append(Example(name, example.question, example.context, example.answers, (label,), window=index))
        return items
