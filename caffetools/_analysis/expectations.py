"""What a user expects of a dataset, and the failure where it is otherwise."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from caffetools._analysis.problems import Problem
from caffetools._base.types import Shape
from caffetools._base.wording import first_few, shape_text


class Expectations(NamedTuple):
    records: int | None = None
    shape: Shape | None = None
    classes: int | None = None
    fingerprint: str | None = None

    def unmet_fingerprint(self, found: str | None) -> Iterator[Problem]:
        if self.fingerprint not in (None, found):
            sentence = f"Expected the fingerprint {self.fingerprint}, but it is {found}."
            yield Problem("expect_fingerprint", sentence)

    def unmet_count(self, count: int) -> Iterator[Problem]:
        if self.records not in (None, count):
            sentence = f"Expected a count of {self.records:,}, but it is {count:,}."
            yield Problem("expect_count", sentence)

    def unmet_shape(self, shapes: Counter[Shape], count: int) -> Iterator[Problem]:
        if not self.shape or 0 < count == shapes[self.shape]:
            return
        found = [f"{shape_text(s)} ({n:,})" for s, n in shapes.most_common() if s != self.shape]
        if shapeless := count - shapes.total():
            found.append(f"no image ({shapeless:,})")
        others = first_few(found) or "no records"
        sentence = f"Expected the shape {shape_text(self.shape)}, but found {others}."
        yield Problem("expect_shape", sentence)

    def unmet_classes(self, labels: Collection[int], remark: str = "") -> Iterator[Problem]:
        """N classes are the labels 0 to N-1, which a net with N outputs needs."""
        if self.classes is None or are_numbered_from_zero(labels, self.classes):
            return
        found = f"{len(labels):,}, labelled {min(labels)} to {max(labels)}" if labels else "none"
        yield Problem(
            "expect_classes",
            f"Expected {self.classes:,} classes, labelled 0 to {self.classes - 1}, "
            f"but found {found}. {remark}".rstrip(),
        )

    def unmet_box_classes(self, labels: Collection[int]) -> Iterator[Problem]:
        """SSD's num_classes counts the background, which no box has."""
        classes = {0, *labels}
        remark = "That counts the background, class 0, as SSD's num_classes does"
        if are_numbered_from_zero(classes, len(classes)):
            remark += f": for boxes labelled up to {max(classes)}, pass --expect_classes "
            remark += str(len(classes))
        return self.unmet_classes(classes, f"{remark}.")


def are_numbered_from_zero(labels: Collection[int], count: int) -> bool:
    return len(labels) == count and (min(labels), max(labels)) == (0, count - 1)
