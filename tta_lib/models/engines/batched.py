"""Running any model on length-sorted, padded batches: the engine for GPUs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from tta_lib.errors import RunError
from tta_lib.models.devices import is_out_of_memory, seeded
from tta_lib.models.windows import Row

T = TypeVar("T")
# Not cuDNN's, which an H100 prefers: it takes about a second to build a plan for each new batch shape.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Task(NamedTuple):
    """The rows that one loss needs, and that loss as a function of their outputs."""

    rows: Sequence[Row]
    loss: Callable[[list[Tensor]], Tensor]


class BatchedEngine:
    def __init__(
        self, model: Any, forward: Callable[[dict[str, Tensor]], Tensor], dtype: torch.dtype, gpu: bool
    ) -> None:
        self.model, self.forward, self.dtype = model, forward, dtype
        self.batch_tokens = 8192 if gpu else 2048
        # A CPU pays for every padded token; a GPU pays more for another launch.
        self.shortest_share = 0.0 if gpu else 0.7

    def infer(self, rows: Sequence[Row], dropout_seed: int | None, keep: bool = False) -> list[np.ndarray]:
        """Each row's output. All come back from the device in one copy."""
        tasks = [Task([row], torch.stack) for row in rows]  # only to form chunks: no loss is taken

        def attempt() -> list[np.ndarray]:
            order, outputs = [], []
            with torch.no_grad(), seeded(dropout_seed or 0, self.model.device):
                for chunk in self._chunks(tasks):
                    order += chunk
                    outputs += self._run([rows[index] for index in chunk], dropout_seed is not None)
            pieces = np.split(torch.cat(outputs).cpu().numpy(), np.cumsum([len(output) for output in outputs])[:-1])
            return [pieces[at] for at in np.argsort(order)]

        return self._within_memory(attempt, tasks) if rows else []

    def backward(self, tasks: Sequence[Task], scale: float, dropout_seed: int | None) -> Tensor:
        """Leave the gradient of `scale` times the summed loss in the model, and return that loss."""

        def attempt() -> Tensor:
            self.model.zero_grad()
            total = torch.zeros((), device=self.model.device)
            with seeded(dropout_seed or 0, self.model.device):
                for chunk in self._chunks(tasks):
                    outputs = iter(self._run([row for at in chunk for row in tasks[at].rows], dropout_seed is not None))
                    losses = [tasks[at].loss([next(outputs) for _ in tasks[at].rows]) for at in chunk]
                    loss = torch.stack(losses).sum() * scale
                    loss.backward()
                    total += loss.detach()
            return total

        return self._within_memory(attempt, tasks)

    def forget(self, weights_changed: bool = False) -> None:
        """Nothing is kept between calls: on a GPU, running the few rewarded rows again is cheaper."""

    def _within_memory(self, attempt: Callable[[], T], tasks: Sequence[Task]) -> T:
        """Halve the batches until they fit. Gradients add up over batches, so the result is the same."""
        while True:
            try:
                return attempt()
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if all(len(chunk) == 1 for chunk in self._chunks(tasks)):
                    raise RunError("Out of memory on a single question. Lower window_tokens.") from error
            self.batch_tokens //= 2
            torch.cuda.empty_cache()

    def _chunks(self, tasks: Sequence[Task]) -> Iterator[list[int]]:
        """Indices of tasks of like length, longest first, within the token budget."""
        lengths = [max(len(row.ids) for row in task.rows) for task in tasks]
        chunk: list[int] = []
        rows = 0
        for index in sorted(range(len(tasks)), key=lambda index: -lengths[index]):
            rows += len(tasks[index].rows)
            width = lengths[chunk[0]] if chunk else 0
            if chunk and (
                rows * width > self.batch_tokens or (rows > 4 and lengths[index] < self.shortest_share * width)
            ):
                yield chunk
                chunk, rows = [], len(tasks[index].rows)
            chunk.append(index)
        if chunk:
            yield chunk

    def _run(self, rows: Sequence[Row], dropout: bool) -> list[Tensor]:
        config, device = self.model.config, self.model.device
        longest = max(len(row.ids) for row in rows)
        # Tensor cores want multiples of 8. Padding goes on the right: on the left it changes the logits.
        width = min(-(-longest // 8) * 8, max(longest, getattr(config, "max_position_embeddings", 512) - 2))
        block = np.zeros((3, len(rows), width), dtype=np.int64)
        block[0] = getattr(config, "pad_token_id", None) or 0
        for index, row in enumerate(rows):
            block[:, index, : len(row.ids)] = row.ids, np.ones_like(row.ids), row.types
        ids, mask, types = torch.from_numpy(block).to(device, non_blocking=device.type == "cuda")
        inputs = {"input_ids": ids, "attention_mask": mask}
        if getattr(config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = types
        if self.model.training != dropout:
            self.model.train(dropout)
        with torch.autocast(device.type, self.dtype, enabled=self.dtype != torch.float32), sdpa_kernel(_ATTENTION):
            outputs = self.forward(inputs).float()
        if outputs.ndim == 2:  # one vector for the whole row
            return list(outputs.unbind())
        return [output[: len(row.ids)] for output, row in zip(outputs.unbind(), rows, strict=True)]
