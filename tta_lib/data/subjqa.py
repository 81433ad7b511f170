"""SubjQA (Bjerva et al. 2020): opinions asked of reviews of groceries, books and films. About half have no answer."""

from pathlib import Path

from tta_lib.data.example import Example
from tta_lib.data.load import check_examples

PARTS = ("grocery-train", "grocery-dev", "books-dev", "books-test", "movies-dev", "movies-test")
FILES = tuple(f"subjqa/{part}.csv" for part in PARTS)


def read(*paths: Path) -> list[Example]:
    """The reviews of one product count as one article, so they stay together when the set is split."""
    columns = {"article": "item_id"}
    return [each for path in paths for each in check_examples(path, columns=columns, no_answer="ANSWERNOTFOUND")[0]]
