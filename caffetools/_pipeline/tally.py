"""What a run counted, in a form that can be added up and stored."""

import base64
import dataclasses
import os
import zlib
from array import array
from collections import Counter
from collections.abc import Iterator
from typing import Any, Self

from caffetools._base.types import Shape
from caffetools._base.wording import first_few
from caffetools._formats.source import Source
from caffetools._pipeline.made import Made
from caffetools.io._image_files import Stamp


@dataclasses.dataclass
class Tally:
    done: int = 0
    # Each cause, with the places in the whole run's order that it befell.
    skipped: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    damaged: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    shapes: Counter[Shape] = dataclasses.field(default_factory=Counter)
    notices: Counter[str] = dataclasses.field(default_factory=Counter)
    first_noticed: dict[str, int] = dataclasses.field(default_factory=dict)  # each one's place
    doubtful: dict[str, list[int]] = dataclasses.field(default_factory=dict)  # of annotations
    unknown: dict[str, list[int]] = dataclasses.field(default_factory=dict)  # classes of boxes
    stamps: "array[int]" = dataclasses.field(default_factory=lambda: array("I"))  # see `stamp_of`
    reused: int = 0

    @property
    def skipped_count(self) -> int:
        return sum(map(len, self.skipped.values()))

    @property
    def damaged_count(self) -> int:
        return sum(map(len, self.damaged.values()))

    @property
    def written(self) -> int:
        return self.done - self.skipped_count

    def problems(self) -> Iterator[tuple[int, str, bool]]:
        """Each bad image's place and cause, and whether it was stored all the same."""
        for stored, causes in enumerate((self.skipped, self.damaged)):
            for cause, places in causes.items():
                yield from ((place, cause, bool(stored)) for place in places)

    def count(self, place: int, made: Made) -> None:
        self.done += 1
        self.stamps.append(made.stamp)
        for name in made.unknown_classes:
            self.unknown.setdefault(name, []).append(place)
        if made.error is not None:
            self.skipped.setdefault(made.error, []).append(place)
            return
        self.shapes[made.shape] += 1
        self.reused += made.is_reused
        if made.damage:
            self.damaged.setdefault(made.damage, []).append(place)
        if made.notices:
            for name in dict.fromkeys(made.notices):  # once for a stack
                self.notices[name] += 1
                self.first_noticed.setdefault(name, place)
        for doubt in made.doubts:
            self.doubtful.setdefault(doubt, []).append(place)

    def merge(self, other: Self) -> None:
        self.done += other.done
        self.reused += other.reused
        self.stamps += other.stamps
        self.first_noticed = other.first_noticed | self.first_noticed
        for ours, theirs in (
            (self.skipped, other.skipped),
            (self.damaged, other.damaged),
            (self.doubtful, other.doubtful),
            (self.unknown, other.unknown),
        ):
            for cause, places in theirs.items():
                ours.setdefault(cause, []).extend(places)
        self.shapes.update(other.shapes)
        self.notices.update(other.notices)

    def to_json(self) -> dict[str, Any]:
        """As checkpoints and shard notes store it."""
        return {
            "done": self.done,
            "skipped": self.skipped,
            "damaged": self.damaged,
            "shapes": list(self.shapes.items()),
            "notices": self.notices,
            "first_noticed": self.first_noticed,
            "doubtful": self.doubtful,
            "unknown": self.unknown,
            "stamps": base64.b64encode(self.stamps).decode(),
            "reused": self.reused,
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        shapes = Counter({tuple(shape): count for shape, count in fields["shapes"]})
        tally = cls(
            fields["done"], fields["skipped"], fields["damaged"], shapes, Counter(fields["notices"])
        )
        # Release 0.1.0 stored none of these.
        tally.first_noticed = fields.get("first_noticed", {})
        tally.doubtful, tally.reused = fields.get("doubtful", {}), fields.get("reused", 0)
        tally.unknown = fields.get("unknown", {})
        stamps = base64.b64decode(fields.get("stamps", ""))
        tally.stamps.frombytes(stamps or bytes(tally.stamps.itemsize * tally.done))
        return tally

    def changed_files(self, source: Source) -> str:
        """Names the entries whose files are not as they were when this counted them, if any."""
        if not any(self.stamps):
            return ""
        listed = (chunk.codec.listed(item) for chunk in source.chunks() for item in chunk.items)
        changed = [
            os.fsdecode(entry[0].paths[entry[1]])
            for stamp, entry in zip(self.stamps, listed, strict=False)
            if stamp and entry and stamp != stamp_of(entry[0].stamps(entry[1]))
        ]
        cause = "files have another size or date than when they were converted"
        return f"{cause} ({first_few(changed[:5], len(changed))})" if changed else ""


def stamp_of(files: list[Stamp]) -> int:
    """A hash of the sizes and dates of an entry's files, as `cp -p` keeps them. 0 is unknown."""
    stamp = 0
    for size, modified, _, _ in files:
        stamp = zlib.crc32(b"%d %d;" % (size, modified), stamp)
    return stamp or 1
