"""Examples from a file, a DataFrame, a `datasets.Dataset` or a hub id."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tta_lib.data.example import Example
from tta_lib.data.reading.account import Account, account_of, log
from tta_lib.data.reading.answers import detected_spans, locate, passage_of, stated_answers
from tta_lib.data.reading.cells import APPROVALS, MISSING, NO, YES, as_list, as_text, leaves, single, word
from tta_lib.data.reading.columns import ROW_FIELDS, Columns, Field, has_text
from tta_lib.data.reading.records import is_local as is_local
from tta_lib.data.reading.rows import Cells, read_rows
from tta_lib.errors import InputError

FIELDS = ROW_FIELDS | {
    "answers": Field(
        "answers answer|(gold|expected|reference)answers?|gold|groundtruths? answers?text antwort humanansspans "
        "annotationsresultvalue",
        many=True,
    ),
    "spare_text": Field("text"),
    "detected": Field("detectedanswers"),
    "article": Field("title article"),
    "unanswerable": Field("isimpossible unanswerable"),
    "accepted": Field(
        "iscorrectanswer iscorrect|correct|accepted|approved|feedback|verdict|thumbs?|vote", has_text, many=True
    ),
}
_IMPLIED: Any = object()  # unanswerable by an empty answer list, not by a flag
_COMMON_SHARE, _COMMON_COUNT = 0.2, 10


def load_examples(
    source: Any, *, columns: Mapping[str, str] | None = None, encoding: str | None = None, no_answer: str | None = None
) -> list[Example]:
    """Read questions, and warn once if anything was repaired or skipped.

    Args:
        source: A path, a DataFrame, a `datasets.Dataset`, a list of dicts, or a hub id such as
            `rajpurkar/squad:validation`.
        columns: Maps fields to unusual column names: `{"context": "Ticket body"}`. A dotted path reaches into
            nested JSON, and `""` says that no column holds the field.
        encoding: The file's encoding, if it is guessed wrongly.
        no_answer: The answer text that stands for "no answer". It is also taken off the end of passages.

    Returns:
        An `Example` for each question, in the file's order.

    Raises:
        TTAError: The source cannot be read. The message names the row or line.
    """
    examples, account = check_examples(source, columns=columns, encoding=encoding, no_answer=no_answer)
    if account.notes:
        log.warning("%s. `tta check` lists them.", account.headline())
    for warning in account.warnings:
        log.warning("%s: %s", account.source, warning)
    return examples


def check_examples(
    source: Any, *, columns: Mapping[str, str] | None = None, encoding: str | None = None, no_answer: str | None = None
) -> tuple[list[Example], Account]:
    """As `load_examples`, with the account of every repair."""
    found: dict[Any, tuple[str, int, Example]] = {}
    passages: dict[str, str] = {}  # one copy, however many rows repeat it
    marker, number = (no_answer or "").strip(), 0
    with account_of(source) as account:
        for cells in read_rows(source, Columns(FIELDS, columns), account, encoding):
            if asked := question_in(cells, marker, account):
                number += 1
                asked = replace(asked, context=passages.setdefault(asked.context, asked.context))
                _join(found, number, _with_gold(asked, cells, marker, account), account)
        if not found:
            raise account.nothing_usable("question")
        examples = _with_unique_ids(list(found.values()), account)
    # Empty answer lists throughout mark an unlabelled file, not unanswerable questions.
    has_answers = any(example.answers for example in examples)
    examples = [replace(e, unanswerable=has_answers) if e.unanswerable is _IMPLIED else e for e in examples]
    account.result = f"{len(examples)} questions read, {sum(e.labelled for e in examples)} with answers"
    account.warnings = _likely_markers(examples)
    return examples, account


def question_in(cells: Cells, no_answer: str, account: Account) -> Example | None:
    question = single(cells.get("question")).strip()
    context, title = passage_of(cells.get("context"), cells.get("answers"), account.add)
    context = _without_marker(context, no_answer)
    if not question or not context.strip():
        account.add("skipped", f"the {'passage' if question else 'question'} is empty")
        return None
    return Example(single(cells.get("id")).strip(), question, context, article=title or single(cells.get("article")))


def _with_gold(example: Example, cells: Cells, no_answer: str, account: Account) -> Example:
    verdicts = [verdict for verdict in map(word, leaves(cells.get("accepted"))) if verdict not in MISSING]
    if verdicts and 2 * sum(verdict in APPROVALS for verdict in verdicts) <= len(verdicts):
        judged = ", ".join(map(as_text, leaves(cells["accepted"])))
        account.add("noted", f"the answer was judged {judged[:60]!r}, which is no approval: left unlabelled")
        return example
    try:
        return _labelled(example, cells, no_answer, account)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the answers are not in a known form ({error!r})") from error


def _without_marker(text: str, marker: str) -> str:
    """Only one in capitals is taken off: "none" may be a passage's own last word."""
    if not marker.isupper() or not text.rstrip().endswith(marker):
        return text
    kept = text.rstrip().removesuffix(marker)
    return text if kept[-1:].isalnum() else kept.rstrip()


