"""From flat rows to examples."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from tta_lib.data.example import Example
from tta_lib.data.reading.account import Account
from tta_lib.data.reading.answers import as_list, detected_spans, locate, stated_cells
from tta_lib.data.reading.columns import Columns, is_number
from tta_lib.data.reading.tables import as_text
from tta_lib.errors import InputError

_IMPLIED: Any = object()  # unanswerable by an empty answer list, not by a flag
_YES = ("true", "1", "yes")
_NO = ("false", "0", "no")
_REJECTED = (
    *_NO,
    "-1",
    "wrong",
    "incorrect",
    "rejected",
    "negative",
    "bad",
    "down",
    "👎",
    "partially correct",
    "partial",
)
_COMMON_SHARE, _COMMON_COUNT = 0.2, 10


class QuestionReader:
    """Takes a file's rows one by one. Labelled rows with one id, question and passage are one question."""

    def __init__(self, names: Columns, account: Account, no_answer: str) -> None:
        self._names, self._account, self._no_answer = names, account, no_answer.strip()
        self._found: list[tuple[str, int, Example]] = []
        self._rows = 0
        self._places: dict[tuple[str, str, str], int] = {}
        self._passages: dict[str, str] = {}
        self._chosen: dict[tuple[str, ...], dict[str, str]] = {}

    def add(self, where: str, row: Mapping[str, Any]) -> None:
        try:
            example = self._example(where, row)
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise InputError(f"{where}: the answers are not in a known form ({error!r})") from error
        if not example:
            return
        self._rows += 1
        key, new = (example.id, example.question, example.context), len(self._found)
        if not (example.answers or example.unanswerable is True) or (at := self._places.setdefault(key, new)) == new:
            self._found.append((where, self._rows, example))
            return
        first, number, earlier = self._found[at]
        answers, spans = (tuple(dict.fromkeys(getattr(earlier, n) + getattr(example, n))) for n in ("answers", "spans"))
        self._found[at] = first, number, replace(earlier, answers=answers, spans=spans, unanswerable=not answers)
        self._report(where, "noted", "another answer to an earlier row's question, and joined with it")

    def finished(self) -> list[Example]:
        account = self._account
        if not self._found:
            reason = f" ({account.notes[-1].where}: {account.notes[-1].detail})" if account.notes else ""
            raise InputError(f"it holds no usable question{reason}")
        if all(map(is_number, self._passages)):
            raise InputError("the passages are all numbers. Name their column with --column context=NAME")
        self._places.clear()
        examples = _with_unique_ids(self._found, account)
        # Empty answer lists throughout mark an unlabelled file, not unanswerable questions.
        has_answers = any(example.answers for example in examples)
        examples = [replace(e, unanswerable=has_answers) if e.unanswerable is _IMPLIED else e for e in examples]
        account.read, account.labelled = len(examples), sum(example.labelled for example in examples)
        for text, count in Counter(text for example in examples for text in example.answers).most_common():
            common = count >= max(_COMMON_COUNT, _COMMON_SHARE * account.labelled)
            if common or (
                text.isupper() and len(examples) > 1 and all(p.rstrip().endswith(text) for p in self._passages)
            ):
                account.warnings.append(
                    f"{text[:60]!r} is the answer to {count:,} of {account.labelled:,} questions. If it stands for "
                    f'"no answer", say so with no_answer={text[:60]!r} (--no-answer).'
                )
        return examples

    def _report(self, where: str, action: Any, detail: str) -> None:
        if (where, action, detail) not in self._account.notes[-8:]:  # several people often gave one answer
            self._account.add(where, action, detail)

    def _without_marker(self, text: str) -> str:
        ends = self._no_answer and text.rstrip().endswith(self._no_answer)
        kept = text.rstrip().removesuffix(self._no_answer)
        return kept.rstrip() if ends and not kept[-1:].isalnum() else text

    def _example(self, where: str, row: Mapping[str, Any]) -> Example | None:
        if (header := tuple(row)) not in self._chosen:
            if not self._chosen:
                self._names.require(row)
            self._chosen[header] = self._names.choose(row)
        cells = {field: row[column] for field, column in self._chosen[header].items()}
        for field in ("question", "context", "id"):
            if isinstance(cells.get(field), list | dict) or getattr(cells.get(field), "shape", None):
                raise InputError(f"the {field} is a {type(cells[field]).__name__}, not text")
        question, context = as_text(cells.get("question")).strip(), as_text(cells.get("context"))
        # A marker such as "none" may also be a passage's own last word.
        context = self._without_marker(context) if self._no_answer.isupper() else context
        if not question or not context.strip():
            self._report(where, "skipped", f"the {'passage' if question else 'question'} is empty")
            return None
        context = self._passages.setdefault(context, context)  # one copy, however many questions it has
        example = Example(as_text(cells.get("id")).strip(), question, context, article=as_text(cells.get("article")))
        if (verdict := as_text(cells.get("accepted")).strip().lower()) in _REJECTED:
            self._report(where, "noted", f"the answer was judged {verdict!r}, so the question is left unlabelled")
            return example
        return self._labelled(example, cells, row.get("detected_answers"), partial(self._report, where))

    def _labelled(self, example: Example, cells: Mapping[str, Any], detected: Any, report: Any) -> Example:
        flag, given = as_text(cells.get("unanswerable")).strip().lower(), cells.get("answers")
        listed = stated_cells(given, cells.get("start"))
        marked = [bool(self._no_answer) and text.strip() == self._no_answer for text, _ in listed]
        stated = [
            (text, start) for (text, start), mark in zip(listed, marked, strict=True) if text.strip() and not mark
        ]
        if flag in _YES or (any(marked) and not stated):
            return replace(example, unanswerable=True)
        if self._no_answer.isupper():
            stated = [(self._without_marker(text), start) for text, start in stated]
        answers = [text.strip() for text, _ in stated]
        if detected is not None:
            spans = list(detected_spans(example.context, detected, report))
        else:
            respace = not any(text.casefold() in example.context.casefold() for text in answers)
            spans = [s for each in dict.fromkeys(stated) for s in locate(example.context, *each, report, respace)]
            answers += [span.text for span in spans if respace]  # or the right span would score low
        if answers := answers or [span.text for span in spans]:
            return replace(example, answers=tuple(dict.fromkeys(answers)), spans=tuple(dict.fromkeys(spans)))
        offsets = [start for _, start in listed if start is not None]
        empty_list = given is not None and all(isinstance(item, Mapping) for item in as_list(given))
        if any(start >= 0 for start in offsets) or (flag in _NO and given is not None):
            report("noted", "the answer is blank, though it has an offset or is marked answerable: left unlabelled")
            return example
        return replace(example, unanswerable=_IMPLIED if offsets or empty_list else False)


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
                account.add(where, "repaired", f"{problem}; this question is now {name!r}")
        used.add(name)
        examples.append(example if name == example.id else replace(example, id=name))
    return examples
