"""From start and end logits, of shape (tokens, 2), to character spans."""

import numpy as np

from tta_lib.data.example import NO_ANSWER, Example, Span
from tta_lib.models.windows import Window


def best_spans(
    example: Example, windows: list[Window], logits: list[np.ndarray], count: int, longest: int, abstain: bool
) -> list[Span]:
    """The `count` best distinct spans inside the passage, over all windows, best first."""
    bands = [_band(window, scores, longest) for window, scores in zip(windows, logits, strict=True)]
    scores = np.concatenate(bands).ravel()
    if abstain:
        # One window that sees an answer is enough, so the least abstaining one speaks for the passage.
        scores = np.append(scores, min(s[w.null].sum() for w, s in zip(windows, logits, strict=True)))
    if not len(scores) or (top := scores.max()) == -np.inf:
        return [NO_ANSWER]
    weights = np.exp(scores - top)
    total = float(weights.sum())
    starts, ends = np.concatenate([w.starts for w in windows]), np.concatenate([w.ends for w in windows])

    found: dict[tuple[int, int], Span] = {}
    depth = count
    while True:  # overlapping windows and shared offsets repeat spans, so one look may not be enough
        depth = min(depth, len(scores))
        order = np.array([scores.argmax()]) if depth == 1 else np.sort(np.argpartition(-scores, depth - 1)[:depth])
        order = order[np.argsort(-scores[order], kind="stable")]
        order = order[scores[order] > -np.inf]
        for index, weight in zip(order.tolist(), weights[order].tolist(), strict=True):
            first, extra = divmod(index, longest)
            start, end = (0, 0) if first == len(starts) else (int(starts[first]), int(ends[first + extra]))
            if (start, end) not in found:
                tokens = None
                if example.window is not None:
                    position = windows[0].offset + first
                    tokens = (position, position + extra) if end else (windows[0].null, windows[0].null)
                found[start, end] = Span(start, end, example.context[start:end], weight / total, tokens)
        if len(found) >= count or len(order) < depth or depth == len(scores):
            return list(found.values())[:count]
        depth *= 4


def _band(window: Window, logits: np.ndarray, longest: int) -> np.ndarray:
    """Scores of shape (passage tokens, longest): row i, column j is the span from token i to token i + j."""
    size = len(window.starts)
    inside = np.full((2, size + longest), -np.inf, dtype=np.float32)
    visible = window.ends > window.starts  # bare word markers cover no character
    np.copyto(inside[:, :size], logits[window.offset : window.offset + size].T, where=visible)
    step = inside.strides[1]
    return inside[0, :size, None] + np.ndarray((size, longest), np.float32, inside[1], strides=(step, step))


def independent_span(example: Example, window: Window, logits: np.ndarray) -> Span:
    """The authors' answer: each end's own argmax, which may lie in the question or come in the wrong order."""
    first, last = logits.argmax(axis=0).tolist()
    if not window.offset <= first <= last < window.offset + len(window.starts):
        return Span(0, 0, tokens=(first, last))
    start, end = int(window.starts[first - window.offset]), int(window.ends[last - window.offset])
    return Span(start, end, example.context[start:end], tokens=(first, last))
