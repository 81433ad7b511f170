"""The source models of a session."""

from collections.abc import Sequence
from typing import Any

import torch

from tta_lib.errors import InputError
from tta_lib.models.devices import memory_for_models
from tta_lib.models.reader import Reader
from tta_lib.storage import PathLike

Source = PathLike | Reader


def load_source(source: Source, settings: dict[str, Any]) -> Reader:
    """A reader of the caller's is copied, so learning never changes it."""
    if not isinstance(source, Reader | str) and not hasattr(source, "__fspath__"):
        raise InputError(f"A source is a model's name, its folder or a Reader, not {type(source).__name__}.")
    return source.copy(**settings) if isinstance(source, Reader) else Reader.load(source, **settings)


class Pool:
    def __init__(self, sources: Sequence[Source], settings: dict[str, Any]) -> None:
        if isinstance(sources, str | Reader) or not hasattr(sources, "__len__") or not sources:
            raise InputError("`sources` must be a list of at least one model name, folder or Reader.")
        self.sources = list(sources)
        self.readers = [load_source(source, settings) for source in sources]
        self.described = [{"name": reader.name, "fingerprint": reader.fingerprint()} for reader in self.readers]
        self.budget = memory_for_models(self.readers[0].device)
        self._resident: list[Reader] = []

    def __len__(self) -> int:
        return len(self.readers)

    def __getitem__(self, arm: int) -> Reader:
        """The reader, with room made for it: those idle longest move to the host."""
        reader = self.readers[arm]
        if self.budget < float("inf"):
            self._resident = [other for other in self._resident if other is not reader] + [reader]
            while len(self._resident) > 1 and sum(other.resident_bytes() for other in self._resident) > self.budget:
                self._resident.pop(0).move(torch.device("cpu"))
        return reader

    def require_unchanged(self, stored: list[dict[str, str]]) -> None:
        if len(stored) != len(self.described):
            raise InputError(f"The session began with {len(stored)} sources, not {len(self.described)}.")
        for position, (then, now) in enumerate(zip(stored, self.described, strict=True), 1):
            if then["fingerprint"] != now["fingerprint"]:
                raise InputError(
                    f"Source {position} has changed: the weights of {now['name']} are not those of {then['name']} when "
                    "the session began. Pass the original sources in their order, or start in another folder."
                )

    def require_one_tokenizer(self, purpose: str) -> None:
        if len({reader.cutter.encoder.fingerprint for reader in self.readers}) > 1:
            raise InputError(f"{purpose} needs sources that share one tokenizer.")

    def merge(self) -> None:
        """Replace the readers by one with their mean weights."""
        self.require_one_tokenizer("Averaging weights")
        first, *others = self.readers
        if any(other.shapes() != first.shapes() for other in others):
            raise InputError("Averaging weights needs sources of one architecture.")
        first.absorb(others)
        first.name = f"the mean of {len(self.readers)} sources"
        self.readers = [first]
