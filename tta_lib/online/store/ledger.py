"""The queries and verdicts of a session, and their form in the journal."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from tta_lib.data.example import Example, Span
from tta_lib.errors import InputError
from tta_lib.online.queries import SKIP, Choice, Query, Verdict
from tta_lib.online.store.journal import Event
from tta_lib.seeding import digest


class Ledger:
    """State changes only through events, so a live session and a resumed one hold the same."""

    def __init__(self) -> None:
        self.queries: dict[str, Query] = {}
        self.pending: dict[str, Query] = {}
        self.choices: dict[str, int | Choice] = {}
        self.verdicts: list[Verdict] = []
        """In the order in which they came, without skips."""
        self._passages: list[str] = []
        self._passage_numbers: dict[str, int] = {}

    def ask_event(self, arms: Sequence[int], examples: Sequence[Example], offers: Sequence[Sequence[Span]]) -> Event:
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
                    "id": f"q{number}-{suffix}",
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

    def find(self, query_id: str) -> Query:
        if not isinstance(query_id, str) or query_id not in self.queries:
            raise InputError(f"Unknown query id {query_id!r}: this session never asked it.")
        return self.queries[query_id]

    def verdict_event(self, query_id: str, choice: Any) -> Event | None:
        """The event for a new verdict, `None` for a repeat, and an error for anything else."""
        count = len(self.find(query_id).candidates)
        if isinstance(choice, str) and choice in tuple(Choice):
            choice = Choice(choice)
        elif isinstance(choice, Integral) and not isinstance(choice, bool) and 0 <= int(choice) < count:
            choice = int(choice)
        else:
            valid = ", ".join(map(str, range(count)))
            raise InputError(f"The verdict {choice!r} is out of range for {query_id}: give {valid}, NEITHER or SKIP.")
        if query_id not in self.choices:
            return {"event": "verdict", "query": query_id, "choice": choice}
        if self.choices[query_id] != choice:
            raise InputError(
                f"The verdict {choice} contradicts the earlier verdict {self.choices[query_id]} on {query_id}."
            )
        return None

    def add_verdict(self, event: Event) -> Verdict:
        choice = Choice(event["choice"]) if isinstance(event["choice"], str) else event["choice"]
        verdict = Verdict(self.pending.pop(event["query"]), choice)
        self.choices[event["query"]] = choice
        if choice is not SKIP:
            self.verdicts.append(verdict)
        return verdict


def _stored(span: Span) -> list[float]:
    return [span.start, span.end, round(span.score, 6), *(span.tokens or ())]


def _span(example: Example, start: int, end: int, score: float, *tokens: int) -> Span:
    return Span(start, end, example.context[start:end], score, (tokens[0], tokens[1]) if tokens else None)


def until_verdict(events: list[Event], count: int | None) -> list[Event]:
    """The events up to and with the `count`th verdict. Skips do not count."""
    if count is None:
        return events
    ends = [0] + [e["n"] + 1 for e in events if e["event"] == "verdict" and e["choice"] != SKIP]
    if not isinstance(count, Integral) or not 0 <= count < len(ends):
        raise InputError(f"There is no state after {count!r} verdicts: the journal holds {len(ends) - 1}.")
    return events[: ends[count]]
