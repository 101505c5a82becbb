"""What labels mean: datasets and label files meet by their classes' names, never by number."""

import functools
from collections.abc import Sequence

from caffetools._base.wording import first_few, log
from caffetools._formats.chunks import Chunk, Codec
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.relabelled import Relabelled, Relabelling
from caffetools._formats.source import Names, Source
from caffetools._formats.wrappers import Wrapper
from caffetools.errors import FormatError
from caffetools.io._records.record import Record


class Renamed(Wrapper):
    """The same records under other class names, and with a `relabelling` under other labels."""

    def __init__(self, inner: Source, names: Names, relabelling: Relabelling | None = None) -> None:
        super().__init__(inner)
        self._names, self._relabelling = names, relabelling

    @property
    def class_names(self) -> Names:  # type: ignore[override]
        return self._names

    @property
    def codec(self) -> Codec:
        inner = self.inner.codec
        return Relabelled(inner, self._relabelling) if self._relabelling else inner

    def _own(self, chunk: Chunk) -> Chunk:
        if not self._relabelling:
            return chunk
        return Chunk(Relabelled(chunk.codec, self._relabelling), chunk.keys, chunk.items)


def named_by(source: Source, labels_file: ClassNames) -> Source:
    """A file that holds every name in use renumbers by name. One that holds none renames."""
    own = source.class_names or {}
    if own == labels_file.names:
        return source
    numbers = {label: _number_in(labels_file, name, label) for label, name in own.items()}
    found = {label: number for label, number in numbers.items() if number is not None}
    if found and len(found) < len(own):
        used = labels_in_use(source)
        lacking = [f"'{own[label]}'" for label in sorted(used & own.keys() - found.keys())]
        if not used & found.keys():
            found = {}
        elif lacking:
            raise FormatError(
                f"{labels_file.file_name} holds some of the classes of {source.name}, but not "
                f"{first_few(lacking)}. Name every class to renumber them by name, or none to "
                "rename the numbers."
            )
    moved = {label: number for label, number in found.items() if label != number}
    if moved and len(own) > 1 and _has_only_masks(source):
        raise FormatError(
            f"{labels_file.file_name} numbers the classes otherwise than the masks in "
            f"{source.name} do. `copy --mask_map` changes the classes in masks."
        )
    return Renamed(source, labels_file.names, Relabelling(moved) if moved else None)


def _number_in(labels_file: ClassNames, name: str, label: int) -> int | None:
    """A name that stands twice, as ImageNet's crane does, is meant at its own number."""
    return label if labels_file.names.get(label) == name else labels_file.number(name)


def _has_only_masks(source: Source) -> bool:
    """Then the names are those of the pixels' classes, which no relabelling reaches."""
    records = (record for chunk in source.chunks() for record in chunk.each(chunk.codec.parse))
    return all(
        isinstance(record, Record)
        and (record.label, record.boxes) == (0, None)
        and record.pixels is not None
        and len(record.pixels) == 1
        for record in records
    )


def labels_in_use(source: Source) -> set[int]:
    """Those of the records, or of their boxes. It takes a pass, in which nothing is decoded."""
    used: set[int] = set()
    for chunk in source.chunks():
        for record in chunk.each(chunk.codec.parse):
            if isinstance(record, FormatError):  # whoever needs the record says so
                continue
            used.update([record.label] if record.boxes is None else (b.label for b in record.boxes))
    return used


def shared_names(sources: Sequence[Source]) -> Names | None:
    """The names of datasets that go together. If one has none, so has the whole."""
    named = [source for source in sources if source.class_names]
    names = functools.reduce(_with_names_of, named, dict[int, tuple[str, str]]())
    if len(named) == len(sources):
        return {label: name for label, (name, _) in sorted(names.items())}
    if named:
        nameless = next(source for source in sources if not source.class_names)
        log.warning(
            "%s has no class names, so its labels are taken as they are, and the names of %s are "
            "not kept. --labels_file names the classes of both.",
            *(nameless.name, named[0].name),
        )
    return None


def _with_names_of(known: dict[int, tuple[str, str]], source: Source) -> dict[int, tuple[str, str]]:
    """`known` has each label's name, and the dataset that gave it."""
    labels = {name: label for label, (name, _) in known.items()}
    for label, name in (source.class_names or {}).items():
        if label in known and known[label][0] != name:
            other, origin = known[label]
            conflict = f"class {label} is '{other}' in {origin}, but '{name}' in {source.name}"
        elif label not in known and name in labels:
            origin = known[labels[name]][1]
            conflict = f"'{name}' is class {labels[name]} in {origin}, but {label} in {source.name}"
        else:
            continue
        raise FormatError(
            f"The labels would not agree: {conflict}. Name all the classes in --labels_file, "
            "which renumbers them by name."
        )
    return {
        label: (name, source.name) for label, name in (source.class_names or {}).items()
    } | known
