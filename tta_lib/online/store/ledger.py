"""The queries and verdicts of a session, and their form in the journal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from tta_lib.data.example import NO_ANSWER, Example, Span
from tta_lib.data.reading.answers import locate
from tta_lib.errors import InputError
from tta_lib.online.queries import BOTH_RIGHT, BOTH_WRONG, SKIP, Choice, Query, Verdict
from tta_lib.revisions import DUEL, Event, counted, first_verdicts
from tta_lib.seeding import digest


@dataclass
class Draw:
    """The questions of the latest verification."""

    arm: int = 0
    same: set[str] = field(default_factory=set)
    """The places of those that were drawn and not shown, as both gave one answer."""
    adapted: dict[str, int] = field(default_factory=dict)
    """For each query, which candidate is the adapted model's."""


class Ledger:
    """State changes only through events, so a live session and a resumed one hold the same."""

    def __init__(self) -> None:
        self.queries: dict[str, Query] = {}
        self.pending: dict[str, Query] = {}
        self.choices: dict[str, int | Choice] = {}
        self.verdicts: list[Verdict] = []
        """In the order in which they came, without skips."""
        self.said: dict[str, list[Event]] = {}
        """Every judge's verdicts and skips, for each query that has any."""
        self.by_people: list[Event] = []
        """Those that can be undone, oldest first."""
        self.draw = Draw()
        self._passages: list[str] = []
        self._passage_numbers: dict[str, int] = {}

    def ask_event(
        self, arms: Sequence[int], examples: Sequence[Example], offers: Sequence[Sequence[Span]], prefix: str = "q"
    ) -> Event:
        new: dict[str, int] = {}  # a passage is written once, however many questions it has
        queries = []
        for number, (example, spans) in enumerate(zip(examples, offers, strict=True), len(self.queries)):
            passage = self._passage_numbers.get(example.context)
            if passage is None:
                passage = new.setdefault(example.context, len(self._passages) + len(new))
            candidates, reserve = spans[:2], spans[2:]
            # The suffix keeps a verdict meant for another session from binding here.
            suffix = digest(example.question, example.context, [(span.start, span.end) for span in candidates])[:6]
            queries.append(
                {
                    "id": f"{prefix}{number}-{suffix}",
                    "example": example.id,
                    "question": example.question,
                    "passage": passage,
                    "window": example.window,
                    "candidates": list(map(_stored, candidates)),
                    "reserve": list(map(_stored, reserve)),
                }
            )
        return {"event": "ask", "arms": list(arms), "passages": list(new), "queries": queries}

    def add_ask(self, event: Event) -> list[Query]:
        for passage in event["passages"]:
            self._passage_numbers[passage] = len(self._passages)
            self._passages.append(passage)
        added, arms = [], tuple(event["arms"])
        for item in event["queries"]:
            example = Example(item["example"], item["question"], self._passages[item["passage"]], window=item["window"])
            candidates, reserve = (tuple(_span(example, *s) for s in item[key]) for key in ("candidates", "reserve"))
            query = Query(item["id"], len(self.queries), example, arms, candidates, reserve)
            self.queries[query.id] = self.pending[query.id] = query
            added.append(query)
        return added

    def withdraw_duels(self) -> None:
        for query in self.draw.adapted:
            self.pending.pop(query, None)

    def find(self, query_id: str) -> Query:
        if not isinstance(query_id, str) or query_id not in self.queries:
            raise InputError(f"Unknown query id {query_id!r}: this session never asked it.")
        return self.queries[query_id]

    def verdict_event(self, query_id: str, choice: Any, judge: str = "") -> Event | None:
        """The event for a new verdict, `None` for a repeat, and an error for anything else."""
        query = self.find(query_id)
        ties = [each for each in Choice if len(query.candidates) == 2 or each not in (BOTH_RIGHT, BOTH_WRONG)]
        if isinstance(choice, str) and choice in ties:
            choice = Choice(choice)
        elif isinstance(choice, Integral) and not isinstance(choice, bool) and 0 <= int(choice) < len(query.candidates):
            choice = int(choice)
        else:
            valid = ", ".join([*map(str, range(len(query.candidates))), *(each.name for each in ties)])
            raise InputError(f"The verdict {choice!r} is out of range for {query_id}: give one of {valid}.")
        earlier = self.own_choice(query_id, judge)
        if earlier not in (None, SKIP, choice):
            raise InputError(
                f"The verdict {choice} contradicts the earlier verdict {earlier} on {query_id}. Undo that one, or name "
                "another judge."
            )
        event = {"event": "verdict", "query": query_id, "choice": choice} | ({"judge": judge} if judge else {})
        return None if earlier == choice else event

    def own_choice(self, query_id: str, judge: str) -> int | Choice | None:
        """What this judge last said on the query."""
        if not isinstance(judge, str):
            raise InputError(f"A judge is a name, not {judge!r}.")
        own = [event["choice"] for event in self.said.get(query_id, ()) if event.get("judge", "") == judge]
        return _choice(own[-1]) if own else None

    def correction_event(self, query_id: str, answer: str | Span, judge: str = "") -> Event | None:
        """It is also a verdict, unless the judge gave one: a shown answer wins if it is the right one."""
        query, earlier = self.find(query_id), self.own_choice(query_id, judge)
        span = place_of(answer, query.example, near=query.candidates)
        right = [at for at, shown in enumerate(query.candidates) if shown.text.strip() == span.text]
        tie = (BOTH_RIGHT if right else BOTH_WRONG) if len(query.candidates) == 2 else Choice.NEITHER
        choice = earlier if earlier not in (None, SKIP) else right[0] if len(right) == 1 else tie
        event = {"event": "verdict", "query": query_id, "choice": choice, "correction": [span.start, span.end]}
        event |= {"judge": judge} if judge else {}
        return None if any(event.items() <= said.items() for said in self.said.get(query_id, ())) else event

    def add_logged(self, event: Event) -> None:
        """The query of a row from another system's log."""
        if event["query"] not in self.queries:
            example = Example(event["example"], event["question"], event["passage"])
            shown = tuple(example.span(*place) for place in event["candidates"])
            self.queries[event["query"]] = Query(event["query"], len(self.queries), example, (), shown)

    def verdict_of(self, event: Event) -> Verdict:
        query, its = self.queries[event["query"]], event.get("counted", event)
        correction = query.example.span(*its["correction"]) if "correction" in its else None
        return Verdict(query, _choice(its["choice"]), correction, event.get("judge", ""), its.get("grade"))

    def add_verdict(self, event: Event) -> Verdict:
        """Only a query's first verdict joins `verdicts`."""
        verdict, query = self.verdict_of(event), self.queries[event["query"]]
        self.pending.pop(query.id, None)
        self.said.setdefault(query.id, []).append(event)
        self.by_people += [event] * (event["event"] == "verdict" and not event.get("automatic"))
        if self.choices.get(query.id, SKIP) is SKIP:
            self.choices[query.id] = verdict.choice
            self.verdicts += [verdict] * (verdict.choice is not SKIP and not query.id.startswith(DUEL))
        return verdict

    def revised_by(self, event: Event) -> int | None:
        """The number of the earliest event whose effect this new one changes."""
        if event["event"] == "undo":
            query = next(each["query"] for each in self.by_people if each["n"] == event["of"])
            before, after = self.said[query], [each for each in self.said[query] if each["n"] != event["of"]]
        else:
            before = self.said.get(event.get("query", ""), [])
            after = [*before, event]
        first = next((each["n"] for each in before if each["choice"] != SKIP), None)
        if first is not None and (first == event.get("of") or counted(before) != counted(after)):
            return first
        return event["n"] if event["event"] == "undo" else None

    def judged_by_others(self, judge: str) -> list[Query]:
        """The queries that people judged, but not this one."""
        judged = dict.fromkeys(event["query"] for event in self.by_people if event["choice"] != SKIP)
        return [self.queries[query] for query in judged if self.own_choice(query, judge) is None]

    def unasked(self, examples: Iterable[Example]) -> Iterator[Example]:
        """By question and passage, not by id: row numbers shift when a file gains rows."""
        asked = Counter((query.example.question, query.example.context) for query in self.queries.values())
        for example in examples:
            asked[key := (example.question, example.context)] -= 1
            if asked[key] < 0:
                yield example


