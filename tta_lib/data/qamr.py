"""QAMR (Michael et al. 2018): many questions on each of a few sentences, so a long stream is cheap."""

from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from tta_lib.data.example import Example, Span

FILES = ("qamr/wiki-sentences.tsv", "qamr/dev.tsv", "qamr/test.tsv")
SHARES = {"dev": 0.05, "tune": 0.05, "train": 0.9}  # which leaves a stream of over 30,000 questions
_PRINTED = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}", "``": '"', "''": '"'}


def read(sentences: Path, *questions: Path) -> list[Example]:
    """Each distinct question of a sentence once, with every contiguous answer that its writer or a checker gave."""
    words = {name: [_PRINTED.get(word, word) for word in text.split()] for name, text in _rows(sentences)}
    asked: dict[tuple[str, str], tuple[str, dict[tuple[int, int], None]]] = {}
    for row in (row for path in questions for row in _rows(path)):
        _, ranges = asked.setdefault((row[0], " ".join(row[5].lower().split())), (row[5].strip(), {}))
        for answer in row[6:]:
            indices = sorted(int(at) for at in answer.rpartition(":")[2].split() if at.isdigit())
            if indices and indices[-1] - indices[0] == len(indices) - 1:
                ranges[indices[0], indices[-1]] = None
    examples = []
    for number, ((sentence, _), (question, ranges)) in enumerate(asked.items()):
        if ranges:
            passage, starts = " ".join(words[sentence]), [0, *accumulate(len(word) + 1 for word in words[sentence])]
            places = [(starts[first], starts[last + 1] - 1) for first, last in ranges]
            spans = tuple(Span(start, end, passage[start:end]) for start, end in places)
            examples.append(Example(f"qamr-{number}", question, passage, tuple(span.text for span in spans), spans))
    return examples


def _rows(path: Path) -> Iterator[list[str]]:
    return (line.split("\t") for line in path.read_text(encoding="utf-8").split("\n") if line)
