"""One simulated run: a `Session`, a stream and a user who knows the answers."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tta_lib.data import splits
from tta_lib.data.example import Example, Span, fingerprint
from tta_lib.data.metrics import labelled, score_answer
from tta_lib.disk import write_json
from tta_lib.errors import InputError
from tta_lib.experiments.runs import measures
from tta_lib.experiments.runs.adaptation_settings import GOLD, AdaptationSettings
from tta_lib.experiments.runs.base import progress_bar
from tta_lib.experiments.runs.source_answers import cached_answers
from tta_lib.models.reader import Lesson, Reader
from tta_lib.models.settings import ModelSettings
from tta_lib.models.training import fine_tune
from tta_lib.models.windows import Cutter
from tta_lib.names import short_name
from tta_lib.online.feedback.simulated import CORRECTION_CLICKS, SimulatedUser
from tta_lib.online.queries import NEITHER, Query
from tta_lib.online.session import Session
from tta_lib.online.settings import SessionSettings

log = logging.getLogger("tta_lib")


class Simulation:
    def __init__(self, settings: AdaptationSettings) -> None:
        self.settings, self.method = settings, settings.resolved_method()
        self.user = SimulatedUser(
            settings.user,
            settings.gold,
            settings.noise_rate,
            settings.seed,
            settings.names_ties,
            settings.correction_rate,
        )
        domains = [self._judgeable(spec) for spec in filter(None, (settings.stream, settings.then))]
        self.dev = settings.draw(labelled(settings.load(settings.dev), "the dev set"), settings.dev_size, 0, "dev")
        self.dev_fingerprint = fingerprint(self.dev)
        self.frozen = [cached_answers(source, settings, self.dev, self.dev_fingerprint) for source in settings.sources]
        self.stream = self._stream(domains)
        self.source_f1 = [self._scores(spans)["f1"] for spans in self.frozen]
        self.best_source = int(np.argmax(self.source_f1))
        self.oracle = self.method.oracle
        self.arms = [self.best_source] if self.oracle else list(range(len(settings.sources)))
        """The source behind each arm."""
        self._latest: tuple[object, list[Span]] = (None, [])

    def _judgeable(self, spec: str) -> list[Example]:
        examples = labelled(self.settings.load(spec), "the simulated user")
        kept = [example for example in examples if example.gold_spans or self.settings.user in ("text", "lenient")]
        if not kept:
            raise InputError(f"No answer in {spec} is inside its passage, so the simulated user cannot judge.")
        if len(kept) < len(examples):
            log.warning(
                "%s: left out %d questions whose answer is not in the passage.", spec, len(examples) - len(kept)
            )
        return kept

    def _stream(self, domains: list[list[Example]]) -> list[Example]:
        settings, streams = self.settings, []
        for examples in domains:
            if settings.unit == "question":
                streams.append(settings.draw(examples, settings.stream_length, settings.seed, "stream"))
            else:
                cutter = Reader.load(settings.sources[0], **settings.part(ModelSettings)).cutter
                streams.append(self._windows(cutter, [splits.crop(each, settings.passage_words) for each in examples]))
        if len(streams) == 1:
            return streams[0]
        if settings.drift == "mix":
            return splits.mix(streams[0], streams[1], settings.stream_length, settings.seed)
        return splits.switch(streams[0], streams[1], settings.stream_length)

    def _windows(self, cutter: Cutter, examples: list[Example]) -> list[Example]:
        """A sample of all windows. Only those that are drawn are cut."""
        cutter.prepare(examples)
        places = [(example, window) for example in examples for window in range(cutter.count(example))]
        drawn = splits.sample(places, self.settings.stream_length, self.settings.seed, "stream")
        return [cutter.one_by_one(replace(example, window=window))[0] for example, window in drawn]

    def run(self) -> dict[str, Any]:
        settings = self.settings
        if settings.method == GOLD:
            return self._describe(*self._learn_from_gold())
        fingerprints = {"stream_fingerprint": fingerprint(self.stream), "dev_fingerprint": self.dev_fingerprint}
        session = Session.open(
            settings.folder,
            [settings.sources[source] for source in self.arms],
            self.method,
            experiment=settings.identity() | fingerprints,
            **settings.part(SessionSettings),
        )
        try:
            session.pool.readers[0].warn_of_misfit(self.dev, short_name(settings.dev))
            self._adapt(session)
            summary = self._describe(self._answers(session), session.notes, session.pool.readers[0])
            summary |= measures.of_session(session, self.stream, self.dev, self.frozen, self.arms, self.user)
        except BaseException:
            session.close()
            raise
        session.close(checkpoint=settings.keep_checkpoint)
        return summary

    def _adapt(self, session: Session) -> None:
        size = self.settings.batch_size
        total = len(self.stream) if self.method.learns or self.method.uses_feedback else 0
        points = self.settings.evaluations
        wanted = [*self.settings.evaluate_at, *(total * point / points for point in range(points + 1))]
        marks = {min(total, size * math.ceil(verdicts / size)) for verdicts in wanted}
        with progress_bar(f"adapting with {self.method.name}", "question") as progress:
            while True:
                for query in session.pending:
                    self._judge(session, query)
                done = len(session.verdicts)
                if done == total and session.learned < done:
                    session.fine_tune() if self.settings.offline else session.flush()
                if done in marks and all(note["verdicts"] != done for note in session.notes):
                    session.note(**self._point(session))
                if done == total:
                    return
                progress(done, total)
                session.ask(self.stream[done : done + size], shuffle=False)

    def _point(self, session: Session) -> dict[str, Any]:
        answers, done = self._answers(session), len(session.verdicts)
        corrections = sum(verdict.correction is not None for verdict in session.verdicts)
        each = (100 * score_answer(example, span.text)[1] for example, span in zip(self.dev, answers, strict=True))
        return {
            "verdicts": done,
            "effort": done + (CORRECTION_CLICKS - 1) * corrections,
            "source": self.arms[session.best()],
            **self._scores(answers),
            "each": measures.in_one_cell(each),
        }

    def _judge(self, session: Session, query: Query) -> None:
        shown = (self.stream[query.number], query.candidates, query.number)
        if not self.method.uses_feedback:
            session.tell(query.id, NEITHER)
        elif correction := self.user.correction(*shown):
            session.correct(query.id, correction)
        else:
            session.tell(query.id, self.user(*shown))

    def _answers(self, session: Session) -> list[Span]:
        arm = session.best()
        state = (arm, session.pool.readers[arm].steps)
        if not state[1] and not self.method.combine:
            return self.frozen[self.arms[arm]]
        if self._latest[0] != state:
            self._latest = (state, session.answer(self.dev))
        return self._latest[1]

    def _learn_from_gold(self) -> tuple[list[Span], list[dict[str, Any]], Reader]:
        """The same stream with its labels, on the best source. Gold answers never enter a `Session`."""
        settings = self.settings
        reader = Reader.load(settings.sources[self.best_source], **settings.part(ModelSettings))
        lessons = [Lesson(example, example.gold_spans[:1]) for example in self.stream if example.gold_spans]
        with settings.claimed(), progress_bar("learning from gold labels", "step") as progress:
            fine_tune(
                reader, lessons, epochs=1, batch_size=settings.batch_size, folder=settings.folder, progress=progress
            )
        answers = reader.answer(self.dev)
        spent = {"verdicts": len(self.stream), "effort": CORRECTION_CLICKS * len(self.stream)}
        return answers, [{**spent, "source": self.best_source, **self._scores(answers)}], reader

    def _scores(self, spans: Sequence[Span]) -> dict[str, float]:
        exact, f1 = 100 * np.mean([score_answer(e, s.text) for e, s in zip(self.dev, spans, strict=True)], axis=0)
        return {"f1": float(f1), "exact_match": float(exact)}

    def _describe(self, answers: list[Span], curve: list[dict[str, Any]], reader: Reader) -> dict[str, Any]:
        pairs = list(zip(self.dev, self.frozen[self.best_source], answers, strict=True))
        write_json(self.settings.folder / "predictions.json", measures.predictions(pairs))
        return {
            "method": self.method.name,
            "method_label": self.method.label,
            "method_defaults": dict(self.method.defaults),
            "parameters": {key: value for key, value in self.settings.described().items() if "." in key},
            **self._scores(answers),
            "stream_length": len(self.stream),
            "dev_size": len(self.dev),
            "device": reader.device.type,
            "precision": reader.precision,
            "oracle_selected": self.oracle,
            "source_f1": self.source_f1,
            "best_source": self.best_source,
            "best_source_f1": self.source_f1[self.best_source],
            "returned_source": curve[-1]["source"],
            "curve": curve,
            "question_f1": [round(100 * score_answer(example, after.text)[1], 2) for example, _, after in pairs],
        }
