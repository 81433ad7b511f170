"""Labelled texts for sentiment analysis and natural language inference."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from tta_lib.data.downloads import fetch
from tta_lib.data.reading.account import account_of, log
from tta_lib.data.reading.cells import single, word
from tta_lib.data.reading.columns import Columns, Field
from tta_lib.data.reading.rows import read_rows
from tta_lib.disk import PathLike
from tta_lib.errors import InputError, unknown

LABELS = {"sentiment": ("negative", "positive"), "nli": ("entailment", "neutral", "contradiction")}
"""In the order of the hub's label numbers."""
_FIELDS = {
    "text": Field("text sentence review premise sentence1", main=True),
    "hypothesis": Field("hypothesis sentence2"),
    "label": Field("label goldlabel sentiment", main=True),
}
_BOTH_SENTENCES = re.compile(r"sentence 1:(.*)\nsentence 2:(.*)", re.DOTALL)
# For each set: the files that give its train part, and those that give its dev part.
SETS = {
    "sst2": (("sentiment/sst2-train.tsv",), ("sentiment/sst2-validation.tsv",)),
    "imdb": (("sentiment/imdb-train.tsv",), ("sentiment/imdb-test.tsv",)),
    "amazon-dvd": ((), ("sentiment/amazon-dvd-negative.txt", "sentiment/amazon-dvd-positive.txt")),
    "snli": (("nli/snli-dev.csv",), ("nli/snli-test.csv",)),
    "mnli": (("nli/mnli-train.json",), ("nli/mnli-test.json",)),
}


class Text(NamedTuple):
    text: str
    hypothesis: str
    label: int


def files_of(spec: str) -> tuple[str, ...]:
    name, _, part = spec.partition(":")
    if name not in SETS:
        return ()
    if part not in ("train", "dev"):
        raise unknown(f"part of {name}", part, ("train", "dev"))
    if not (files := SETS[name][part == "dev"]):
        raise InputError(f"{name} is for evaluation only: write {name}:dev.")
    return files


def load_texts(
    spec: str,
    task: str,
    data_dir: PathLike | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> list[Text]:
    """A part of a named set, such as `sst2:train`, a file, or a hub data set."""
    if not (files := files_of(spec)):
        return _read(spec, task, columns, encoding)
    return [text for file in files for text in _read_named(fetch(file, data_dir), task)]


@lru_cache(maxsize=16)
def _read_named(path: Path, task: str) -> list[Text]:
    if path.suffix != ".txt":
        return _read(path, task, None, quiet=True)
    label = LABELS[task].index(path.stem.rpartition("-")[2])  # a review a line; the file's name is its label
    return [
        Text(line.strip(), "", label) for line in path.read_bytes().decode(errors="replace").split("\n") if line.strip()
    ]


def _read(
    source: Any, task: str, columns: Mapping[str, str] | None, encoding: str | None = None, quiet: bool = False
) -> list[Text]:
    texts, skipped = [], []
    labels = {name: number for number, label in enumerate(LABELS[task]) for name in (label, str(number))}
    with account_of(source) as account:
        for cells in read_rows(source, Columns(_FIELDS, columns, ("text", "label")), account, encoding):
            text, hypothesis = single(cells.get("text")).strip(), single(cells.get("hypothesis")).strip()
            label = word(single(cells.get("label")))
            if task == "nli" and (both := _BOTH_SENTENCES.fullmatch(text)):
                text, hypothesis = both[1].strip(), both[2].strip()
            if task == "nli" and not hypothesis and "hypothesis" not in cells:
                raise InputError("no column holds the hypothesis; map one as hypothesis=NAME")
            if label in ("-1", "") or not text:  # a dash marks a pair on which the annotators disagreed
                skipped.append(account.place)
            elif label not in labels:
                raise InputError(f"the label {label!r} is none of {', '.join(labels)}")
            else:
                texts.append(Text(text.replace("<br />", " "), hypothesis, labels[label]))
        if not texts:
            raise InputError("it holds no labelled text")
    if skipped and not quiet:
        log.warning("%s: skipped %d rows without a text or a label, the first at %s.", source, len(skipped), skipped[0])
    return texts
