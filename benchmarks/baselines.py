"""Two plain Co-UCB steps to measure the kit against. Both go backward over every row."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tta_lib import Example, Reader
from tta_lib.models.loading import load_model
from tta_lib.models.windows import Window

REWARDED = (0, 3, 5, 8, 11, 13)  # rows of each 16 on which the first model's answer is preferred


class PlainStep:
    """With `authors`: padded to 384, eager attention, dropout. Without: padded to the longest, SDPA, no dropout."""

    def __init__(self, folder: str, device: torch.device, authors: bool) -> None:
        self.cutter, self.device = Reader.load(folder, device="cpu").cutter, device
        self.width = 384 if authors else 0
        options = {"attn_implementation": "eager" if authors else "sdpa"}
        self.models = [load_model(folder, "AutoModelForQuestionAnswering", 0, **options)[0] for _ in range(2)]
        for model in self.models:
            model.to(device).train(authors).base_model.embeddings.requires_grad_(False)
        self.optimisers = [torch.optim.AdamW(model.parameters(), 1e-5, weight_decay=0) for model in self.models]

    def _inputs(self, windows: Sequence[Window]) -> dict[str, Tensor]:
        block = torch.zeros(3, len(windows), self.width or max(len(w.ids) for w in windows), dtype=torch.long)
        for row, window in enumerate(windows):
            size = len(window.ids)
            block[0, row, :size], block[1, row, :size] = torch.from_numpy(window.ids), 1
            block[2, row, :size] = torch.from_numpy(window.types)
        return dict(zip(("input_ids", "attention_mask", "token_type_ids"), block.to(self.device), strict=True))

    def __call__(self, batch: Sequence[Example]) -> None:
        groups = [self.cutter(example) for example in batch]
        inputs = self._inputs([window for group in groups for window in group])
        rewards = [
            float(row in REWARDED and not index) for row, group in enumerate(groups) for index in range(len(group))
        ]
        preferred: Any = None
        for model, optimiser in zip(self.models, self.optimisers, strict=True):
            output = model(**inputs)
            logits = torch.stack((output.start_logits, output.end_logits), dim=-1)
            preferred = logits.argmax(dim=1) if preferred is None else preferred
            losses = torch.nn.functional.cross_entropy(logits, preferred, reduction="none").mean(dim=1)
            (losses @ losses.new_tensor(rewards) / len(REWARDED)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()

    @torch.inference_mode()
    def evaluate(self, examples: Sequence[Example]) -> None:
        """Batches of 32 windows in file order. It takes each window's argmax, which is less than the kit does."""
        windows = [window for example in examples for window in self.cutter(example)]
        for start in range(0, len(windows), 32):
            output = self.models[0](**self._inputs(windows[start : start + 32]))
            torch.stack((output.start_logits, output.end_logits)).argmax(dim=-1).tolist()
