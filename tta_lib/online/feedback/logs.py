"""Feedback that another system collected, as events of a session."""

import logging
from collections.abc import Mapping
from typing import Any

from tta_lib.data.example import NO_ANSWER, Example, Span
from tta_lib.data.load import open_records
from tta_lib.data.reading.account import Account
from tta_lib.data.reading.answers import locate, stated_cells
from tta_lib.data.reading.columns import QA_NAMES, Columns
from tta_lib.data.reading.shapes import rows_of
from tta_lib.data.reading.tables import as_text
from tta_lib.errors import InputError
from tta_lib.online.feedback.words import NO_ANSWER_TEXT, meanings, plain
from tta_lib.online.queries import NEITHER, SKIP
from tta_lib.online.store.ledger import place_of
from tta_lib.revisions import Event
from tta_lib.seeding import digest

log = logging.getLogger("tta_lib")
_NAMES = {
    **{field: QA_NAMES[field] for field in ("id", "question", "context", "start")},
    "answer": ("answer", "answera", "answer1", "pred", "prediction", "shown", "shownanswer", "response"),
    "second": ("second", "answerb", "answer2", "secondanswer"),
    "verdict": (
        "verdict",
        "feedback",
        "rating",
        "grade",
        "thumb",
        "thumbs",
        "vote",
        "preference",
        *QA_NAMES["accepted"],
    ),
    "correction": ("correction", "correctanswer", "rightanswer"),
    "judge": ("judge", "rater", "annotator", "workerid", "user", "userid"),
}
_PARTLY = ("partly", "partly right", "partly correct", "partially correct", "partial")


class _NotInPassage(Exception):
    pass


def read_log(
    source: Any, columns: Mapping[str, str] | None, words: Mapping[Any, Any] | None, no_answer: str | None,
    encoding: str | None,
) -> list[Event]:  # fmt: skip
    """An event for each row with a verdict, without the sources' rewards."""
    name = str(source) if isinstance(source, str) or hasattr(source, "__fspath__") else "The log"
    names, account = Columns(columns, _NAMES, ("question", "context", "answer", "verdict")), Account(name)
    own_words = {plain(as_text(word)): meaning for word, meaning in (words or {}).items()}
    events, lost, where, seen = list[Event](), [], "", set[str]()
    try:
        for place, record in open_records(source, names, account, encoding):
            for where, row in rows_of(place, record, names, account):
                if not seen:
                    names.require(row)
                cells = {field: as_text(row[column]) for field, column in names.choose(row).items()}
                seen.add(plain(cells.get("verdict", "")))
                try:
                    events += filter(None, [_event(cells, own_words, no_answer)])
                except _NotInPassage:
                    lost.append(where)
            where = ""
    except InputError as error:
        raise InputError(
            f"{name}: {where}{': ' * bool(where)}{str(error).rstrip('.')}. Nothing was imported."
        ) from error
    if lost:
        log.warning(
            "%s: left out %d rows whose answer is not in their passage, the first at %s. If a text stands for "
            '"no answer", name it with no_answer (--no-answer).', name, len(lost), lost[0],
        )  # fmt: skip
    numbers = {word for word in seen if word.lstrip("-").isdigit()}
    if numbers - set(own_words) and numbers - {"1", "0", "-1"}:  # on a scale to 5, a 1 is no thumbs-up
        raise InputError(f"{name}: give {min(numbers - set(own_words))} a meaning too, with words (--word).")
    return events


def _event(cells: Mapping[str, str], words: Mapping[str, Any], no_answer: str | None) -> Event | None:
    written, corrected = plain(cells.get("verdict", "")), cells.get("correction", "").strip()
    example = Example(cells.get("id", ""), cells.get("question", "").strip(), cells.get("context", ""))
    texts = [cells.get("answer", ""), *filter(str.strip, [cells.get("second", "")])]
    outcome = (
        _outcome(written, words, len(texts)) if written else {"choice": NEITHER} if corrected else {"choice": SKIP}
    )
    if outcome["choice"] is SKIP:
        return None
    if not example.question or not example.context.strip():
        raise InputError("the question or the passage is empty")

    def span(text: str, start: str = "") -> Span:
        if text.strip() in ("", no_answer, NO_ANSWER_TEXT):
            return NO_ANSWER
        if not (found := locate(example.context, *stated_cells([text], start)[0], lambda *_: None, respace=True)):
            raise _NotInPassage
        return found[0] if start.strip() else place_of(text, example)

    # A thumb is about the first answer alone.
    shown = [span(texts[0], cells.get("start", "")), *(span(text) for text in texts[1:] if "grade" not in outcome)]
    places = [[each.start, each.end] for each in shown]
    event = {"event": "logged", "query": f"log-{digest(example.question, example.context, places)[:12]}", **outcome}
    event |= {"example": example.id, "question": example.question, "passage": example.context, "candidates": places}
    if corrected:
        event["correction"] = [span(corrected).start, span(corrected).end]
    return event | ({"judge": judge} if (judge := cells.get("judge", "").strip()) else {})


def _outcome(written: str, words: Mapping[str, Any], answers: int) -> Event:
    meaning = plain(words.get(written, written))
    on_one = {word: float(side == 0) for word, side in meanings(1).items() if side is not SKIP} | dict.fromkeys(
        _PARTLY, 0.5
    )
    if meaning == SKIP or (answers == 2 and meaning in meanings(2)):
        return {"choice": meanings(2)[meaning]}
    grade = on_one.get(meaning)
    if grade is None and written in words and meaning.replace(".", "", 1).isdigit() and float(meaning) <= 1:
        grade = float(meaning)
    if grade is None:
        raise InputError(
            f"the verdict {written!r} has no known meaning. Give it one with words={{{written!r}: 'right'}} "
            f"(--word {written}=right): right, partly, wrong, a grade from 0 to 1 or skip; for two answers A, B, "
            "both right, both wrong or tie"
        )
    return {"choice": 0 if grade == 1 else NEITHER, "grade": grade}
