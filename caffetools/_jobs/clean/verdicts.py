"""Which records go, and why."""

from collections.abc import Iterator, Sequence

import numpy as np

from caffetools._analysis.copies import (
    Group,
    Grouping,
    conflicts_in,
    group_images,
    keys_of,
    repeats_in,
    shared_images,
)
from caffetools._analysis.survey import NOT_A_DATUM, Survey
from caffetools._base.types import Array
from caffetools._formats.source import Source

REASONS = ("excluded", "bad", "leak", "conflict", "duplicate", "similar")
_KEPT = -1
_ROWS_AT_ONCE = 10_000


class Verdicts:
    """A record goes for the first reason that is found, and has no say in later ones."""

    def __init__(self, sources: Sequence[Source], surveys: Sequence[Survey]) -> None:
        """The first source is cleaned, and must not overlap the others."""
        self._sources, self._surveys = sources, surveys
        count = len(surveys[0])
        self._reasons = np.full(count, _KEPT, np.int8)
        self._twins = np.zeros(count, np.intp)  # the index of the record that it is a copy of
        self._twin_sources = np.zeros(count, np.int32)
        self._causes: dict[int, str] = {}
        self.conflicts: list[Group] = []

    def kept(self) -> Array:
        return np.flatnonzero(self._reasons == _KEPT)

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self._reasons[self._reasons != _KEPT], minlength=len(REASONS))
        return dict(zip(REASONS, counts.tolist(), strict=True))

    def reject(self, indices: Array, reason: str, twins: Array | int = 0, source: int = 0) -> None:
        is_new = self._reasons[indices] == _KEPT
        new = indices[is_new]
        self._reasons[new], self._twin_sources[new] = REASONS.index(reason), source
        self._twins[new] = np.broadcast_to(twins, indices.shape)[is_new]

    def reject_bad(self, survey: Survey, prefix: str = "") -> None:
        self._causes = {bad._index: prefix + bad.cause for bad in survey.bad} | self._causes
        self.reject(np.array([bad._index for bad in survey.bad], np.intp), "bad")

    def reject_copies(self, labels: Source | None, similar: bool) -> None:
        """The search for look-alikes compares neighbours, and a removal makes new neighbours.

        So it is repeated on what is left until it finds nothing, as `inspect` then will not.
        """
        before = None
        while len(kept := self.kept()) not in (0, before):
            ours, *others = group_images(self._surveys, similar=similar, among=kept)
            for number, theirs in enumerate(others, 1):
                leaks, twins = shared_images(ours, theirs)
                self.reject(leaks, "leak", twins, number)
            self._reject_repeats(ours, labels)
            before = len(kept if similar else self.kept())

    def _reject_repeats(self, ours: Grouping, labels: Source | None) -> None:
        (indices, groups), source, survey = ours, self._sources[0], self._surveys[0]
        conflicts = conflicts_in(source, survey, ours, labels) & (self._reasons[indices] == _KEPT)
        if conflicts.any():
            named = repeats_in(source, survey, ours, conflicts).groups
            self.conflicts += [group for group in named if group.conflicts]
        firsts = indices[groups]
        self.reject(indices[conflicts], "conflict", firsts[conflicts])
        digests, is_later = survey.digests(), firsts != indices
        is_exact = is_later & (digests[indices] == digests[firsts])
        self.reject(indices[is_exact], "duplicate", firsts[is_exact])
        self.reject(indices[is_later], "similar", firsts[is_later])

    def rows(self) -> Iterator[list[tuple[str, int | None, str, str]]]:
        """The key, label, reason and detail of each record that goes, some at a time."""
        rejected = np.flatnonzero(self._reasons != _KEPT)
        for start in range(0, len(rejected), _ROWS_AT_ONCE):
            indices = rejected[start : start + _ROWS_AT_ONCE]
            twins = [
                iter(keys_of(source, self._twins[indices[self._twin_sources[indices] == number]]))
                for number, source in enumerate(self._sources)
            ]
            rows = zip(indices.tolist(), keys_of(self._sources[0], indices), strict=True)
            yield [self._row(i, key, next(twins[self._twin_sources[i]])) for i, key in rows]

    def _row(self, index: int, key: str, twin: str) -> tuple[str, int | None, str, str]:
        label, reason = self._surveys[0].labels[index], REASONS[self._reasons[index]]
        details = {
            "excluded": "listed in --exclude",
            "bad": self._causes.get(index, ""),
            "leak": f"in {self._sources[self._twin_sources[index]].name} as {twin}",
            "conflict": f"the labels differ in the group of {twin}",
            "duplicate": f"identical to {twin}",
            "similar": f"looks like {twin}",
        }
        return key, None if label == NOT_A_DATUM else label, reason, details[reason]
