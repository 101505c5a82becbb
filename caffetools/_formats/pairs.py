"""Images with a second dataset of their targets, as Caffe's two Data layers read them."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from caffetools._formats.chunks import Chunk
from caffetools._formats.source import Source
from caffetools._formats.wrappers import Wrapper


class Paired(Wrapper):
    """Each chunk carries its `targets`, so selecting or ordering records keeps both in step."""

    def __init__(self, images: Source, targets: Source) -> None:
        super().__init__(images)
        self.targets = targets

    def take(self, indices: Sequence[int]) -> Chunk:
        return dataclasses.replace(self.inner.take(indices), targets=self.targets.take(indices))

    def gather(self, indices: Sequence[int]) -> Iterator[Chunk]:
        return self._with_targets(self.inner.gather(indices), indices)

    def chunks(self, piece: Any = None) -> Iterator[Chunk]:
        assert piece is None, "a pair is read whole"
        return self._with_targets(self.inner.chunks(), range(len(self.targets)))

    def _with_targets(self, chunks: Iterable[Chunk], indices: Sequence[int]) -> Iterator[Chunk]:
        start = 0
        for chunk in chunks:
            targets = self.targets.take(indices[start : start + len(chunk)])
            yield dataclasses.replace(chunk, targets=targets)
            start += len(chunk)
