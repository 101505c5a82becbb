"""Problems by name, and the verdict that every report of inspect ends in."""

import dataclasses
from collections.abc import Collection, Iterable
from typing import NamedTuple

from caffetools._base.reports import Report

# Scripts pass these names to --allow and read them in JSON, so none may ever change.
PROBLEMS = {
    "empty": "No records",
    "not_datums": "Records that are no Datum",
    "bad_images": "Images that do not decode",
    "unsupported_encoding": "Image formats that Caffe cannot decode",
    "foreign_records": "Records that Caffe cannot read",
    "unpadded_keys": "Keys that sort as 1, 10, 2",
    "mixed_shapes": "Images of several sizes",
    "gray_among_colour": "Gray images among colour ones",
    "mixed_channels": "Other mixes of channels",
    "channels_last": "A shape that looks like H×W×C",
    "one_label": "One label for all records",
    "labels_not_from_zero": "Labels that do not start at 0",
    "skipped_labels": "Labels that skip numbers",
    "sorted_labels": "An order sorted by label",
    "several_labels": "Several labels in a record",
    "non_finite_labels": "Labels that are NaN or infinite",
    "nameless_labels": "Labels without a class name",
    "other_numbering": "A file of names that numbers the classes otherwise",
    "empty_classes": "Named classes with no record",
    "duplicates": "Identical images",
    "conflicting_labels": "Identical images with different labels",
    "look_alikes": "Images that look alike",
    "conflicting_look_alikes": "Look-alikes with different labels",
    "leak": "An image both in training and in testing",
    "bad_boxes": "Boxes that are empty, inverted or outside the image",
    "no_boxes": "No box in any image",
    "background_boxes": "Boxes of the background class",
    "turned_boxes": "Boxes on images with an EXIF rotation",
    "bad_targets": "Masks or other targets that do not decode",
    "unpaired_keys": "Other keys in the label database",
    "mask_sizes": "Masks of another size than their images",
    "blank_masks": "Masks of only 0 and 255",
    "gray_level_masks": "Mask classes that look like gray levels",
    "repeated_paths": "Paths that are listed more than once",
    "missing_files": "Listed files that are missing",
    "bad_mean": "A mean with NaN, or stored H×W×C",
}


class Problem(NamedTuple):
    name: str
    sentence: str
    subject: str = ""  # tells apart several of one name, such as leaks into two datasets


@dataclasses.dataclass(kw_only=True)
class Verdict(Report):
    """Problems will hurt training. Failures are of checks that were asked for, and exit 1."""

    problems: list[str] = dataclasses.field(default_factory=list)
    problem_names: list[str] = dataclasses.field(default_factory=list)  # one for each problem
    failures: list[str] = dataclasses.field(default_factory=list)
    _problems: list[Problem] = dataclasses.field(default_factory=list, repr=False)
    _failures: list[Problem] = dataclasses.field(default_factory=list, repr=False)

    def note(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self._problems.append(problem)
            self.problems.append(problem.sentence)
            self.problem_names.append(problem.name)

    def fail(self, failures: Iterable[Problem]) -> None:
        for failure in failures:
            self._failures.append(failure)
            self.failures.append(failure.sentence)

    def judge(self, strict: bool, allow: Collection[str]) -> None:
        """Under --strict, fail on each kind of problem that is not allowed."""
        names = [name for name in dict.fromkeys(self.problem_names) if name not in allow]
        if strict and names:
            sentence = (
                f"--strict found problems: {', '.join(names)}. "
                f"To accept a kind, name it, as in --allow {names[0]}."
            )
            self.fail([Problem("strict", sentence)])
