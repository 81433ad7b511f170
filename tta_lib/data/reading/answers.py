"""The forms in which files give answers, and where those answers are in the passage."""

import ast
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any

from tta_lib.data.example import Span
from tta_lib.data.reading.tables import as_text
from tta_lib.errors import InputError

Report = Callable[[Any, str], None]
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
# Scripts that put no spaces between words: Thai to Myanmar, Khmer, and Chinese, Japanese and Korean with its particles.
_IN_A_WORD = re.compile("[^\\W\u0e00-\u109f\u1780-\u17ff\u3040-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]")
_OFF_BY = 2  # characters


def as_list(value: Any) -> list[Any]:
    """A cell as a list, also where it is an array or a list written out as text."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str) and re.match(
        r"""\s*(\[\s*(["'{]|np\.)|\[\s*\]\s*$|\{\s*["']|\(["'].*["'],|array\()""", value
    ):
        for parse in (json.loads, _printed):
            with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
                value = parse(value)
                break
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


def _printed(text: str) -> Any:
    """What Python or NumPy printed. NumPy leaves out the commas, and Python would glue the texts together."""

    def mended(match: re.Match[str]) -> str:
        return match["item"] + "," * bool(match["gap"]) if match["item"] else ""

    wrapper = r"""array(?=\()|np\.\w+(?=\()|,\s*dtype=[^)]*"""
    item = rf"(?P<item>{_STRING}|[\d}}])(?P<gap>\s+(?=['\"{{\d-]))?"
    return ast.literal_eval(re.sub(f"{item}|{wrapper}", mended, text.strip()))


def stated_answers(cell: Any, starts: Any = None) -> list[tuple[str, int | None]]:
    """Each answer's text and, where the file gives one, its offset."""
    return [(text, start) for text, start in stated_cells(cell, starts) if text.strip()]


def stated_cells(cell: Any, starts: Any = None) -> list[tuple[str, int | None]]:
    """As `stated_answers`, with the blank ones."""
    answers = as_list(cell)
    if hasattr(starts, "tolist") or isinstance(starts, list | tuple):
        starts = str(as_list(starts))
    if isinstance(starts, str) and re.match(r"\s*(\[|\(|\d+\s*[-–:]\s*\d)", starts):
        starts = [None if each == "None" else each for each in re.findall(r"(?<!\w)(?:-?[\d.]+|None)", starts)]
        starts = starts[::2] if len(starts) == 2 * max(len(answers), 1) else starts  # (start, end) pairs
    found = []
    for answer, start in zip_longest(answers, as_list(starts)):
        if isinstance(answer, Mapping):
            if "text" not in answer:
                raise InputError(f"an answer has the keys {list(answer)} but no 'text'")
            found += stated_cells(answer["text"], answer.get("answer_start", answer.get("start")))
        elif isinstance(answer, list):
            raise InputError("answers must be texts or objects with 'text', not lists of lists")
        else:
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
        places = list(answer["char_spans"])
        for start, last in [places] if places and isinstance(places[0], int) else places:
            covered = context[start : last + 1]
            if 0 <= start <= last < len(context) and (not text or _letters(covered) == _letters(text)):
                yield _trimmed(context, start, last + 1)
            elif _occurrences(context, text) or not 0 <= start <= last < len(context):
                yield from locate(context, text, start, report)
            else:
                yield _trimmed(context, start, last + 1)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def locate(context: str, text: str, start: int | None, report: Report, respace: bool = False) -> list[Span]:
    """The stated place if it is right, else the nearest occurrence; every occurrence if no place is stated.

    With `respace`, an answer that is nowhere as it is written may differ in spaces and hyphens.
    """
    if start is not None and start >= 0 and context.startswith(text, start):
        return [_trimmed(context, start, start + len(text))]
    for unit, place in _in_other_units(context, start) if start and start > 0 else ():
        if context.startswith(text, place):
            report("repaired", f"the offset {start} of the answer {text[:60]!r} counts {unit}")
            return [_trimmed(context, place, place + len(text))]
    found = _occurrences(context, text, exact_first=start is not None) or _respaced(context, text * respace)
    if not found and respace and start is not None and (span := _with_gaps(context, text, start)):
        report("repaired", f"the answer {text[:60]!r} leaves out words that stand at its offset")
        return [span]
    if not found:
        report("noted", f"the answer {text[:60]!r} is not in the passage: kept for scoring, not for learning")
    elif start is not None:
        # Close by, part of a word is likelier meant than a whole word far away.
        close = context.find(text.strip(), max(0, start - _OFF_BY), max(0, start + _OFF_BY + len(text)))
        found += [_trimmed(context, close, close + len(text.strip()))] * (close >= 0)
        found = [min(found, key=lambda span: abs(span.start - start))]
        if found[0].start != start:
            report("repaired", f"the answer {text[:60]!r} moved from offset {start} to {found[0].start}")
        else:
            report("noted", f"the answer {text[:60]!r} differs from the passage in case, spaces or hyphens")
    return found


def _in_other_units(context: str, start: int) -> Iterator[tuple[str, int]]:
    """The character at which an offset points, if it counts something else."""
    for unit, encoding, size in (("UTF-8 bytes", "utf-8", 1), ("UTF-16 units", "utf-16-le", 2)):
        yield unit, len(context.encode(encoding, "replace")[: size * start].decode(encoding, "ignore"))
    yield "two characters for a line end", len(context.replace("\n", "\r\n")[:start].replace("\r\n", "\n"))
    for word in islice(re.finditer(r"\S+", context), start, start + 1):
        yield "words", word.start()


def _occurrences(context: str, text: str, exact_first: bool = False) -> list[Span]:
    if not text.strip():
        return []
    # White space, apostrophes and accents are each written in several ways.
    forms = dict.fromkeys([text, *(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))])
    body = "|".join(re.sub("['’]", "['’]", r"\s+".join(map(re.escape, form.split()))) for form in forms)
    for whole_words in (True, False):
        for flags in (0, re.IGNORECASE) if exact_first else (re.IGNORECASE,):
            if found := _matches(re.compile(body, flags), context, whole_words):
                return found
    return []


def _matches(pattern: re.Pattern[str], context: str, whole_words: bool) -> list[Span]:
    found, at = [], 0
    while match := pattern.search(context, at):
        start, end = match.span()
        inside_a_word = whole_words and _IN_A_WORD.search(context[max(0, start - 1) : start] + context[end : end + 1])
        found += [Span(start, end, match.group())] * (not inside_a_word)
        at = start + 1 if inside_a_word else end
    return found


def _respaced(context: str, text: str) -> list[Span]:
    """Where a tokenised answer stands: it differs from the passage only in spaces and hyphens."""
    kept = re.sub(r"[\s-]", "", text)
    body = r"[\s-]*".join("['’]" if character in "'’" else re.escape(character) for character in kept)
    return _matches(re.compile(body, re.IGNORECASE), context, whole_words=True) if kept else []


def _with_gaps(context: str, text: str, start: int) -> Span | None:
    """The answer's words in their order from `start` on, with at most as much again between them."""
    end = start
    for word in text.split():
        if (end := context.find(word, end, start + 2 * len(text))) < 0:
            return None
        end += len(word)
    return _trimmed(context, start, end) if start >= 0 and context.startswith(text.split()[0], start) else None


def _trimmed(context: str, start: int, end: int) -> Span:
    text = context[start:end]
    start += len(text) - len(text.lstrip())
    return Span(start, start + len(text.strip()), text.strip())
