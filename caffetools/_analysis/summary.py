"""The report on a whole dataset, and the problems that a survey shows by itself."""

import dataclasses
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from caffetools._analysis import findings
from caffetools._analysis.contents import IGNORED, Boxes, MaskClass, SeveralLabels, commonest_first
from caffetools._analysis.copies import Group
from caffetools._analysis.findings import Gaps
from caffetools._analysis.fingerprint import fingerprint_of
from caffetools._analysis.problems import Problem, Verdict
from caffetools._analysis.survey import NOT_A_DATUM, BadRecord, Survey, is_beyond_caffe
from caffetools._base.reports import Report, ShapeCount, shape_counts
from caffetools._base.types import Shape
from caffetools._base.wording import first_few
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.source import Source
from caffetools.db._shards import read_note, shard_folders


@dataclasses.dataclass
class SplitLeak(Report):
    """The images that two splits of a dataset have in common."""

    splits: tuple[str, str]
    count: int  # of the first split's records that the second has too
    shared: list[tuple[str, str]]  # a key of each


@dataclasses.dataclass
class DatasetReport(Verdict):
    """What a dataset holds, and what is wrong with it."""

    kind: str  # database, or else as `backend`
    backend: str  # lmdb, leveldb, folder, list, ...
    count: int
    bytes: int  # of its files
    shards: int  # that were read as one; 0 for a single database
    splits: dict[str, int]  # the records of each that was read
    shapes: list[ShapeCount]
    formats: dict[str, int]
    labels: dict[int, int]
    annotated: int
    key_gaps: Gaps | None  # None where the keys are not numbered
    not_datums: int
    bad_images: int
    bad: list[BadRecord]  # the first few, or many more if the images were decoded
    fingerprint: str | None
    boxes: Boxes | None
    mask_classes: dict[int, MaskClass] | None
    several_labels: list[SeveralLabels]
    floats: list[SeveralLabels]  # that Datums hold beside their images
    dialects: dict[str, int]  # what the records are that Caffe cannot read
    more: dict[str, int]  # what else records hold
    _is_unpadded: bool
    limit: int | None = None
    identical: list[Group] | None = None
    similar: list[Group] | None = None
    too_plain: int | None = None  # images that `similar` knows only by their exact values
    shared: dict[str, list[tuple[str, str]]] = dataclasses.field(default_factory=dict)
    split_leaks: list[SplitLeak] | None = None  # None unless they were looked for
    _names: ClassNames | None = None
    _has_target_images: bool = False  # in a label database, so its own labels mean nothing

    def _classes(self) -> list[int]:
        """The classes that a net would learn, ascending."""
        if self.mask_classes:
            return [label for label in self.mask_classes if label != IGNORED]
        return sorted(self.boxes.classes if self.boxes else self.labels)

    def _has_own_labels(self) -> bool:
        """Whether a record's label means anything. Beside a mask or a target image it is 0."""
        return not (self.mask_classes or self._has_target_images)

    def _usual_shape(self) -> Shape:
        """The commonest number of channels, and the commonest height and width."""
        channels: Counter[int] = Counter()
        sizes: Counter[tuple[int, int]] = Counter()
        for row in self.shapes:
            channels[row.shape[0]] += row.count
            sizes[row.shape[1], row.shape[2]] += row.count
        colour_first = sorted(channels, key=lambda count: count != 3)  # which wins a tie
        usual_channels = max(colour_first, key=channels.__getitem__, default=0)
        return usual_channels, *max(sizes, key=sizes.__getitem__, default=(0, 0))

    def _empty_classes(self) -> list[int]:
        """The classes with a name but no record. No box is background, and masks ignore 255."""
        if self.limit or self.several_labels or self._has_target_images or not self._classes():
            return []
        in_use = self._classes()
        if self.mask_classes:
            in_use.append(IGNORED)
        elif self.boxes:
            in_use.append(0)
        return findings.empty_classes(in_use, self._names)

    def _class_counts(self) -> dict[int, int]:
        """The records, boxes or pixels of each class, also of those that have none."""
        if self.mask_classes:
            counts = {label: row.pixels for label, row in self.mask_classes.items()}
        else:
            counts = dict(self.boxes.classes if self.boxes else self.labels)
        return dict(sorted((counts | dict.fromkeys(self._empty_classes(), 0)).items()))


