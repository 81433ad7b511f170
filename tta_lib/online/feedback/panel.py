"""The panel in which a person gives a `Session` its verdicts. `panel.js` draws it."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from tta_lib.data.example import NO_ANSWER, Example
from tta_lib.errors import InputError, TTAError
from tta_lib.online.feedback.background import Background
from tta_lib.online.feedback.words import BUTTONS, NO_ANSWER_TEXT, sides, worded
from tta_lib.online.pool import Source
from tta_lib.online.queries import Query, Verdict, askable
from tta_lib.online.session import Session
from tta_lib.revisions import DUEL

_REFRESH_SECONDS = 0.25


class FeedbackPanel(anywidget.AnyWidget):
    """Shows the pending queries, then the questions that the session has not asked.

    While it is open, a thread answers ahead and learns in the background.

    Args:
        session: An open session.
        examples: The questions. They need no answers.
        ask_size: Questions for each choice of sources.
        judge: The name that verdicts carry. By default it is the last one that was typed into the panel's field.
        new_questions: Go on although the session has so far asked none of these questions.
        against: The model that you run today, which a verification must beat. See `Session.verify`.
    """

    _esm = Path(__file__).with_name("panel.js")
    _css = Path(__file__).with_name("panel.css")
    shown: Any = traitlets.Dict().tag(sync=True)
    status: Any = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        session: Session,
        examples: Sequence[Example],
        ask_size: int = 4,
        judge: str = "",
        new_questions: bool = False,
        against: Source | None = None,
    ) -> None:
        examples = askable(examples)
        asked = any(query.arms for query in session.ledger.queries.values())
        if asked and not new_questions and len(list(session.ledger.unasked(examples))) == len(examples) > 0:
            raise InputError(
                f"{session.folder} holds a session on other questions. Choose another `folder`, or set "
                "new_questions=True to go on with these."
            )
        super().__init__()
        self.session, self.judge, self.second_opinions = session, judge or session.ledger.typed_judge, False
        self.query: Query | None = None
        self._first: list[str] = []
        """Queries that come before the pending ones: taken back, or skipped and called up again."""
        self._message, self._replies, self._lock = "", 0, threading.RLock()
        self._background = Background(session, examples, ask_size, against)
        self._unasked, self._refused = (-1, 0), False
        self.on_msg(lambda _, action, buffers: self.act(**action))
        self.refresh()
        for job in (self._follow, self._beat):
            threading.Thread(target=job, daemon=True).start()

    def act(self, action: str, query: str | None = None, **details: Any) -> None:
        # What a key or a click does. One that was meant for a query no longer shown does nothing.
        with self._lock:
            self._message, self._refused = "", False
            try:
                if not self._background.running:
                    pass
                elif action == "undo":
                    self._undo()
                elif action == "skipped":
                    self._first = [each.id for each in self.session.skipped]
                elif action == "verify":
                    self._background.verify(not self._background.verifying)
                elif action == "judge":
                    self.judge, self.second_opinions = details["name"].strip(), details["second_opinions"]
                    self.session.name_judge(self.judge)
                elif self.query and query == self.query.id:
                    self._judge(self.query, action, details)
            except TTAError as error:  # a callback's exception would vanish into the log console
                self._message, self._refused = str(error), True
            finally:
                self._replies += 1
                self.refresh()
                self._background.wake()

    def _undo(self) -> None:
        undone = self.session.undo(self.judge)
        self._first.insert(0, undone.query.id)
        self._message = f"Taken back: {self._worded(undone)}."
        if not self._belongs(undone.query):
            self._background.verify(undone.query.id in self.session.ledger.duels)

    def _worded(self, verdict: Verdict) -> str:
        return worded(verdict, sides(verdict.query, self.session.sides_seed))

    def _belongs(self, query: Query) -> bool:
        """Verifying shows only the latest attempt's duels, and adapting none."""
        if self._background.verifying:
            return query.id in self.session.ledger.duels
        return not query.id.startswith(DUEL)

    def _judge(self, query: Query, action: str, details: dict[str, Any]) -> None:
        if action == "correct":
            answer = query.example.span(*details["span"]) if "span" in details else details.get("text") or NO_ANSWER
            self.session.correct(query.id, answer, self.judge)
            said = self.session.ledger.said[query.id][-1]
            self._message = self.session.pool.hindrance(self.session.ledger.verdict_of(said))
        else:
            side = BUTTONS[len(query.candidates)][action]
            choice = sides(query, self.session.sides_seed)[side] if isinstance(side, int) else side
            self.session.tell(query.id, choice, self.judge)
        self._first = [each for each in self._first if each != query.id]

    def refresh(self) -> None:
        with self._lock:
            with self.session.locks.records:
                self.query = self._next() if self._background.running else None
                shown, status = self._shown(self.query) if self.query else {}, self._status()
            with self.hold_sync():
                self.shown, self.status = shown, status

    def close(self) -> None:
        """Stop the background thread. The session stays open, and learns at each verdict again."""
        if hasattr(self, "_background"):
            self._background.stop()
        super().close()

    def _follow(self) -> None:
        """Show what other cells and the background do."""
        while self._background.running:
            time.sleep(_REFRESH_SECONDS)
            self.refresh()
        self.refresh()

    def _beat(self) -> None:
        """Tell the browser that the kernel lives, also while an export keeps the session busy."""
        while self._background.running:
            self.send({"alive": True})
            time.sleep(1)

    def _next(self) -> Query | None:
        ledger = self.session.ledger
        first = [ledger.queries[each] for each in self._first]
        others = ledger.judged_by_others(self.judge) if self.second_opinions else []
        verifying, latest = self._background.verifying, self.session.verification
        if self._background.freezing or (verifying and latest and latest.outcome != "undecided"):
            return None
        waiting = (*first, *others, *ledger.pending.values())
        return next((query for query in waiting if self._belongs(query) and not query.identical), None)

    def _shown(self, query: Query) -> dict[str, Any]:
        spans = [query.candidates[index] for index in sides(query, self.session.sides_seed)]
        answers = [{"start": span.start, "end": span.end, "text": span.text or NO_ANSWER_TEXT} for span in spans]
        texts = {"question": query.example.question, "passage": query.example.context}
        return {"id": query.id, **texts, "answers": answers, "buttons": list(BUTTONS[len(spans)])}

    def _status(self) -> dict[str, Any]:
        session, ledger = self.session, self.session.ledger
        used = len(ledger.pending) + len(ledger.choices)
        if self._unasked[0] != used:
            self._unasked = used, len(list(ledger.unasked(self._background.examples)))
        said = ledger.last_said(self.judge)
        last = ledger.verdict_of(said) if said else None
        ended = "The session is closed" if session.closed else "A newer panel has taken over"
        return {
            "verdicts": len(session.verdicts),
            "ties": sum(bool(said[0].get("automatic")) for said in ledger.said.values()),
            "left": self._unasked[1] + sum(map(self._belongs, session.pending)),
            "skipped": sum(map(self._belongs, session.skipped)),
            "lag": session.lag,
            "last": last and f"{self._worded(last)}, on “{last.query.example.question}”",
            # Models are numbered, not named, so that the person judges answers and not reputations.
            "models": [{"trials": s.trials, "mean": s.mean, "low": s.low, "high": s.high} for s in session.standings()],
            "best": session.best(),
            "merged": list(session.merged),
            "learned": any(verdict.winner or verdict.correction for verdict in session.verdicts),
            "verifying": self._background.verifying,
            "verification": self._verification(),
            "judge": self.judge,
            "second_opinions": self.second_opinions,
            "message": self._message or str(self._background.error or ""),
            "ended": "" if self._background.running else f"{ended}. Run the cell again to go on.",
            "refused": self._refused,
            "replies": self._replies,
        }

    def _verification(self) -> dict[str, Any]:
        """No running score while it is undecided: it would tell the judge whose answer they last chose."""
        latest, background = self.session.verification, self._background
        if background.freezing or not latest:
            return {"text": "Freezing the adapted model…" if background.freezing else "", "done": False}
        if latest.outcome != "undecided":
            stop = "You can stop. " if background.verifying else ""
            better = "the adapted model" if latest.outcome == "preferred" else "the other model. Keep that one"
            score = f"The model after {latest.verdicts} verdicts won {latest.wins} duels and lost {latest.losses}"
            text = f"{stop}The judges prefer {better}. {score}. This tests preference, and not F1."
            return {"text": text, "done": True}
        counts = f"decided duels: {latest.wins + latest.losses}, ties: {latest.ties}"
        text = f"Attempt {latest.attempt} is undecided ({counts})."
        spent = background.verifying and not (background.duels_left or self.session.waiting_duels())
        more = f"about {latest.questions_needed} more questions"
        if latest.can_stop:
            text += " You can stop: there is no clear preference."
        elif spent:
            text += f" No question is left on which the two differ. Add {more} to your file and run the cells again."
        elif not background.verifying:
            text += f" It would take {more}. V goes on with it, or starts the next if the model has learned since."
        return {"text": f"{'Verifying' if background.verifying else 'Adapting'}. {text}", "done": spent}
