"""What a conversion counted, in a form that workers, checkpoints and shards can add up."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import Any, Self

from caffetools.io._wire import Shape

NOTICES = (
    "lost_depth",
    "lost_alpha",
    "stored_gray",
    "stored_unrotated",
    "stored_deep",
    "turned_without_mask",
)


@dataclasses.dataclass
class Tally:
    done: int = 0
    # Each cause, with the places in the whole conversion's order that it befell.
    skipped: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    damaged: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    shapes: Counter[Shape] = dataclasses.field(default_factory=Counter)
    notices: Counter[str] = dataclasses.field(default_factory=Counter)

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
        for ours, theirs in ((self.skipped, other.skipped), (self.damaged, other.damaged)):
            for cause, places in theirs.items():
                ours.setdefault(cause, []).extend(places)
        self.shapes.update(other.shapes)
        self.notices.update(other.notices)

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "shapes": list(self.shapes.items())}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        shapes = Counter({tuple(shape): count for shape, count in fields["shapes"]})
        return cls(**{**fields, "shapes": shapes, "notices": Counter(fields["notices"])})
