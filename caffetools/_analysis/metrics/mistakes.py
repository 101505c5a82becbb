"""The records that a net gets wrong, the most confident first."""

from collections.abc import Iterable
from typing import NamedTuple


class Mistake(NamedTuple):
    position: int  # of the record, from 0
    key: bytes
    label: int | None  # None where a net found an object and there is none
    predicted: int | None  # None for a box that it missed
    confidence: float
    label_confidence: float | None = None  # what it gave the label
    detail: str = ""


class Mistakes:
    """It counts them all, and keeps the `most` most confident, or with None every one."""

    def __init__(self, most: int | None) -> None:
        self.count = 0
        self._most = most
        self._kept: list[Mistake] = []

    def add(self, mistakes: Iterable[Mistake]) -> None:
        for mistake in mistakes:
            self.count += 1
            self._kept.append(mistake)
        if self._most is not None and len(self._kept) > 2 * self._most:
            self._kept = self.in_order()

    def in_order(self) -> list[Mistake]:
        def surest_first(mistake: Mistake) -> tuple[float, float, int]:
            return -mistake.confidence, mistake.label_confidence or 0, mistake.position

        return sorted(self._kept, key=surest_first)[: self._most]
