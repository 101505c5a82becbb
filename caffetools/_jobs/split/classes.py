"""Reading the classes that each record has: its label, or those of its boxes or its mask."""

from array import array
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from caffetools._analysis.contents import IGNORED
from caffetools._analysis.survey import Survey
from caffetools._base.parallel import map_ordered
from caffetools._base.types import Array
from caffetools._formats.access import scan
from caffetools._formats.boxes.files import AnnotationFiles, annotation_place
from caffetools._formats.chunks import Chunk
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.source import Names, Source
from caffetools._jobs.split.opening import Whole
from caffetools._jobs.split.options import SplitOptions
from caffetools._jobs.split.strata import Strata, no_classes, one_class_each, several_classes_each
from caffetools.errors import FormatError
from caffetools.io._images.masks import class_numbers
from caffetools.io._images.record_facts import pixels_by_class

Labels = Collection[int] | None  # None for a target that has no classes, such as a depth map


class Classes(NamedTuple):
    strata: Strata
    names: Names | None


def classes_of(
    whole: Whole, survey: Survey, label_db: Source | None, options: SplitOptions
) -> Classes:
    source = whole.source
    count, files, names = len(survey), source.image_files, source.class_names
    has_image = survey.digests() != b""

    def gathered(
        records: Source, labels_of: Callable[[Chunk, int], Labels], jobs: int | None
    ) -> Strata:
        return _strata(count, _labels_of_each(records, labels_of, has_image, options, jobs))

    if files and whole.annotations:
        annotations = _AnnotatedClasses(files, whole.annotations)
        strata = gathered(source, annotations.labels, 1)
        return Classes(strata, annotations.names)
    if survey.contents.boxes.images:
        return Classes(gathered(source, _box_labels, 1), names)
    if files and files.masks:
        return Classes(gathered(source, _listed_mask_labels, options.jobs), names)
    labels = survey.label_array()
    if label_db is not None and not labels[has_image].any():
        return Classes(gathered(label_db, _target_labels, options.jobs), names)
    if files and files.vector_size and not np.array_equal(files.vectors, labels.astype(np.float32)):
        return Classes(no_classes(count), None)
    if survey.contents.several_labels or (files and not files.has_labels):
        return Classes(no_classes(count), None)
    return Classes(one_class_each(labels), names)


def _labels_of_each(
    records: Source,
    labels_of: Callable[[Chunk, int], Labels],
    has_image: Array,
    options: SplitOptions,
    jobs: int | None,
) -> Iterator[Labels]:
    def numbered(chunks: Iterable[Chunk]) -> Iterator[tuple[int, Chunk]]:
        start = 0
        for chunk in chunks:
            yield start, chunk
            start += len(chunk)

    def work(task: tuple[int, Chunk]) -> list[Labels]:
        start, chunk = task
        found: list[Labels] = []
        for row in range(len(chunk)):
            try:
                found.append(labels_of(chunk, row) if has_image[start + row] else ())
            except FormatError as error:
                raise chunk.located(error, row) from None
        return found

    with map_ordered(work, numbered(scan(records, options.progress)), jobs=jobs) as results:
        for found in results:
            yield from found


def _strata(count: int, each: Iterable[Labels]) -> Strata:
    """A target without classes counts towards its part's size alone."""
    records, labels = array("i"), array("q")
    for index, own in enumerate(each):
        for label in own or ():
            records.append(index)
            labels.append(label)
    owners, values = np.frombuffer(records, np.int32), np.frombuffer(labels, np.int64)
    if np.array_equal(owners, np.arange(count)):
        return one_class_each(values)
    return several_classes_each(count, owners, values) if len(owners) else no_classes(count)


def _box_labels(chunk: Chunk, row: int) -> Labels:
    return {box.label for box in chunk.codec.parse(chunk.items[row]).boxes or ()}


def _target_labels(chunk: Chunk, row: int) -> Labels:
    planes = chunk.codec.sample(chunk.items[row], "native").planes
    if planes.size == 1 and float(planes.item()).is_integer() and abs(planes.item()) < 2**31:
        return [int(planes.item())]
    return _mask_labels(planes)


def _listed_mask_labels(chunk: Chunk, row: int) -> Labels:
    listed = chunk.codec.listed(chunk.items[row])
    assert listed is not None
    entries, index = listed
    try:
        file = entries.root.read(entries.masks[index])
    except FormatError as error:
        raise FormatError(f"its mask: {error}") from None
    try:
        return _mask_labels(class_numbers(file, [])[None])
    except FormatError:  # a target image, or colours that a conversion will judge
        return None


def _mask_labels(planes: Array) -> Labels:
    pixels = pixels_by_class(planes)
    return pixels and [label for label in pixels if label != IGNORED and abs(label) < 2**31]


class _AnnotatedClasses:
    """The classes in a list's annotation files. They need no label map, since names will do."""

    def __init__(self, entries: ImageList, files: AnnotationFiles) -> None:
        self._entries, self._files = entries, files
        self._numbers: dict[str, int] = {}

    @property
    def names(self) -> Names:
        return {number: name for name, number in self._numbers.items()}

    def labels(self, chunk: Chunk, row: int) -> Labels:
        index = chunk.items[row]
        try:
            things = self._files.of_entry(self._entries, index).things
        except FormatError as error:
            raise FormatError(f"{annotation_place(self._entries, index)}: {error}") from None
        return {self._number(thing.name) for thing in things}

    def _number(self, name: str | int) -> int:
        if isinstance(name, int):
            return name
        return self._numbers.setdefault(name, len(self._numbers) + 1)
