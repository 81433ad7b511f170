"""How many windows a run reads, for `--dry-run`. No tokenizer is loaded and nothing is downloaded."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tta_lib.data import catalogue, classification
from tta_lib.data.downloads import places_of
from tta_lib.data.load import is_local
from tta_lib.data.splits import sample
from tta_lib.experiments.runs.base import RunSettings

UNKNOWN_EXAMPLES, _UNKNOWN_WORDS = 80_000, 220
_TOKENS_A_WORD, _QUESTION_TOKENS = 1.3, 18
# Questions in the train and dev parts, and roughly the words in a passage. The files are too large to read for this.
_MRQA = {
    "mrqa-squad": (86_588, 10_507, 120), "mrqa-newsqa": (74_160, 4_212, 500), "mrqa-triviaqa": (61_688, 7_785, 700),
    "mrqa-searchqa": (117_384, 16_980, 700), "mrqa-hotpotqa": (72_928, 5_904, 200), "mrqa-nq": (104_071, 12_836, 150),
}  # fmt: skip


class Load(NamedTuple):
    instances: float
    windows: float
    tokens: float


def load_of(settings: RunSettings, spec: str, size: int, of_windows: bool = False) -> Load:
    """What reading `size` questions of a set takes, or all for 0. With `of_windows`, `size` counts windows."""
    reading = {"data_dir", "columns", "encoding", "no_answer", "answerable_only", "task"}
    values = settings.model_dump(include=reading)
    count, words = _passages(type(settings), tuple(values.items()), spec)
    tokens = _TOKENS_A_WORD * np.minimum(words, settings.passage_words or np.inf)
    room = settings.window_tokens - _QUESTION_TOKENS
    extra = np.ceil(np.maximum(tokens - room, 0) / settings.window_step) * (values.get("task", "qa") == "qa")
    last = np.minimum(tokens - extra * settings.window_step, room) + _QUESTION_TOKENS
    windows, tokens = float(1 + extra.mean()), float((extra * settings.window_tokens + last).mean())
    questions = min(count, size / (windows if of_windows else 1) or count)
    return Load(questions * (windows if of_windows else 1), questions * windows, questions * tokens)


@cache
def _passages(kind: type[RunSettings], reading: tuple[tuple[str, object], ...], spec: str) -> tuple[int, np.ndarray]:
    """The number of examples, and the words in some of their passages."""
    settings, (name, _, part) = kind.model_construct(**dict(reading)), spec.partition(":")  # type: ignore[arg-type]
    if name in _MRQA:
        return _MRQA[name][part == "dev"], np.array([_MRQA[name][2]])
    files = (*catalogue.files_of(spec), *classification.files_of(spec))
    at_hand = all(any(place.is_file() for place in places_of(file, settings.data_dir)) for file in files)
    if not at_hand or ("/" in spec and not is_local(spec)):
        return UNKNOWN_EXAMPLES, np.array([_UNKNOWN_WORDS])
    examples = settings.load(spec)
    texts = (getattr(each, "context", None) or getattr(each, "text", "") for each in sample(examples, 500, 0))
    return len(examples), np.array([len(text.split()) for text in texts])
