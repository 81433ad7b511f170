"""The labelled questions of Gao et al. 2023. People asked them before seeing a passage, so many have no answer."""

import gzip
import json
from pathlib import Path

from tta_lib.data.example import Example
from tta_lib.data.reading.answers import locate
from tta_lib.data.reading.cells import as_list

FILES = ("feedback/Dev.jsonl.gz", "feedback/full-test-long-term.jsonl.gz")


def read(*paths: Path) -> list[Example]:
    """An empty first annotation means that there is no answer."""
    examples = []
    for row in (json.loads(line) for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()):
        stated = (row["annotation"], *as_list(row.get("annotations"))) if row["annotation"] else ()
        answers, near = tuple(dict.fromkeys(filter(None, stated))), int(row["start_charidx"] or 0)
        spans = tuple(span for text in answers for span in locate(row["context"], text, near, respace=True))
        examples.append(Example(row["id"], row["question"], row["context"], answers, spans, not answers, row["topic"]))
    return examples
