"""The frozen model of a verification, and its blind duels with the source."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from tta_lib.data.example import Example, Span
from tta_lib.disk import replacing
from tta_lib.errors import InputError
from tta_lib.models.reader import Reader
from tta_lib.models.settings import ModelSettings
from tta_lib.names import public_name
from tta_lib.online.state import SessionState
from tta_lib.online.verification import Verification
from tta_lib.revisions import Event
from tta_lib.seeding import digest, rng

FROZEN = "frozen-model"


def served_fingerprint(session: SessionState) -> str:
    reader = session.pool.readers[session.best()]
    with reader.averaged():
        return reader.fingerprint()


def changed_since(session: SessionState, attempt: Verification) -> bool:
    return served_fingerprint(session) != attempt.fingerprint


def freeze(session: SessionState, folder: Path) -> Event:
    """Save the adapted model in the session's folder, and return the event that starts an attempt."""
    if session.method.combine == "votes":
        raise InputError("An ensemble is all of its sources, not one model to verify.")
    arm, fingerprint = session.best(), served_fingerprint(session)
    source = session.pool.described[arm]
    if fingerprint == source["fingerprint"]:
        raise InputError("The model has learned nothing yet, so there is nothing to verify. Give some verdicts first.")
    with replacing(folder, FROZEN) as scratch:
        session.pool[arm].save(scratch)
    frozen = {"source": public_name(source["name"]), "verdicts": len(session.verdicts), "fingerprint": fingerprint}
    return {"event": "verify", "arm": arm, **frozen}


class Duellists:
    def __init__(self, session: SessionState, folder: Path) -> None:
        self.session, self.attempt = session, len(session.verifications)
        lost = f"{folder / FROZEN} no longer holds the model that was frozen. Start a new attempt with again=True."
        if not (folder / FROZEN).is_dir():
            raise InputError(lost)
        self.adapted = Reader.load(folder / FROZEN, **session.settings.part(ModelSettings))
        if self.adapted.fingerprint() != session.verifications[-1].fingerprint:
            raise InputError(lost)
        self.source = session.pool.unadapted(session.ledger.draw.arm)

    def unseen(self, examples: Iterable[Example]) -> Iterator[tuple[str, Example]]:
        """The questions that are left, in a random order that no change to their file disturbs, with their places."""
        ledger, seed = self.session.ledger, self.session.settings.seed
        asked = {(query.example.question, query.example.context) for query in ledger.queries.values()}
        new = (each for each in examples if (each.question, each.context) not in asked)
        places = {digest(seed, self.attempt, each.question, each.context)[:16]: each for each in new}
        return ((place, places[place]) for place in sorted(places) if place not in ledger.draw.same)

    def differing(
        self, unseen: Iterator[tuple[str, Example]], count: int
    ) -> tuple[list[Example], list[list[Span]], Event]:
        """Up to `count` questions that the two answer differently, the answers, and the rest of their event."""
        questions, offers, sides, same = list[Example](), [], [], []
        while len(questions) < count and (drawn := dict(islice(unseen, count - len(questions)))):
            answers = (reader.answer(drawn.values()) for reader in (self.adapted, self.source))
            for (place, example), *pair in zip(drawn.items(), *answers, strict=True):
                if pair[0].text.strip() == pair[1].text.strip():
                    same.append(place)
                    continue
                # Neither the order nor a score may tell an application which answer is whose.
                sides.append(int(rng(0, place, "side").integers(2)))
                offers.append([example.span(span.start, span.end) for span in (pair[::-1] if sides[-1] else pair)])
                questions.append(example)
        return questions, offers, {"event": "duels", "adapted": sides, "same": same}
