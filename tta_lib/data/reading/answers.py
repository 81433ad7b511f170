"""The forms in which files give answers, and where those answers are in the passage."""

import ast
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from tta_lib.data.example import Span
from tta_lib.data.reading.tables import as_text
from tta_lib.errors import InputError

Report = Callable[[Any, str], None]


def as_list(value: Any) -> list[Any]:
    """A cell as a list, also where it is an array or a list written out as text."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str) and re.match(r"""\s*(\[\s*["'{]|\[\s*\]\s*$|\{\s*["'])""", value):
        printed_array = re.sub(r"array\((\[.*?\])(?:,\s*dtype=\w+)?\)", r"\1", value, flags=re.DOTALL)
        for parse, text in ((json.loads, value), (ast.literal_eval, value), (ast.literal_eval, printed_array)):
            with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
                value = parse(text)
                break
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


def stated_answers(cell: Any, starts: Any = None) -> list[tuple[str, int | None]]:
    """Each answer's text and, where the file gives one, its offset."""
    if isinstance(starts, str) and starts.strip().startswith("["):
        starts = re.findall(r"-?\d+", starts)
    found = []
    for answer, start in zip_longest(as_list(cell), as_list(starts)):
        if isinstance(answer, Mapping):
            if "text" not in answer:
                raise InputError(f"an answer has the keys {list(answer)} but no 'text'")
            found += stated_answers(answer["text"], answer.get("answer_start", answer.get("start")))
        elif isinstance(answer, list):
            raise InputError("answers must be texts or objects with 'text', not lists of lists")
        elif as_text(answer).strip():
            found.append((as_text(answer), _offset(start)))
    return found


def _offset(value: Any) -> int | None:
    text = as_text(value).strip()
    if text.casefold() in ("", "-", "na", "n/a", "#n/a", "nan", "null", "none"):
        return None
    if re.fullmatch(
        r"[1-9]\d{0,2}(?:[,.' \xa0\u202f]\d{3})+", text
    ):  # an offset has no decimals, so these group digits
        return int(re.sub(r"\D", "", text))
    with suppress(ValueError):
        if (number := float(text.replace(",", "."))).is_integer():
            return int(number)
    raise InputError(f"the answer's offset {text[:40]!r} is not a whole number")


def detected_spans(context: str, detected: Any, report: Report) -> Iterator[Span]:
    """MRQA's spans. Ends are inclusive, and a span's text may differ from the answer's."""
    if isinstance(detected, Mapping):  # the hub stores lists of columns
        pairs = [zip(s["start"], s["end"], strict=True) for s in detected["char_spans"]]
        detected = [{"text": text, "char_spans": spans} for text, spans in zip(detected["text"], pairs, strict=True)]
    for answer in detected:
        text = as_text(answer.get("text"))
        for start, last in answer["char_spans"]:
            covered = context[start : last + 1]
            if 0 <= start <= last < len(context) and (not text or _letters(covered) == _letters(text)):
                yield _trimmed(context, start, last + 1)
            elif _occurrences(context, text) or not 0 <= start <= last < len(context):
                yield from locate(context, text, start, report)
            else:
                yield _trimmed(context, start, last + 1)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def locate(context: str, text: str, start: int | None, report: Report) -> list[Span]:
    """The stated place if it is right, else the nearest occurrence; every occurrence if no place is stated."""
    if start is not None and start >= 0 and context.startswith(text, start):
        return [_trimmed(context, start, start + len(text))]
    found = _occurrences(context, text, exact_first=start is not None)
    if not found:
        report("noted", f"the answer {text[:60]!r} is not in the passage: kept for scoring, not for learning")
    elif start is not None:
        found = [min(found, key=lambda span: abs(span.start - start))]
        report("repaired", f"the answer {text[:60]!r} moved from offset {start} to {found[0].start}")
    return found


def _occurrences(context: str, text: str, exact_first: bool = False) -> list[Span]:
    if not text.strip():
        return []
    # White space, apostrophes and accents are each written in several ways.
    forms = dict.fromkeys([text, *(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))])
    body = "|".join(re.sub("['’]", "['’]", r"\s+".join(map(re.escape, form.split()))) for form in forms)
    for pattern in (rf"(?<!\w)(?:{body})(?!\w)", body):
        for flags in (0, re.IGNORECASE) if exact_first else (re.IGNORECASE,):
            if found := [Span(m.start(), m.end(), m.group()) for m in re.finditer(pattern, context, flags)]:
                return found
    return []


def _trimmed(context: str, start: int, end: int) -> Span:
    text = context[start:end]
    start += len(text) - len(text.lstrip())
    return Span(start, start + len(text.strip()), text.strip())
