"""An extractive-QA model: load, answer, learn, save."""

import copy
import json
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from tta_lib.data.example import Example, Span
from tta_lib.disk import PathLike, written_aside
from tta_lib.errors import InputError, RunError
from tta_lib.models.decoding import best_spans, independent_span
from tta_lib.models.engines import rowwise
from tta_lib.models.engines.batched import Task
from tta_lib.models.learner import Learner
from tta_lib.models.loading import load_model, load_tokenizer, max_tokens, quiet
from tta_lib.models.settings import ModelSettings
from tta_lib.models.windows import Cutter

log = logging.getLogger("tta_lib")
_EXAMPLES_AT_ONCE = 256
_MANY = 0.1


class Fit(NamedTuple):
    """How well a model fits a lesson's spans."""

    span_losses: Tensor
    """Eq. 1 for each span: shape (spans,)."""
    log_probs: list[Tensor]
    """Of start and end, in each window that holds one of the spans: shape (tokens, 2)."""


def imitation(fit: Fit) -> Tensor:
    """Eq. 1 on the first span."""
    return fit.span_losses[0]


@dataclass(frozen=True)
class Lesson:
    """What a model learns from one verdict."""

    example: Example
    """The question and its passage."""
    spans: tuple[Span, ...]
    """The spans whose fit the loss needs."""
    loss: Callable[[Fit], Tensor] = imitation
    """By default, the paper's Eq. 1 on the first span."""


