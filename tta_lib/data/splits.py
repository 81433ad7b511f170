"""Parts, samples and crops of a data set, and streams that change domain."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from tta_lib.data.example import Example, Span
from tta_lib.seeding import digest, rng

T = TypeVar("T")
SHARES = {"dev": 0.2, "tune": 0.15, "train": 0.65}
_FEWEST_ARTICLES = 10  # with fewer, the "article" is the name of the collection


def split(examples: Sequence[Example], shares: Mapping[str, float] = SHARES) -> dict[str, list[Example]]:
    """Train, tune and dev parts that share no passage. Whole articles go to one part."""
    by_article = len({example.article for example in examples}) >= _FEWEST_ARTICLES
    home: dict[str, str] = {}
    keys = []
    for example in examples:
        passage = " ".join(example.context.split())
        keys.append(home.setdefault(passage, (by_article and example.article) or passage))
    return split_groups(examples, keys, shares)


def split_groups(items: Sequence[T], keys: Sequence[str], shares: Mapping[str, float]) -> dict[str, list[T]]:
    """Fill the parts in turn to their shares. Items with one key stay together."""
    groups = defaultdict(list)
    for item, key in zip(items, keys, strict=True):
        groups[key].append(item)
    parts: dict[str, list[T]] = {name: [] for name in shares}
    for key in sorted(groups, key=digest):
        name = next((name for name, share in shares.items() if len(parts[name]) < share * len(items)), "train")
        parts[name] += groups[key]
    return parts


def sample(items: Sequence[T], size: int, seed: int, purpose: str = "sample") -> list[T]:
    """`size` items in random order, or all for 0. With one seed, a smaller sample is the start of a larger."""
    return [items[index] for index in rng(seed, 0, purpose).permutation(len(items))[: size or None]]


def crop(example: Example, words: int) -> Example:
    """Cut a long passage to `words` words that hold the first answer, at a random place among them."""
    places = [match.span() for match in re.finditer(r"\S+", example.context)] if words else []
    if len(places) <= words:
        return example
    lowest, highest = 0, len(places) - words
    first = last = 0
    if example.spans:
        starts = [start for start, _ in places]
        first, last = (
            max(0, bisect_right(starts, at) - 1) for at in (example.spans[0].start, example.spans[0].end - 1)
        )
        lowest, highest = max(0, min(first, last - words + 1)), min(first, highest)
    left = int(rng(0, example.id, "crop").integers(min(lowest, highest), highest + 1))
    start, end = places[left][0], places[max(left + words - 1, last)][1]
    spans = tuple(
        Span(s.start - start, s.end - start, s.text) for s in example.spans if start <= s.start <= s.end <= end
    )
    return replace(example, context=example.context[start:end], spans=spans)


def switch(before: Sequence[T], after: Sequence[T], length: int) -> list[T]:
    """A stream that changes domain halfway."""
    half = min(length // 2 or len(before), len(before), len(after))
    return [*before[:half], *after[:half]]


def mix(first: Sequence[T], second: Sequence[T], length: int, seed: int) -> list[T]:
    """A stream with as many questions of one domain as of the other, interleaved at random."""
    return sample(switch(first, second, length), 0, seed, "mix")
