"""Making the records of a chunk, whether its rows are image files or stored records."""

import dataclasses
import math
from typing import NamedTuple

from caffetools._base.types import Shape
from caffetools._base.wording import shape_text
from caffetools._formats.chunks import Chunk
from caffetools._formats.source import Source
from caffetools._pipeline.from_files import DecodedEntry, FileMaker
from caffetools._pipeline.from_records import RecordMaker
from caffetools._pipeline.made import Made


class RequiredShape(NamedTuple):
    shape: Shape
    where: str  # the record that set it
    flag: str  # the flag that asks for one shape

    def refusal(self, where: str, shape: Shape) -> str:
        return (
            f"{where} is {shape_text(shape)}, but {self.where} is {shape_text(self.shape)}, and "
            f"{self.flag} needs one shape. Give --resize_height and --resize_width."
        )


@dataclasses.dataclass(frozen=True)
class Maker:
    files: FileMaker
    records: RecordMaker = dataclasses.field(default_factory=RecordMaker)
    required: RequiredShape | None = None

    def make(self, chunk: Chunk, most_bytes: float = math.inf) -> list[Made]:
        """A result for each row, or for as many of the first as `most_bytes` hold."""
        # Decoding empties the CPU's caches, so the rest is quicker in a run of its own.
        drafts = zip(chunk.keys, self._drafts(chunk, most_bytes), strict=False)
        finish = self.files.finish
        return [made if isinstance(made, Made) else finish(made, key) for key, made in drafts]

    def _drafts(self, chunk: Chunk, most_bytes: float) -> list[DecodedEntry | Made]:
        drafts: list[DecodedEntry | Made] = []
        size = 0
        for row, entry in enumerate(list(map(chunk.codec.listed, chunk.items))):
            if entry:
                drafts.append(self.files.decode(*entry))
            else:
                drafts.append(self.records.make(chunk, row, with_shape=self.required is not None))
            size += drafts[-1].nbytes
            if size >= most_bytes:
                break
        return drafts

    def requiring_first_shape(self, source: Source, flag: str) -> "Maker":
        """A Maker under which every record must have the shape of the first that can be made."""
        probe = dataclasses.replace(self, required=RequiredShape((0, 0, 0), "", flag))
        for chunk in source.chunks():
            for row in range(len(chunk)):
                [made] = probe.make(chunk.select([row]))
                if made.error is None:
                    required = RequiredShape(made.shape, chunk.where(row), flag)
                    return dataclasses.replace(self, required=required)
        return self