def place_of(answer: str | Span, example: Example, near: Sequence[Span] = ()) -> Span:
    """Where an answer stands in the passage. Of several places, the nearest to one of `near`, or else the first."""
    if isinstance(answer, Span):
        if not 0 <= answer.start <= answer.end <= len(example.context):
            raise InputError(f"{answer!r} is not inside the passage.")
        if not (text := example.context[answer.start : answer.end]).strip():
            return NO_ANSWER
        if answer.text not in ("", text):
            raise InputError(f"The passage has {text[:60]!r} at {answer.start}, not {answer.text[:60]!r}.")
        return locate(example.context, text, answer.start, lambda *_: None)[0]
    if not isinstance(answer, str) or not (
        found := locate(example.context, answer, None, lambda *_: None, respace=True)
    ):
        raise InputError(
            f"The answer {answer!r:.70} is not in the passage. Copy it from there, or say that there is none."
        )
    exact = [span for span in found if span.text == answer.strip()] or found
    return min(exact, key=lambda span: min((abs(span.start - other.start) for other in near), default=0))


def _choice(stored: Any) -> int | Choice:
    return Choice(stored) if isinstance(stored, str) else stored


def _stored(span: Span) -> list[float]:
    return [span.start, span.end, round(span.score, 6), *(span.tokens or ())]


def _span(example: Example, start: int, end: int, score: float, *tokens: int) -> Span:
    return Span(start, end, example.context[start:end], score, (tokens[0], tokens[1]) if tokens else None)


def until_verdict(events: list[Event], count: int | None) -> list[Event]:
    """The events up to and with the `count`th verdict. Skips and second opinions do not count."""
    if count is None:
        return events
    ends = [0] + [event["n"] + 1 for event in first_verdicts(events)]
    if not isinstance(count, Integral) or not 0 <= count < len(ends):
        raise InputError(f"There is no state after {count!r} verdicts: the journal holds {len(ends) - 1}.")
    return events[: ends[count]]
