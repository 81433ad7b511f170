"""How a session is doing: standings, the comparison with the best source, and the model card."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from huggingface_hub import ModelCardData

from tta_lib._version import __version__
from tta_lib.data.example import Example, Span
from tta_lib.data.metrics import labelled, score_answer
from tta_lib.highlight import as_markdown
from tta_lib.intervals import Interval, paired_bootstrap, wilson
from tta_lib.models.reader import Reader
from tta_lib.names import public_name
from tta_lib.online.duels import FROZEN, changed_since
from tta_lib.online.state import SessionState


class Standing(NamedTuple):
    arm: int
    name: str
    trials: float
    mean: float
    low: float
    high: float


def standings(session: SessionState) -> list[Standing]:
    policy = session.policy
    return [
        Standing(arm, reader.name, float(policy.counts[arm]), *map(float, wilson(policy.wins[arm], policy.counts[arm])))
        for arm, reader in enumerate(session.pool.readers)
    ]


@dataclass(frozen=True)
class Summary:
    questions: int
    verdicts: int
    adapted_f1: float
    best_source: str
    best_source_f1: float
    gain: Interval
    seen: int
    """Questions that the session had also asked."""

    @property
    def improved(self) -> bool:
        return self.gain.low > 0

    def __str__(self) -> str:
        if self.improved:
            finding = "Adaptation beat the best source."
        elif self.gain.high < 0:
            finding = "Adaptation did not beat the best source: it is worse. Keep the source."
        else:
            finding = "Adaptation did not beat the best source: the difference is within chance."
        overlap = f" {self.seen} of these questions were in the session, which flatters it." if self.seen else ""
        return (
            f"{finding} After {self.verdicts} verdicts it scores {self.adapted_f1:.1f} F1 on {self.questions} "
            f"questions, against {self.best_source_f1:.1f} for {self.best_source}: {self.gain.mean:+.1f} "
            f"(95% paired interval {self.gain.low:+.1f} to {self.gain.high:+.1f}).{overlap}"
        )


def summarise(session: SessionState, examples: Sequence[Example]) -> Summary:
    examples = labelled(examples, "the summary")

    def f1(spans: list[Span]) -> np.ndarray:
        return np.array([100 * score_answer(e, span.text)[1] for e, span in zip(examples, spans, strict=True)])

    before: dict[tuple[str, int], np.ndarray] = {}
    for arm in range(len(session.pool.sources)):
        reader = session.pool.unadapted(arm)
        before[reader.name, arm] = f1(reader.answer(examples))
    best = max(before, key=lambda key: before[key].mean())
    after = f1(session.answer(examples))
    asked = {(query.example.question, query.example.context) for query in session.ledger.queries.values()}
    return Summary(
        questions=len(examples),
        verdicts=len(session.verdicts),
        adapted_f1=float(after.mean()),
        best_source=public_name(best[0]),
        best_source_f1=float(before[best].mean()),
        gain=paired_bootstrap([(after - before[best])[None]]),
        seen=sum((example.question, example.context) in asked for example in examples),
    )


def verification_report(session: SessionState) -> str:
    """The latest attempt, whether it was about the model as it is now, and how the earlier ones ended."""
    if not (latest := session.verification):
        return "Not verified in blind duels."
    changed = f" The weights have changed since; the session's folder {FROZEN} has those that were judged."
    earlier = "".join(
        f" Attempt {each.attempt}, after {each.verdicts} verdicts, ended {each.outcome}: won {each.wins}, lost "
        f"{each.losses}."
        for each in session.verifications[:-1]
    )
    return f"{latest}{changed * changed_since(session, latest)}{earlier}"


def export_warnings(session: SessionState) -> list[str]:
    """An attempt that the source won counts until a later one shows otherwise."""
    decided = [each for each in session.verifications if each.outcome != "undecided"]
    changed = " The weights have changed since, and no later attempt has passed."
    lost = [each for each in decided[-1:] if each.outcome == "not preferred"]
    return [f"{each}{changed * changed_since(session, each)}" for each in lost]


def usage_snippet(reader: Reader, folder: str) -> str:
    """Code that answers with an export, with transformers alone. It reads one window of the passage."""
    first, settings = reader.cutter.passage_first, reader.settings
    pair = "passage, question" if first else "question, passage"
    return f"""import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained({folder!r})
model = AutoModelForQuestionAnswering.from_pretrained({folder!r})

question, passage = "When does the ferry leave?", "The ferry to Delft leaves at nine."
inputs = tokenizer({pair}, return_tensors="pt", truncation=True, max_length={reader.cutter.size})
with torch.no_grad():
    output = model(**inputs)
start, end = output.start_logits[0].tolist(), output.end_logits[0].tolist()
inside = [at for at, part in enumerate(inputs.sequence_ids()) if part == {int(not first)}]
score, a, b = max((start[a] + end[b], a, b) for a in inside for b in inside if 0 <= b - a < {settings.answer_tokens})
answer = passage[inputs.token_to_chars(a).start : inputs.token_to_chars(b).end].strip()
print({'"" if start[0] + end[0] > score else ' * settings.abstain}answer)
"""


def model_card(session: SessionState, summary: Summary | None) -> str:
    settings, reader = session.settings, session.pool.readers[session.best()]
    arms = session.merged if session.best() in session.merged else (session.best(),)
    names = [session.pool.readers[arm].name for arm in arms]
    local = session.method.combine or any(Path(name).is_absolute() for name in names)
    base_model: Any = None if local else names if len(names) > 1 else names[0]
    metadata = ModelCardData(library_name="transformers", pipeline_tag="question-answering", base_model=base_model)
    title = " + ".join(map(public_name, names))
    terms = (
        "It is a merge of these sources, and the licence and limits of each apply."
        if len(names) > 1
        else "The source model's licence and limits apply."
    )
    warnings = "".join(f"**Warning.** {as_markdown(text)}\n\n" for text in export_warnings(session))
    rows = "\n".join(
        f"| {as_markdown(public_name(s.name))} | {s.trials:.0f} | {s.mean:.2f} ({s.low:.2f} to {s.high:.2f}) |"
        for s in standings(session)
    )
    return f"""---
{metadata.to_yaml()}
---

# {as_markdown(title)}, adapted from feedback

{warnings}tta_lib {__version__} chose and adapted this extractive-QA model with {as_markdown(session.method.name)}.
It took {reader.steps} updates at learning rate {reader.learning_rate:g}, seed {settings.seed}. The session had \
{len(session.verdicts)} verdicts and had learned from {session.learned}. {terms}

| Source | Trials | Mean reward (95% interval) |
|---|---|---|
{rows}

## Evaluation

{as_markdown(str(summary)) if summary else "Not compared with the sources on labelled questions."}

{as_markdown(verification_report(session))}

## Use

Load it with `AutoModelForQuestionAnswering` and `AutoTokenizer`. The answer is the span inside the passage, of at most
{settings.answer_tokens} tokens, with the highest sum of start and end logit. Long passages were read in windows of
{reader.cutter.size} tokens that start {reader.cutter.step} tokens apart.\
{" The first token stands for no answer." if settings.abstain else ""}

```python
{usage_snippet(reader, "PATH_OF_THIS_FOLDER")}```
"""
