"""Every released `Policy` could be asked about merging."""

from collections.abc import Sequence


class NeverMerges:
    def to_merge(self) -> tuple[int, ...]:
        return ()

    def merged(self, arms: Sequence[int]) -> None:
        pass
