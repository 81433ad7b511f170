"""The models of a session: loading them, making room for them, and merging them."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any
from weakref import WeakSet

import numpy as np
import torch

from tta_lib.data.example import Example, Span, overlaps
from tta_lib.disk import PathLike
from tta_lib.errors import InputError
from tta_lib.models.devices import memory_for_models
from tta_lib.models.engines.rowwise import RowwiseEngine
from tta_lib.models.loading import commit_of
from tta_lib.models.reader import Reader

Source = PathLike | Reader
PROBE_QUESTIONS = 32
LEAST_AGREEMENT = 0.3  # below it, the sources' answers are no evidence that their mean works
TOLERANCE = 0.9  # sources that nearly always agree leave their mean no room to do better


def load_source(source: Source, settings: dict[str, Any]) -> Reader:
    """A reader of the caller's is copied, so learning never changes it."""
    if not isinstance(source, Reader | str) and not hasattr(source, "__fspath__"):
        raise InputError(f"A source is a model's name, its folder or a Reader, not {type(source).__name__}.")
    return source.copy(**settings) if isinstance(source, Reader) else Reader.load(source, **settings)


class Pool:
    def __init__(self, sources: Sequence[Source], settings: dict[str, Any]) -> None:
        if isinstance(sources, str | Reader) or not hasattr(sources, "__len__") or not sources:
            raise InputError("`sources` must be a list of at least one model name, folder or Reader.")
        self.sources: list[Source] = []
        self.readers: list[Reader] = []
        self.described: list[dict[str, Any]] = []
        self._settings = settings
        self._sharing: WeakSet[RowwiseEngine] = WeakSet()
        for source in sources:
            self.add(source)
        self.budget = memory_for_models(self.readers[0].device)
        self.host = torch.device("cpu")
        self.merged: tuple[int, ...] = ()
        """The arms that became one model, in the place of the first."""
        self._resident: list[Reader] = []

    def add(self, source: Source) -> None:
        reader = self._loaded(source)
        described = {
            "name": reader.name,
            "fingerprint": reader.fingerprint(),
            "tokenizer": reader.cutter.encoder.behaviour,
        }
        if revision := None if isinstance(source, Reader) else commit_of(reader.name):
            reader.name = reader.name.partition("@")[0]
            source, described = f"{reader.name}@{revision}", described | {"name": reader.name, "revision": revision}
        self.sources.append(source)
        self.readers.append(reader)
        self.described.append(described)

    def remove_last(self) -> None:
        del self.sources[-1], self.readers[-1], self.described[-1]

    def unadapted(self, arm: int) -> Reader:
        """A source as it was when it joined."""
        reader = self._loaded(self.sources[arm])
        if reader.fingerprint() != self.described[arm]["fingerprint"]:
            raise InputError(f"The weights of {reader.name} have changed since the session began.")
        reader.name = self.described[arm]["name"]
        return reader

    def reset(self) -> None:
        """Forget all learning."""
        self._resident = []
        if len(self.readers) < len(self.sources) and self.readers[0].optimiser.state:  # it began as their mean
            self.readers = [self.unadapted(arm) for arm in range(len(self.sources))]
            self.merge()
        for arm, reader in enumerate(self.readers):
            if reader.steps or self.merged[:1] == (arm,) or reader.optimiser.state:
                self.readers[arm] = self.unadapted(arm)
        self.merged = ()

    def _loaded(self, source: Source) -> Reader:
        reader = load_source(source, self._settings)
        if isinstance(reader.engine, RowwiseEngine):
            reader.engine.sharing = self._sharing
            self._sharing.add(reader.engine)
        return reader

    def __len__(self) -> int:
        return len(self.readers)

    def __getitem__(self, arm: int) -> Reader:
        """The reader, with room made for it: those idle longest move to the host."""
        reader = self.readers[arm]
        if self.budget < float("inf"):
            self._resident = [other for other in self._resident if other is not reader] + [reader]
            while len(self._resident) > 1 and sum(other.resident_bytes() for other in self._resident) > self.budget:
                self._resident.pop(0).move(self.host)
        return reader

    def require_unchanged(self, stored: list[dict[str, str]]) -> None:
        remedy = "Pass the same sources in the same order, or choose another `folder`."
        if len(stored) != len(self.described):
            raise InputError(f"This session has {len(stored)} sources, not {len(self.described)}. {remedy}")
        for position, (then, now) in enumerate(zip(stored, self.described, strict=True), 1):
            for key, part in (("fingerprint", "other weights"), ("tokenizer", "another tokenizer")):
                if then.get(key, now[key]) != now[key]:
                    raise InputError(f"Source {position} has changed: {now['name']} has {part}. {remedy}")

    def require_one_tokenizer(self, purpose: str) -> None:
        if len({reader.cutter.encoder.fingerprint for reader in self.readers}) > 1:
            raise InputError(f"{purpose} needs sources that share one tokenizer.")

    def mergeable(self, arms: Sequence[int], questions: Sequence[Example]) -> list[int]:
        """The first arm, and those of the others that can join it.

        The mean of models that began from different weights answers nonsense, and nothing in a checkpoint tells. So
        the mean is tried on the latest `questions`: it must agree with its parts about as well as they do with each
        other.
        """
        alike, probe = self._alike(arms), questions[-PROBE_QUESTIONS:]
        if len(alike) > 1:
            answers = [self[arm].answer(probe) for arm in alike]
            mean = self.readers[alike[0]].copy()
            mean.absorb([self.readers[arm] for arm in alike[1:]])
            merged = mean.answer(probe)
            needed = max(LEAST_AGREEMENT, TOLERANCE * np.mean([_agreement(*pair) for pair in combinations(answers, 2)]))
            if np.mean([_agreement(merged, own) for own in answers]) >= needed:
                return alike
        return alike[:1]

    def merge(self, arms: Sequence[int] | None = None) -> None:
        """Give the first of `arms` their mean weights. Without `arms`, the mean of all becomes the only reader."""
        first, *others = range(len(self)) if arms is None else arms
        if self._alike([first, *others]) != [first, *others]:
            raise InputError("Averaging weights needs sources of one architecture that share one tokenizer.")
        self.readers[first].absorb([self.readers[arm] for arm in others])
        if arms is None:
            self.readers[first].name = f"the mean of {len(self)} sources"
            del self.readers[1:]
        else:
            self.merged = tuple(arms)

    def _alike(self, arms: Sequence[int]) -> list[int]:
        """Those with the first one's architecture and tokenizer."""
        kinds = {arm: (self.readers[arm].shapes(), self.readers[arm].cutter.encoder.fingerprint) for arm in arms}
        return [arm for arm in arms if kinds[arm] == kinds[arms[0]]]


def _agreement(first: Sequence[Span], second: Sequence[Span]) -> float:
    return float(overlaps(first, second).diagonal().mean())
