"""The tokens of a large data set, in a file that every run and every resume maps into memory."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from tta_lib.disk import cache_dir, written_aside
from tta_lib.errors import TTAError

_TEXTS_AT_ONCE = 512


def cached_tokens(
    texts: Sequence[str], tokenizer: str, tokenise: Callable[[Sequence[str]], Iterable[np.ndarray]]
) -> dict[str, np.ndarray]:
    """Each text's rows of id, start and end. `tokenizer` is all that decides them. Empty if no file can be written."""
    hasher = hashlib.sha256(tokenizer.encode())
    for text in texts:
        hasher.update(f"{len(text)} {text}".encode(errors="surrogatepass"))
    path = cache_dir() / "tokens" / f"{hasher.hexdigest()[:32]}.int32"
    with suppress(TTAError):  # a read-only cache only costs time
        if not path.exists():
            counts: list[int] = []
            with written_aside(path) as scratch, scratch.open("wb") as file:
                for start in range(0, len(texts), _TEXTS_AT_ONCE):
                    for rows in tokenise(texts[start : start + _TEXTS_AT_ONCE]):
                        file.write(rows.tobytes())
                        counts.append(len(rows))
                file.write(np.array(counts, np.int32).tobytes())
        numbers = np.asarray(np.memmap(path, np.int32, "r"))
        rows, ends = numbers[: -len(texts)], np.cumsum(numbers[-len(texts) :], dtype=np.int64)
        if len(rows) == 3 * ends[-1]:
            return dict(zip(texts, np.split(rows.reshape(-1, 3), ends[:-1]), strict=True))
        path.unlink()  # cut short, so the next run writes it again
    return {}
