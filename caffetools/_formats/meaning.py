"""What labels mean: datasets and label files meet by their classes' names, never by number."""

from collections.abc import Callable, Sequence

from caffetools._base.wording import first_few, log
from caffetools._formats.chunks import Chunk, Codec
from caffetools._formats.label_maps import BACKGROUND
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


class _RenamedByNumber(Renamed):
    """The labels file holds none of the inner source's names, if that has any."""


def named_by(source: Source, labels_file: ClassNames) -> Source:
    """A file that holds every name in use renumbers by name. One that holds none renames."""
    own, names = source.class_names or {}, labels_file.names
    if own == names:
        return source
    numbers = numbers_by_name(own, labels_file, source.name, in_use=lambda: labels_in_use(source))
    if not numbers:
        return _RenamedByNumber(source, names)
    takes_class_0 = any(old and not new for old, new in numbers.items())
    if takes_class_0 and _lacks_background(source, labels_file):
        # As for a folder of boxes, the file's classes follow SSD's background in their order.
        shifted = {label: place for place, label in enumerate(sorted(names), 1)}
        numbers = {old: shifted[new] for old, new in numbers.items()}
        names = {0: BACKGROUND.display_name} | {shifted[k]: name for k, name in names.items()}
    moved = {old: new for old, new in numbers.items() if old != new}
    if moved and len(own) > 1 and _has_only_masks(source):
        raise _other_order_than_masks(labels_file, source)
    return Renamed(source, names, Relabelling(moved) if moved else None)


def numbers_by_name(
    own: Names, labels_file: ClassNames, owner: str, *, in_use: Callable[[], set[int]]
) -> dict[int, int]:
    """Each label's number in the file. Empty if that holds none of the names that are in use."""
    numbers = {label: _number_in(labels_file, name, label) for label, name in own.items()}
    found = {label: number for label, number in numbers.items() if number is not None}
    if len(found) in (0, len(own)):
        return found
    used = in_use()
    if not used & found.keys():
        return {}
    if lacking := sorted(used & own.keys() - found.keys()):
        raise _holds_only_some(labels_file, owner, [own[label] for label in lacking])
    return found


def check_named_alike(sources: Sequence[Source], labels_file: ClassNames) -> None:
    """For sources that are joined: the file must hold the names of all of them, or of none."""
    renamed = [each.inner for each in sources if isinstance(each, _RenamedByNumber)]
    renamed = [source for source in renamed if source.class_names]
    if not renamed:
        return
    for source in sources:
        # A list has the file's names even if its labels are plain numbers.
        has_own_names = source.image_files is None or labels_file.has_numbered
        if has_own_names and not isinstance(source, _RenamedByNumber):
            lacking = list((renamed[0].class_names or {}).values())
            raise _holds_only_some(labels_file, f"{source.name} and {renamed[0].name}", lacking)
    if any(source.class_names != renamed[0].class_names for source in renamed):
        log.warning(
            "%s have different class names, and %s holds none of them, so they are joined by "
            "number. A file with all their names joins them by name.",
            first_few([source.name for source in renamed]),
            labels_file.file_name,
        )


def check_names_of_masks(masks: Source, labels_file: ClassNames) -> None:
    """Refuse a labels file that numbers a --label_db's classes otherwise: it changes no mask."""
    for label, name in (masks.class_names or {}).items():
        if labels_file.names.get(label) != name and name in labels_file.names.values():
            raise _other_order_than_masks(labels_file, masks)


def _holds_only_some(labels_file: ClassNames, owner: str, lacking: list[str]) -> FormatError:
    quoted = [f"'{name}'" for name in lacking]
    return FormatError(
        f"{labels_file.file_name} holds some of the classes of {owner}, but not "
        f"{first_few(quoted)}. Name every class to renumber them by name, or none to rename the "
        "numbers."
    )


def _other_order_than_masks(labels_file: ClassNames, masks: Source) -> FormatError:
    return FormatError(
        f"{labels_file.file_name} numbers the classes otherwise than the masks in {masks.name} "
        "do. `copy --mask_map` changes the classes in masks."
    )


def _lacks_background(source: Source, labels_file: ClassNames) -> bool:
    """Whether the source has boxes, and the file leaves no number for SSD's background."""
    if labels_file.is_label_map or labels_file.holds_any([BACKGROUND.display_name]):
        return False
    if (first := next(source.chunks(), None)) is None:
        return False
    [record] = first.select([0]).each(first.codec.parse)
    return isinstance(record, Record) and record.boxes is not None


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
    """The labels of the records, or of their boxes. It takes a pass, but decodes nothing."""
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
    names: dict[int, tuple[str, str]] = {}
    for source in named:
        names = _with_names_of(names, source)
    if len(named) == len(sources):
        return {label: name for label, (name, _) in sorted(names.items())}
    if named:
        nameless = next(source for source in sources if not source.class_names)
        log.warning(
            "%s has no class names, so its labels are taken as they are, and the names of %s are "
            "not kept. --labels_file names the classes of both.",
            nameless.name,
            named[0].name,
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
    added = {label: (name, source.name) for label, name in (source.class_names or {}).items()}
    return added | known
