"""The frozen model of a verification, and its blind duels with the model to beat."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from tta_lib.data.example import Example
from tta_lib.disk import replacing, require_own
from tta_lib.errors import InputError
from tta_lib.models.reader import Reader
from tta_lib.names import public_name
from tta_lib.online.pool import Described, Pool, Source, place
from tta_lib.online.state import State
from tta_lib.online.store.ledger import Ledger
from tta_lib.online.verification import FROZEN, PASSED, Attempt
from tta_lib.revisions import DUEL, Event
from tta_lib.seeding import digest, rng


def served_fingerprint(reader: Reader) -> str:
    with reader.averaged():
        return reader.fingerprint()


class Duels:
    def __init__(self, pool: Pool, folder: Path) -> None:
        self.pool, self.folder = pool, folder
        self._named: dict[Source, Described] = {}
        self._duellists: dict[int, tuple[Reader, Reader]] = {}  # of one attempt, by its number

    def describe(self, against: Source) -> Described:
        if against not in self._named:
            self._named[against] = self.pool.load(against)[2]
        return self._named[against]

    def frozen(self, attempt: Attempt) -> Reader | None:
        """The model of this attempt, if the session's folder still has it."""
        folders = (self.folder / name for name in (FROZEN, PASSED) if (self.folder / name).is_dir())
        readers = (Reader.load(folder, **self.pool.settings) for folder in folders)
        return next((reader for reader in readers if reader.fingerprint() == attempt.test.fingerprint), None)

    def freeze(self, state: State, against: Described | None) -> Event:
        """Save the adapted model in the session's folder, and return the event that starts an attempt."""
        if state.method.combine == "votes":
            raise InputError("An ensemble is all of its sources, not one model to verify.")
        arm, attempts = state.best(), state.ledger.attempts
        against = against or (attempts[-1].against if attempts else None)
        rival, fingerprint = against or self.pool.described[arm], served_fingerprint(self.pool.readers[arm])
        if fingerprint == rival["fingerprint"]:
            raise InputError("The model has learned nothing yet, so there is nothing to verify. Give verdicts first.")
        require_own(self.folder, FROZEN)
        if attempts and attempts[-1].test.outcome == "preferred" and (passed := self.frozen(attempts[-1])):
            with replacing(self.folder, PASSED) as scratch:
                passed.save(scratch)
        with replacing(self.folder, FROZEN) as scratch:
            self.pool[arm].save(scratch)
        frozen = {"arm": arm, "verdicts": len(state.ledger.verdicts), "fingerprint": fingerprint}
        return {"event": "verify", **frozen, "source": public_name(rival["name"]), "against": against}

    def draw(self, ledger: Ledger, examples: Iterable[Example], count: int) -> Event | None:
        """The event for up to `count` new questions that the two answer differently, if any question is left."""
        attempt, asked = ledger.attempts[-1], ledger.asked()
        # The marks give a random order that no change to the questions' file disturbs.
        key = self.pool.settings["seed"], attempt.test.attempt
        new = (each for each in examples if (each.question, each.context) not in asked)
        marked = {digest(*key, each.question, each.context)[:16]: each for each in new}
        unseen = (mark for mark in sorted(marked) if mark not in attempt.same)
        questions, offers, sides, same = list[Example](), [], [], []
        while marks := list(islice(unseen, count - len(questions))):
            answers = (reader.answer(marked[mark] for mark in marks) for reader in self._duellists_of(attempt))
            for mark, *pair in zip(marks, *answers, strict=True):
                if pair[0].text.strip() == pair[1].text.strip():
                    same.append(mark)
                    continue
                # Neither the order nor a score may tell an application which answer is whose.
                side = int(rng(0, mark, "side").integers(2))
                offers.append([marked[mark].span(span.start, span.end) for span in (pair[::-1] if side else pair)])
                questions.append(marked[mark])
                sides.append(side)
        if not questions and not same:
            return None
        return ledger.ask_event((), questions, offers, DUEL) | {"event": "duels", "adapted": sides, "same": same}

    def _duellists_of(self, attempt: Attempt) -> tuple[Reader, Reader]:
        if attempt.test.attempt not in self._duellists:
            adapted = self.frozen(attempt)
            if adapted is None:
                raise InputError(f"{self.folder / FROZEN} has lost the frozen model. Start anew with again=True.")
            rival = attempt.against or self.pool.described[attempt.arms[0]]
            known = [*zip(self.pool.sources, self.pool.described, strict=True), *self._named.items()]
            source = next((each for each, its in known if its["fingerprint"] == rival["fingerprint"]), place(rival))
            self._duellists = {attempt.test.attempt: (adapted, self.pool.load(source, rival, "The model to beat")[1])}
        return self._duellists[attempt.test.attempt]

    def unload(self) -> None:
        self._duellists = {}