def summarise(
    source: Source, survey: Survey, fingerprint: bool, has_own_labels: bool
) -> DatasetReport:
    formats: Counter[str] = Counter()
    for form, count in survey.forms.items():
        formats[form.format] += count
    labels = survey.label_array()
    labels = labels[labels != NOT_A_DATUM]
    is_database = source.codec.holds_values
    contents, files = survey.contents, source.image_files
    report = DatasetReport(
        kind="database" if is_database else source.storage.format,
        backend=source.storage.format,
        count=len(survey),
        bytes=files.size_on_disk(range(len(survey))) if files else source.storage.size_on_disk,
        shards=len(shard_folders(Path(source.name))) if is_database else 0,
        splits=_split_sizes(source, len(survey)),
        shapes=shape_counts(survey.shapes()),
        formats=dict(formats.most_common()),
        labels=findings.histogram(labels),
        annotated=survey.annotated,
        key_gaps=_key_gaps(survey, is_shard=is_database and bool(read_note(Path(source.name)))),
        not_datums=survey.not_datums,
        bad_images=survey.bad_images,
        bad=survey.bad,
        fingerprint=fingerprint_of(bytes(survey.block_digests)) if fingerprint else None,
        boxes=contents.boxes if contents.boxes.images else None,
        mask_classes=survey.mask_classes() if has_own_labels else None,
        several_labels=commonest_first(contents.several_labels),
        floats=commonest_first(contents.floats),
        dialects=dict(contents.dialects.most_common()),
        more=dict(contents.more.most_common()),
        _is_unpadded=survey.unpadded is not None,
    )
    report.note(_record_problems(report))
    report.note(_content_problems(report, survey))
    report.note(findings.shape_problems(survey.shapes(), is_resized=bool(report.boxes)))
    if report.boxes:
        report.boxes.classes = Counter(dict(sorted(report.boxes.classes.items())))
        report.note(report.boxes.problems())
    elif has_own_labels and not (survey.annotated or report.mask_classes or report.several_labels):
        reorder = "copy --shuffle" if _has_order(source) else None
        report.note(findings.label_problems(labels, report.labels, reorder))
    return report


def _split_sizes(source: Source, count: int) -> dict[str, int]:
    if source.split:
        return {source.split: count}
    return {name: len(indices) for name, indices in source.splits.items()}


def _has_order(source: Source) -> bool:
    """Files have none unless a list gives them one."""
    return source.image_files is None or bool(source.image_files.lines)


def _key_gaps(survey: Survey, is_shard: bool) -> Gaps | None:
    numbers = np.sort(np.frombuffer(survey.key_numbers, np.int64))
    # Numbers that repeat, as in 2007_000027, are no positions.
    if not 0 < len(numbers) == len(survey) or not np.diff(numbers).all():
        return None
    return findings.gaps_in(numbers, int(numbers[0]) if is_shard else 0)


def _record_problems(report: DatasetReport) -> Iterator[Problem]:
    def keys(count: int, *, is_datum: bool) -> str:
        named = [record.key for record in report.bad if record._is_datum == is_datum]
        return f"{count:,} ({first_few(named, count)})"

    if not report.count:
        yield Problem("empty", "The database is empty.")
    if report.not_datums:
        found = keys(report.not_datums, is_datum=False)
        yield Problem("not_datums", f"Records that are no Datum: {found}.")
    if report.bad_images:
        yield Problem("bad_images", f"Bad images: {keys(report.bad_images, is_datum=True)}.")
    beyond = [name.upper() for name in report.formats if is_beyond_caffe(name)]
    if beyond and report.kind == "database":
        yield Problem(
            "unsupported_encoding",
            f"Caffe cannot decode {' or '.join(beyond)} files. "
            "convert_imageset stores them raw, or as JPEG with --encode_type jpg.",
        )


def _content_problems(report: DatasetReport, survey: Survey) -> Iterator[Problem]:
    contents = survey.contents
    for dialect, count in report.dialects.items():
        yield Problem(
            "foreign_records", f"Records that Caffe cannot read: {count:,}, each {dialect}."
        )
    if report.several_labels and report.kind == "database" and not report.dialects:
        yield Problem(
            "several_labels",
            "Records have several labels, of which Caffe's own Data layer reads only the last.",
        )
    if contents.odd_labels:
        yield Problem(
            "non_finite_labels",
            f"Records with a label that is NaN or infinite: {contents.odd_labels:,}.",
        )
    if contents.turned_boxes:
        yield Problem(
            "turned_boxes",
            f"Images with boxes and an EXIF rotation: {contents.turned_boxes:,}. They are "
            "read unturned, so boxes drawn on the upright image are misplaced: see --sheet. "
            "convert_annoset --quality 95 stores them upright.",
        )
    if survey.unpadded:
        earlier, later = map(os.fsdecode, survey.unpadded)
        yield Problem(
            "unpadded_keys",
            f"The keys' numbers lack leading zeros, so Caffe reads '{earlier}' before '{later}'. "
            "copy --numeric_order writes the records in the order of their numbers.",
        )
