"""A journal only grows, yet later events can revise a verdict: an undo, a correction, or a majority of judges.

Sessions and reports both read a journal through `revised`.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

Event = dict[str, Any]
VERDICT_EVENTS = ("verdict", "logged")
DUEL = "verify"
"""Begins the id of a verification's query. Nothing is learned from its verdict, and no count of verdicts has it."""
_COUNTED = ("choice", "grade", "tried", "rewards", "correction")


def votes(said: Sequence[Event]) -> list[Event]:
    """Each judge's first verdict on one query. Every unnamed row of a log is a judge of its own."""
    firsts: dict[Any, Event] = {}
    for event in said:
        if event["choice"] != "skip" and not event.get("automatic"):
            firsts.setdefault(event.get("judge") or (event["event"] == "logged" and event["n"]), event)
    return list(firsts.values())


def opinion(event: Mapping[str, Any]) -> Any:
    return event["choice"] if event.get("grade") in (None, 0, 1) else event["grade"]


def counted(said: Sequence[Event]) -> Event:
    """What is learned from one query: the majority's verdict or else the first, with the latest correction."""
    decided = [event for event in said if event["choice"] != "skip"]
    chosen, cast = decided[0], votes(decided)
    for common, count in Counter(map(opinion, cast)).most_common(1):
        if 2 * count > len(cast) and common != opinion(chosen):
            chosen = next(event for event in cast if opinion(event) == common)
    corrections = [{"correction": event["correction"]} for event in decided if "correction" in event]
    return _own(chosen) | (corrections[-1] if corrections else {})


def _own(event: Event) -> Event:
    return {key: event[key] for key in _COUNTED if key in event}


def revised(events: Sequence[Event]) -> tuple[list[Event], dict[int, Any]]:
    """The events without what was undone, and each change by its event's number.

    A query's first verdict gets the key `counted` where another is learned in its place.
    """
    changes: dict[int, Any] = {event["of"]: None for event in events if event["event"] == "undo"}
    kept = [event for event in events if event["n"] not in changes and event["event"] != "undo"]
    said = defaultdict(list)
    for event in kept:
        if event["event"] in VERDICT_EVENTS and event["choice"] != "skip":
            said[event["query"]].append(event)
    changes |= {own[0]["n"]: counted(own) for own in said.values() if len(own) > 1 and counted(own) != _own(own[0])}
    return [event | {"counted": changes[event["n"]]} if event["n"] in changes else event for event in kept], changes


def first_verdicts(events: Sequence[Event]) -> list[Event]:
    """For each judged query, in the order of their first verdicts, the event as it counts."""
    firsts: dict[str, Event] = {}
    for event in revised(events)[0]:
        if event["event"] in VERDICT_EVENTS and event["choice"] != "skip" and not event["query"].startswith(DUEL):
            firsts.setdefault(event["query"], event | event.get("counted", {}))
    return list(firsts.values())
