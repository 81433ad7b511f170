"""The first release's panel, for programs that use its widgets. `tta_lib.FeedbackPanel` is the current one."""

import html
from collections.abc import Sequence
from functools import partial
from typing import Any

import ipywidgets as widgets

from tta_lib.data.example import Example
from tta_lib.errors import TTAError
from tta_lib.highlight import COLOURS, highlighted
from tta_lib.online.feedback.sheets import NO_ANSWER_TEXT, sides
from tta_lib.online.queries import NEITHER, SKIP, Choice, Query
from tta_lib.online.session import Session

_BUTTONS: dict[int, tuple[tuple[str, int | Choice], ...]] = {
    1: (("Right", 0), ("Wrong", NEITHER), ("Skip", SKIP)),
    2: (("A is better", 0), ("B is better", 1), ("No preference", NEITHER), ("Skip", SKIP)),
}


class FeedbackPanel(widgets.HBox):
    """Shows the pending queries, then the questions that the session has not asked. It keeps no state of its own."""

    def __init__(self, session: Session, examples: Sequence[Example], ask_size: int = 4) -> None:
        self.session, self.ask_size, self._examples = session, ask_size, examples
        self.remaining = list(session.ledger.unasked(examples))
        self.query: Query | None = None
        self.question, self.standing, self.message = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self.passage = widgets.HTML(layout={"max_height": "22em", "overflow": "auto"})
        self.buttons = widgets.HBox(layout={"flex_flow": "row wrap"})
        left = widgets.VBox([self.question, self.buttons, self.message, self.passage], layout={"flex": "3 1 0"})
        super().__init__([left, widgets.VBox([self.standing], layout={"flex": "0 0 21em", "margin": "0 0 0 1.5em"})])
        self._advance()

    def _judge(self, query: Query, choice: int | Choice, button: Any) -> None:
        # Each query has its own buttons, so a double click cannot judge the next question unseen.
        if query is self.query:
            self._advance((query.id, choice))

    def _advance(self, verdict: tuple[str, int | Choice] | None = None) -> None:
        self.message.value = ""
        try:
            if verdict and verdict[0] in self.session.ledger.pending:  # a sheet may have judged it since
                self.session.tell(*verdict)
            self.query = self._next_query()
        except TTAError as error:  # a callback's exception would vanish into the log console
            self.message.value = f'<p role="alert" style="color:#b00020">{html.escape(str(error))}</p>'
        self._show()

    def _next_query(self) -> Query | None:
        while self.session.pending or self.remaining:
            if not self.session.pending:
                self.session.ask_new(self._examples, self.ask_size)
                self.remaining = list(self.session.ledger.unasked(self._examples))
                continue
            if not (query := self.session.pending[0]).identical:
                return query
            self.session.tell(query.id, NEITHER)
        self.session.flush()
        return None

    def _show(self) -> None:
        self.standing.value = _standing(self.session, len(self.remaining) + len(self.session.pending))
        old, query = self.buttons.children, self.query
        if query is None:
            self.question.value = "" if self.message.value else "<h3>No questions are left.</h3>"
            self.passage.value, self.buttons.children = "", ()
        else:
            order = sides(query, self.session.settings.seed)
            shown = [query.candidates[index] for index in order]
            answers = "".join(
                f'<p style="line-height:1.5"><b>{"AB"[place] if len(shown) == 2 else "Answer"}:</b> '
                f'<span style="background:{COLOURS[place]};color:#000;padding:.1em .3em">'
                f"{html.escape(span.text or NO_ANSWER_TEXT)}</span></p>"
                for place, span in enumerate(shown)
            )
            question = f'<h3 dir="auto" style="line-height:1.3">{html.escape(query.example.question)}</h3>'
            self.question.value = f'<div style="min-height:9em">{question}{answers}</div>'
            self.passage.value = highlighted(query.example.context, [(span.start, span.end) for span in shown])
            self.buttons.children = [self._button(query, text, order, side) for text, side in _BUTTONS[len(shown)]]
        for button in old:
            for widget in (button.layout, button.style, button):
                widget.close()

    def _button(self, query: Query, text: str, order: list[int], side: int | Choice) -> widgets.Button:
        button = widgets.Button(description=text, layout={"width": "9em"})
        if not isinstance(side, Choice):
            button.style.button_color, button.style.text_color = COLOURS[side], "#000"
        button.on_click(partial(self._judge, query, side if isinstance(side, Choice) else order[side]))
        return button


def _standing(session: Session, left: int) -> str:
    """Models are numbered, not named, so that the person judges answers and not reputations."""
    rows = "".join(
        f"<tr style='font-weight:{'bold' if s.trials and s.arm == session.best() else 'normal'}'>"
        f"<td>Model&nbsp;{s.arm + 1}</td><td style='width:6em'><div style='background:#ddd;height:.6em'>"
        f"<div style='margin-left:{s.low:.0%};width:{max(s.high - s.low, 0.02):.0%};height:100%;background:#555'></div>"
        f"</div></td><td style='white-space:nowrap'>&nbsp;"
        + (f"{s.mean:.2f} ({s.low:.2f}–{s.high:.2f})" if s.trials else "untried")
        + "</td></tr>"
        for s in session.standings()
    )
    parts = " + ".join(str(arm + 1) for arm in sorted(session.merged))
    merged = f" Model {session.merged[0] + 1} is now a merge of {parts}." if parts else ""
    return (
        f"<p><b>{len(session.verdicts)} verdicts in</b>, {left} questions left</p>"
        f"<table>{rows}</table><small>Mean reward, with a 95% interval. Bold is the current choice.{merged}</small>"
    )
