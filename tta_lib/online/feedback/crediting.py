"""What the verdicts of a log say about each source."""

import logging

from tta_lib.data.example import Example
from tta_lib.online.queries import BOTH_RIGHT
from tta_lib.online.state import SessionState
from tta_lib.revisions import Event

log = logging.getLogger("tta_lib")
_SAME = ("choice", "grade", "correction", "judge")


def new_events(rows: list[Event], session: SessionState) -> list[Event]:
    """Those that the session lacks, each with the sources that it says something about, and their rewards."""

    def key(event: Event) -> str:
        return str([event["query"], *(str(event.get(part)) for part in _SAME)])

    known = {key(event) for said in session.ledger.said.values() for event in said}
    events = list({key(event): event for event in rows if key(event) not in known}.values())
    if not session.settings.abstain and any([0, 0] in event["candidates"] for event in events):
        log.warning('The log has verdicts on "no answer", which this session never gives. Open it with abstain=True.')
    examples = [Example(event["example"], event["question"], event["passage"]) for event in events]
    arms = range(len(session.pool)) if len(session.pool) > 1 else ()  # a lone source needs no ranking
    answers = [session.pool[arm].answer(examples) for arm in arms]
    for at, event in enumerate(events):
        rewards = {arm: _reward(event, answers[arm][at].text) for arm in arms}
        event["tried"] = [arm for arm, reward in rewards.items() if reward is not None]
        event["rewards"] = [rewards[arm] for arm in event["tried"]]
    return events


def _reward(event: Event, own: str) -> float | None:
    """A source earns what its own answer earned. If another answer was found right, it earns nothing in a trial."""
    places, choice = event["candidates"], event["choice"]
    if "correction" in event:
        places, grades = [event["correction"]], [1.0]
    elif "grade" in event:
        grades = [event["grade"]]
    else:
        grades = [float(choice in (side, BOTH_RIGHT)) for side in range(len(places))]
    earned = {event["passage"][start:end].strip(): grade for (start, end), grade in zip(places, grades, strict=True)}
    settled = 1 in grades and (len(places) == 1 or choice == BOTH_RIGHT)
    return earned.get(own.strip(), 0.0 if settled else None)
