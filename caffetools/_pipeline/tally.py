"""What a conversion counted, in a form that can be added up, and naming each bad image."""

import base64
import csv
import dataclasses
import io
import logging
import os
import zlib
from array import array
from collections import Counter
from collections.abc import Iterator
from typing import Any, Self

from caffetools._base.outputs import file_kind
from caffetools._base.types import Shape, StrPath
from caffetools._base.wording import first_few, log
from caffetools._formats.images import FileSource
from caffetools._formats.sink import ErrorLimit
from caffetools._pipeline.mean import log_processed
from caffetools.errors import FormatError
from caffetools.io._image_files import Stamp
from caffetools.io._images.recode import NOTICES, WARNINGS

# An MXNet list has three columns too, but its second is a number.
REJECTS = file_kind("no list of rejects", rb"[0-9]+\t(?![-0-9.]+\t)[^\t\n]+\t[^\t\n]+\n")


@dataclasses.dataclass
class Tally:
    done: int = 0
    # Each cause, with the places in the whole conversion's order that it befell.
    skipped: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    damaged: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    shapes: Counter[Shape] = dataclasses.field(default_factory=Counter)
    notices: Counter[str] = dataclasses.field(default_factory=Counter)
    first_noticed: dict[str, int] = dataclasses.field(default_factory=dict)  # each one's place
    doubtful: dict[str, list[int]] = dataclasses.field(default_factory=dict)  # of annotations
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

    def merge(self, other: Self) -> None:
        self.done += other.done
        self.reused += other.reused
        self.stamps += other.stamps
        self.first_noticed = other.first_noticed | self.first_noticed
        for ours, theirs in (
            (self.skipped, other.skipped),
            (self.damaged, other.damaged),
            (self.doubtful, other.doubtful),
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
        stamps = base64.b64decode(fields.get("stamps", ""))
        tally.stamps.frombytes(stamps or bytes(tally.stamps.itemsize * tally.done))
        return tally

    def changed_files(self, plan: FileSource) -> str:
        """Names the entries whose files are not as they were when this counted them, if any."""
        entries = plan.entries
        changed = [
            index
            for index, stamp in zip(plan.order, self.stamps, strict=False)
            if stamp and stamp != stamp_of(entries.stamps(index))
        ]
        names = [os.fsdecode(entries.paths[index]) for index in changed[:5]]
        cause = "files have another size or date than when they were converted"
        return f"{cause} ({first_few(names, len(changed))})" if changed else ""


def stamp_of(files: list[Stamp]) -> int:
    """A hash of the sizes and dates of an entry's files, as `cp -p` keeps them. 0 is unknown."""
    stamp = 0
    for size, modified, _, _ in files:
        stamp = zlib.crc32(b"%d %d;" % (size, modified), stamp)
    return stamp or 1


class Watch:
    def __init__(self, plan: FileSource, max_errors: int | None) -> None:
        """`plan` is the whole conversion's, since tallies count places in that."""
        self.tally = Tally()
        self._plan = plan
        self._errors = ErrorLimit(max_errors)
        self._written = 0

    def observe(self, step: Tally) -> None:
        entries = self._plan.entries
        for name, place in step.first_noticed.items():
            if name in WARNINGS and name not in self.tally.first_noticed:
                log.warning("%s: %s", self._plan.where(place), NOTICES[name].format("a file"))
        doubts = ((place, cause) for cause, places in step.doubtful.items() for place in places)
        for place, cause in sorted(doubts):
            log.warning("%s: %s. Stored as SSD would.", self._plan.where(place), cause)
        self.tally.merge(step)
        for place, cause, stored in sorted(step.problems()):
            index = self._plan.order[place]
            if not stored:
                glued = os.fsdecode(entries.root.path + entries.paths[index])
                log.info("Could not open or find file %s", glued, extra={"glog": logging.ERROR})
            outcome = "Stored as Caffe would" if stored else "Skipped"
            self._errors.add(entries.where(index), cause, outcome)
        log_processed(self._written, self._written + step.written, 1000)
        self._written += step.written

    def rejects(self) -> bytes:
        """A line for each bad image, in the list's order: LINE, PATH and CAUSE, with tabs."""
        entries, order = self._plan.entries, self._plan.order
        table = io.StringIO()
        writer = csv.writer(table, delimiter="\t", lineterminator="\n")
        for index, cause in sorted((order[at], cause) for at, cause, _ in self.tally.problems()):
            path = entries.paths[index].decode("utf-8", "surrogateescape")
            # Still the same file, but neither a spreadsheet's formula nor a command's flag.
            prefix = "./" if path.startswith(("=", "+", "-", "@")) else ""
            writer.writerow((entries.lines[index], prefix + path, cause))
        return table.getvalue().encode("utf-8", "surrogateescape")


def require_records(tally: Tally, database: StrPath) -> None:
    if not tally.written:
        raise FormatError(f"No image could be read, so {database} was not written.")
