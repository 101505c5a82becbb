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
    # Of a solver, a net or a caffemodel.
    "other_mean": "Training and test subtract other means",
    "other_scale": "Training and test have other scales",
    "other_class_names": "Training and test name their classes otherwise",
    "partial_test": "A test_iter that misses part of the test set",
    "no_test": "A test_interval without a test net",
    "no_learning": "No loss, no learning rate or no data to train on",
    "unpaired_counts": "Images and labels of other counts",
    "transformed_apart": "Images and labels that are cropped, mirrored or shuffled apart",
    "misread_labels": "Labels that do not reach the loss as whole numbers",
    "ignored_settings": "Settings that Caffe passes over",
    "in_place": "A layer that overwrites the input that it still needs",
    "zero_weights": "Hidden layers that start with weights of 0",
    "untrained_layers": "Test layers that get no weights from training",
    "unloaded_weights": "Layers for which the caffemodel has no weights",
    "non_finite_weights": "Weights that are NaN or infinite",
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
