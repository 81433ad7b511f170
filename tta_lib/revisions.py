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


def _voter(event: Event) -> Any:
    """Every unnamed row of a log is a judge of its own."""
    return event.get("judge") or (event["n"] if event["event"] == "logged" else "")


def _by_current_rules(event: Event) -> bool:
    """From format 3, a query's later verdicts say so. Older journals replay by the rules that they were made with."""
    return "format" in event and event["format"] >= 3


def standing(said: Sequence[Event]) -> list[Event]:
    """One query's verdicts without skips, and with a judge's later row of a log in the place of their earlier one."""
    kept: dict[Any, Event] = {}
    for event in said:
        replaceable = event["event"] == "logged" and ((_voter(event),) not in kept or _by_current_rules(event))
        if event["choice"] != "skip":
            kept[(_voter(event),) if replaceable else event["n"]] = event
    return list(kept.values())


def votes(said: Sequence[Event]) -> list[Event]:
    """Each judge's verdict on one query."""
    firsts: dict[Any, Event] = {}
    for event in standing(said):
        if not event.get("automatic"):
            firsts.setdefault(_voter(event), event)
    return list(firsts.values())


def opinion(event: Mapping[str, Any]) -> Any:
    return event["choice"] if event.get("grade") in (None, 0, 1) else event["grade"]


def _counted(said: Sequence[Event]) -> Event:
    """What is learned from one query: the majority's verdict or else the first, and a correction."""
    chosen, cast = standing(said)[0], votes(said)
    for common, count in Counter(map(opinion, cast)).most_common(1):
        if 2 * count > len(cast) and common != opinion(chosen):
            chosen = next(event for event in cast if opinion(event) == common)
    learned = {key: value for key, value in _own(chosen).items() if key != "correction"}
    correction = _correction(said)
    return learned | {"correction": correction} if correction else learned


def _correction(said: Sequence[Event]) -> list[int] | None:
    """The one that most judges give, the latest of equals, unless more judges agree on a shown answer instead."""
    given = [event for event in standing(said) if "correction" in event]
    if not given or not _by_current_rules(said[-1]):
        return given[-1]["correction"] if given else None
    latest = {_voter(event): event for event in given}
    backers = Counter(tuple(event["correction"]) for event in latest.values())
    best = max(latest.values(), key=lambda event: (backers[tuple(event["correction"])], event["n"]))
    choices = [event["choice"] for event in votes(said) if _voter(event) not in latest]
    opposed = Counter(choice for choice in choices if isinstance(choice, int) and choice != best["choice"])
    return best["correction"] if backers[tuple(best["correction"])] >= max(opposed.values(), default=0) else None


def revision(said: Sequence[Event]) -> dict[int, Event]:
    """By the number of a query's first verdict, what is learned in its place, if that is something else."""
    decided = [event for event in said if event["choice"] != "skip"]
    if len(decided) < 2 or _counted(decided) == _own(decided[0]):
        return {}
    return {decided[0]["n"]: _counted(decided)}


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
        if event["event"] in VERDICT_EVENTS:
            said[event["query"]].append(event)
    for own in said.values():
        changes |= revision(own)
    return [event | {"counted": changes[event["n"]]} if event["n"] in changes else event for event in kept], changes


def first_verdicts(events: Sequence[Event]) -> list[Event]:
    """For each judged query, in the order of their first verdicts, the event as it counts."""
    firsts: dict[str, Event] = {}
    for event in revised(events)[0]:
        if event["event"] in VERDICT_EVENTS and event["choice"] != "skip" and not event["query"].startswith(DUEL):
            firsts.setdefault(event["query"], event | event.get("counted", {}))
    return list(firsts.values())