class Reader(Learner):
    """An extractive-QA model with its tokenizer and optimiser. A session holds one for each source."""

    def __init__(self, model: Any, tokenizer: Any, name: str, settings: ModelSettings) -> None:
        super().__init__(model, tokenizer, name, settings)
        self.cutter = Cutter(tokenizer, settings, max_tokens(model))
        if settings.passage_first or getattr(model.config, "passage_first", False):
            self.cutter.passage_first = model.config.passage_first = True
        on_cpu = self.device.type == "cpu" and self.dtype != torch.float16
        if settings.engine == "auto" and on_cpu and rowwise.supports(model):
            self.engine = rowwise.RowwiseEngine(model, self.dtype)

    @classmethod
    def load(cls, name: PathLike, *, new_head: bool = False, **settings: Any) -> Self:
        """Load a checkpoint.

        Args:
            name: A folder, a name on the hub, or `name@revision`. A LoRA adapter is merged into its base model.
            new_head: Accept a plain encoder and give it a random QA head, to fine-tune it.
            **settings: Any model setting.

        Raises:
            TTAError: The checkpoint cannot be loaded, or has no trained QA head.
        """
        parsed, name = ModelSettings.parse(settings), os.path.expanduser(name)
        model, missing = load_model(name, "AutoModelForQuestionAnswering", parsed.seed)
        if missing and not new_head:
            raise InputError(
                f"{name} has no trained QA head (it lacks {', '.join(missing[:2])}), so its answers would be random. "
                "Use an extractive-QA checkpoint, or fine-tune this one first with `tta train`."
            )
        tokenizer = load_tokenizer(name, model.config)
        if tokenizer.vocab_size > (rows := model.get_input_embeddings().num_embeddings):
            raise InputError(
                f"The tokenizer in {name} is another model's: it has {tokenizer.vocab_size} words, not {rows}."
            )
        return cls(model, tokenizer, os.path.abspath(name) if os.path.isdir(name) else name, parsed)

    def copy(self, **settings: Any) -> Self:
        """An independent reader with these weights and a fresh optimiser."""
        with self.averaged():
            model = copy.deepcopy(self.model).cpu()
        return type(self)(model, self.tokenizer, self.name, ModelSettings.parse(self.settings.model_dump() | settings))

    def answer(self, examples: Iterable[Example]) -> list[Span]:
        """The best span of each example."""
        return [spans[0] for spans in self.rank(examples)]

    def rank(self, examples: Iterable[Example], count: int = 1) -> list[list[Span]]:
        """The `count` best distinct spans of each example, without dropout."""
        remaining, ranked = iter(examples), []
        with self.averaged():
            while chunk := list(islice(remaining, _EXAMPLES_AT_ONCE)):
                ranked += self._rank(chunk, count, None, keep=False)
        return ranked

    def propose(self, examples: Sequence[Example], count: int = 1, keep: bool = True) -> list[list[Span]]:
        """As `rank`, by the model that is learning. With `keep`, a `learn` that follows reuses this pass."""
        return self._rank(examples, count, self.dropout_seed, keep)

    def warn_of_misfit(self, examples: Sequence[Example], name: str) -> None:
        """Warn, with the setting to change, where the settings keep many of these questions from being answered."""
        cutter, settings = self.cutter, self.settings
        sample = examples[:: len(examples) // 500 + 1]
        places = [[cutter.token_range(example, span) for span in example.spans] for example in sample]
        answers = [min((last - first + 1 for first, last in each), default=0) for each in places]
        questions = [len(cutter.encoder.tokens(example.question).ids) for example in sample]
        for sizes, limit, setting, what in (
            (answers, settings.answer_tokens, "answer_tokens", "have a gold answer that is too long to be given"),
            (questions, cutter.question_tokens, "question_tokens", "are cut"),
        ):
            if (share := np.mean(np.array(sizes) > limit)) >= _MANY:
                log.warning(
                    "%s: %.0f%% of the questions %s, with %s=%d. %s=%d would fit 95%%.",
                    name, 100 * share, what, setting, limit, setting, np.percentile(sizes, 95, method="higher"),
                )  # fmt: skip
        if not settings.abstain and (share := np.mean([example.unanswerable for example in sample])) >= _MANY:
            log.warning(
                '%s: %.0f%% of the questions have no answer, and score 0. Set abstain=true to allow "no answer", or '
                "answerable_only=true to leave them out of a run.", name, 100 * share,
            )  # fmt: skip

    def _rank(self, examples: Sequence[Example], count: int, dropout_seed: int | None, keep: bool) -> list[list[Span]]:
        self.move(self.device)
        windows = [self.cutter(example) for example in examples]
        outputs = iter(self.engine.infer([window for group in windows for window in group], dropout_seed, keep))
        ranked = []
        for example, group in zip(examples, windows, strict=True):
            logits = [next(outputs) for _ in group]
            if not all(np.isfinite(scores).all() for scores in logits):
                raise RunError(
                    f"{self.name} gives non-finite scores: its weights are damaged or learning_rate is too high."
                )
            alone = example.window is not None
            if alone and count == 1 and self.settings.decode == "independent":
                ranked.append([independent_span(example, group[0], logits[0])])
            else:
                abstain = self.settings.abstain or alone
                ranked.append(best_spans(example, group, logits, count, self.settings.answer_tokens, abstain))
        return ranked

    def _forward(self, inputs: dict[str, Tensor]) -> Tensor:
        output = self.model(**inputs)
        return torch.stack((output.start_logits, output.end_logits), dim=-1)

    def _task(self, item: Lesson) -> Task:
        windows = self.cutter(item.example)
        places = [self.cutter.place(item.example, windows, span) for span in item.spans]
        needed = sorted({index for index, _, _ in places})
        begins = dict(
            zip(needed, np.cumsum([0] + [len(windows[index].ids) for index in needed]).tolist(), strict=False)
        )
        positions = torch.tensor([(begins[index] + first, begins[index] + last) for index, first, last in places])
        positions = positions.to(self.device, non_blocking=self.device.type == "cuda")

        def loss(logits: list[Tensor]) -> Tensor:
            log_probs = [scores.log_softmax(0) for scores in logits]
            return item.loss(Fit(-torch.cat(log_probs).gather(0, positions).mean(1), log_probs))

        return Task([windows[index] for index in needed], loss)

    def save(self, folder: PathLike, card: str | None = None) -> Path:
        """Write a plain Hugging Face folder. A folder that holds anything is never overwritten."""
        folder = Path(folder).expanduser().absolute()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} exists and is not empty. Choose another folder, or remove it first.")
        with written_aside(folder) as scratch, self.averaged(), quiet():
            try:
                self.model.save_pretrained(scratch)
            except SafetensorError as error:
                raise OSError(str(error)) from error
            self.tokenizer.save_pretrained(scratch)
            if getattr(self.model.config, "type_vocab_size", 0) > 1:  # ALBERT's tokenizer leaves them out unless told
                stated = json.loads((path := scratch / "tokenizer_config.json").read_bytes())
                stated["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
                path.write_text(json.dumps(stated, indent=2), encoding="utf-8")
            if card:
                (scratch / "README.md").write_text(card, encoding="utf-8")
        return folder
