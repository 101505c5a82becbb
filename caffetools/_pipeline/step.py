"""A worker's part of the loop: one chunk is made into records, and encoded for each output."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from caffetools._analysis.pixel_sums import PixelSums
from caffetools._base.types import Buffer
from caffetools._formats.chunks import Chunk
from caffetools._formats.relabelled import Relabelled, Relabelling
from caffetools._pipeline.made import Made, Ready
from caffetools._pipeline.making import Maker
from caffetools._pipeline.tally import Tally
from caffetools.errors import FormatError
from caffetools.io._images.codecs import dense_planes
from caffetools.io._records.record import Record


class Encoder(NamedTuple):
    """The methods of a Sink that run on workers."""

    encode: Callable[[Chunk], Any]
    loses: Callable[[Chunk], set[str]]


class Encoded(NamedTuple):
    """What one Sink gets of a step."""

    keys: Sequence[Buffer]
    content: Any


class Loss(NamedTuple):
    """The first record of a step that holds something which an output leaves out."""

    place: int
    kept_label: int | None


@dataclasses.dataclass
class Step:
    """What a worker made of one chunk. A place is a record's position in the whole run, from 0."""

    tally: Tally = dataclasses.field(default_factory=Tally)
    places: Sequence[int] = ()  # of the records to write
    encoded: list[Encoded] = dataclasses.field(default_factory=list)
    nbytes: int = 0
    losses: dict[str, Loss] = dataclasses.field(default_factory=dict)
    sums: PixelSums = dataclasses.field(default_factory=PixelSums)
    memos: list[bytes] = dataclasses.field(default_factory=list)
    relabelling: Relabelling | None = None  # which knows the classes that it has met
    failure: str | None = None  # what ends the whole run

    @property
    def done(self) -> int:
        return self.tally.done


@dataclasses.dataclass(frozen=True)
class Work:
    """Turns a chunk into a Step. Without a maker, stored records reach the encoders unchanged."""

    encoders: Sequence[Encoder]
    maker: Maker | None
    relabelling: Relabelling | None
    with_mean: bool

    def __call__(self, chunk: Chunk, first_place: int, most_bytes: float = math.inf) -> Step:
        step = Step()
        if self.maker:
            chunk = _make(self.maker, chunk, first_place, most_bytes, step)
        else:
            step.tally.done = len(chunk)
            step.places = range(first_place, first_place + len(chunk))
        if self.relabelling:
            step.relabelling = Relabelling(self.relabelling.new)
            chunk = dataclasses.replace(chunk, codec=Relabelled(chunk.codec, step.relabelling))
        if len(chunk):
            chunk = self._encode(chunk, step)
        if self.with_mean:  # of what is stored, after any loss
            for item in chunk.items:
                step.sums.add([dense_planes(chunk.codec.sample(item, "native").planes)])
        return step

    def _encode(self, chunk: Chunk, step: Step) -> Chunk:
        """Encode the rows that all outputs can take, so a pair stays in step, and return them."""
        failures: dict[int, str] = {}
        step.encoded = []
        for encoder, part in zip(self.encoders, chunk.with_targets(), strict=False):
            content = encoder.encode(part)
            step.encoded.append(Encoded(part.keys, content))
            for name in encoder.loses(part):
                step.losses.setdefault(name, _first_loss(name, encoder, part, step.places))
            if not isinstance(content, list):  # only a list can hold errors: see `Sink.encode`
                continue
            prefix = "" if part is chunk else "its target: "
            for row, result in enumerate(content):
                if isinstance(result, FormatError):
                    failures.setdefault(row, f"{prefix}{result}")
        if not failures:
            return chunk
        for row, cause in failures.items():
            step.tally.skipped.setdefault(cause, []).append(step.places[row])
        sound = [row for row in range(len(chunk)) if row not in failures]
        step.places = [step.places[row] for row in sound]
        # An encoder may have turned its whole chunk into one array, so the rest is encoded again.
        return self._encode(chunk.select(sound), step) if sound else chunk.select(sound)


def _make(maker: Maker, chunk: Chunk, first_place: int, most_bytes: float, step: Step) -> Chunk:
    """The records that could be made. `step` learns of the rest."""
    rows: list[int] = []
    records: list[Made] = []
    for row, made in enumerate(maker.make(chunk, most_bytes)):
        if made.error is None and maker.required and made.shape != maker.required.shape:
            step.failure = maker.required.refusal(chunk.where(row), made.shape)
            break
        step.tally.count(first_place + row, made)
        if made.memo:
            step.memos.append(made.memo)
        if made.error is None:
            rows.append(row)
            records.append(made)
    step.places = [first_place + row for row in rows]
    step.nbytes = sum(made.nbytes for made in records)
    keys = [chunk.keys[row] for row in rows]
    target_keys = [chunk.targets.keys[row] for row in rows] if chunk.targets else keys
    targets = Chunk(Ready(), target_keys, [made.target for made in records])
    contents = [made.content for made in records]
    are_values = Record not in set(map(type, contents))
    return Chunk(Ready(holds_values=are_values), keys, contents, targets)


def _first_loss(name: str, encoder: Encoder, chunk: Chunk, places: Sequence[int]) -> Loss:
    row = next(row for row in range(len(chunk)) if name in encoder.loses(chunk.select([row])))
    [label] = chunk.select([row]).each(chunk.codec.label)
    return Loss(places[row], label if isinstance(label, int) else None)