def _labelled(example: Example, cells: Cells, no_answer: str, account: Account) -> Example:
    flag, given = word(single(cells.get("unanswerable"))), cells.get("answers")
    if given is None and "start" in cells:  # beside an offset, it is the answer
        given = cells.get("spare_text")
    listed = stated_answers(given, cells.get("start"), example.context)
    stated = [
        (_without_marker(text, no_answer), start) for text, start in listed if text.strip() not in ("", no_answer)
    ]
    if flag in YES or (not stated and any(text.strip() for text, _ in listed)):
        return replace(example, unanswerable=True)
    answers = [text.strip() for text, _ in stated]
    if cells.get("detected") is not None:
        spans = list(detected_spans(example.context, cells["detected"], account.add))
    else:
        respace = not any(text.casefold() in example.context.casefold() for text in answers)
        spans = [s for each in dict.fromkeys(stated) for s in locate(example.context, *each, account.add, respace)]
        answers += [span.text for span in spans if respace]  # or the right span would score low
    if answers := answers or [span.text for span in spans]:
        return replace(example, answers=tuple(dict.fromkeys(answers)), spans=tuple(dict.fromkeys(spans)))
    offsets = [start for _, start in listed if start is not None]
    if any(start >= 0 for start in offsets) or (flag in NO and given is not None):
        account.add("noted", "the answer is blank, though it has an offset or is marked answerable: left unlabelled")
        return example
    empty_list = given is not None and all(isinstance(item, Mapping) for item in as_list(given))
    return replace(example, unanswerable=_IMPLIED if offsets or empty_list else False)


def _join(found: dict[Any, tuple[str, int, Example]], number: int, example: Example, account: Account) -> None:
    """Labelled rows with one id, question and passage are one question."""
    key = (example.id, example.question, example.context) if example.answers or example.unanswerable is True else number
    where, number, earlier = found.setdefault(key, (account.place, number, example))
    if earlier is not example:
        account.add("noted", "another answer to an earlier row's question, and joined with it")
        answers = tuple(dict.fromkeys(earlier.answers + example.answers))
        spans = tuple(dict.fromkeys(earlier.spans + example.spans))
        found[key] = where, number, replace(earlier, answers=answers, spans=spans, unanswerable=not answers)


def _with_unique_ids(found: list[tuple[str, int, Example]], account: Account) -> list[Example]:
    stated, used, examples = {example.id for _, _, example in found}, set[str](), []
    for where, number, example in found:
        name = example.id
        if not name or name in used:
            name = f"{example.id}#{number}" if example.id else str(number)
            while name in stated or name in used:
                name += "+"
            if stated != {""}:
                problem = f"the id {example.id!r} is taken" if example.id else "the id is empty"
                account.add("repaired", f"{problem}; this question is now {name!r}", where)
        used.add(name)
        examples.append(example if name == example.id else replace(example, id=name))
    return examples


def _likely_markers(examples: list[Example]) -> list[str]:
    """Warnings of answers that are very common, or that end every passage in capitals."""
    labelled, warnings = sum(example.labelled for example in examples), []
    for text, count in Counter(text for example in examples for text in example.answers).most_common():
        appended = text.isupper() and len(examples) > 1 and all(e.context.rstrip().endswith(text) for e in examples)
        if appended or count >= max(_COMMON_COUNT, _COMMON_SHARE * labelled):
            warnings.append(
                f"{text[:60]!r} is the answer to {count:,} of {labelled:,} questions. If it stands for "
                f'"no answer", say so with no_answer={text[:60]!r} (--no-answer).'
            )
    return warnings
