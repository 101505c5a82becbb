"""Reading a WebDataset: one walk over the headers finds each sample's image and label."""

import bisect
import functools
import os
import threading
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from caffetools._base.wording import first_few
from caffetools._formats.chunks import parsed_extras
from caffetools._formats.files import MAX_RECORD_BYTES, FileDataset, InputFile
from caffetools._formats.keys import key_at
from caffetools._formats.label_fields import LabelReader, choose_labels
from caffetools._formats.patterns import shard_paths
from caffetools._formats.reading import Reading
from caffetools._formats.source import Names
from caffetools._formats.stored_names import MOST_BYTES, agreed_names, names_from_json
from caffetools._formats.webdataset.samples import (
    NAMES_MEMBER,
    TarMember,
    TarSample,
    json_fields,
    samples_of,
)
from caffetools._formats.webdataset.shards import PlainCopies, regular_members
from caffetools.errors import FormatError
from caffetools.io._archives.tar import Read
from caffetools.io._images.npy import NPY_MAGIC, npy_planes
from caffetools.io._records.record import Record

_MAX_LABEL_BYTES = 1 << 16
_TEXT_EXTENSIONS = (b"cls", b"cls2", b"class", b"label", b"txt", b"text", b"id", b"index", b"inx")
_ABSENT = TarMember(b"", 0, 0)
_opening = threading.Lock()  # a pickled copy decompresses its shards again, one at a time


class WebDatasetSource(FileDataset):
    """The first sample shows which fields there are."""

    format = "webdataset"

    def __init__(self, path: str, reading: Reading) -> None:
        super().__init__(path, shard_paths(path))
        self._copies = PlainCopies()
        self._label_reader = LabelReader(path, reading)
        self._image_field = reading.image_column and os.fsencode(reading.image_column).lower()
        self._labels: list[tuple[bytes, str | None]] = []  # a member's field, and a key in its JSON
        self._places = array("q")  # an offset and a size for a sample's image, then for each label
        self._has_more = bytearray()
        self._names, self._name_starts = bytearray(), array("q", [0])
        self._starts: list[int] = []
        self._has_chosen = self._needs_label = False
        self.class_names = agreed_names(
            (file.name, self._index_shard(file, reading)) for file in self.files
        )
        self._is_plain = bytearray(len(self))  # 1 once a sample is seen to have no extras
        self._are_words = bool(self._labels) and self._has_words()
        if self._are_words:
            self.class_names = self._label_reader.names_of_words()

    def _index_shard(self, file: InputFile, reading: Reading) -> Names | None:
        self._starts.append(len(self))
        hashes, notes = array("q"), list[TarMember]()
        with self._copies.first_reading(file) as read:
            for sample in samples_of(_setting_aside_names(regular_members(read, file), notes)):
                if sample.repeats_a_field:
                    raise _two_samples(file, sample.name)
                if not self._has_chosen:
                    self._choose_fields(sample, read, reading)
                hashes.append(hash(sample.name))
                self._add(sample)
            self._refuse_repeats(hashes, read, file)
            if not notes:
                return None
            return names_from_json(read(notes[0].offset, min(notes[0].size, MOST_BYTES)), file.name)

    def _refuse_repeats(self, hashes: Sequence[int], read: Read, file: InputFile) -> None:
        ordered = np.sort(hashes)
        repeated = set(ordered[1:][ordered[1:] == ordered[:-1]].tolist())
        if not repeated:
            return
        seen = set()
        for sample in samples_of(regular_members(read, file)):
            if sample.name in seen:
                raise _two_samples(file, sample.name)
            if hash(sample.name) in repeated:
                seen.add(sample.name)

    def _choose_fields(self, sample: TarSample, read: Read, reading: Reading) -> None:
        """By the first sample with an image. Until then there may be a README, for one."""
        if not sample.image_field():
            return
        if self._image_field and self._image_field not in sample.members:
            raise FormatError(
                f"{self.name} has no field `{reading.image_column}`. --image_column can name "
                f"{first_few(list(map(os.fsdecode, sample.members)))}."
            )
        places = _label_places(sample, read)
        classes = [field for field in places if field.rpartition(".")[2] == "cls"]
        if "cls" in places and not reading.label_column:
            fields = ["cls"]
        else:
            candidates = classes if classes and not reading.label_column else list(places)
            fields = choose_labels(self.name, "field", candidates, reading)
        # Without any, a later sample's cls file shows that this one has lost its own.
        self._labels = [places[field] for field in fields] or [(b"cls", None)]
        self._has_chosen, self._needs_label = True, bool(fields)
        self._places = array("q", bytes(16 * (1 + len(self._labels)) * len(self)))

    def _has_words(self) -> bool:
        try:
            return any(isinstance(value, str) for value in self._label_values(0))
        except FormatError:
            return False

    def _add(self, sample: TarSample) -> None:
        image_field = self._image_field or sample.image_field() or b""
        fields = [image_field, *(field for field, _ in self._labels)]
        for field in fields:
            self._places.extend(sample.members.get(field, _ABSENT)[1:])
        if self._labels and fields[1] in sample.members:
            self._needs_label = True
        self._has_more.append(bool(sample.members.keys() - fields))
        name = sample.name
        self._names += name if name.isdigit() else b"%b.%b" % (name, image_field)
        self._name_starts.append(len(self._names))

    def open_file(self, file: InputFile) -> Read:
        with _opening:
            return self._copies.reader(file)

    def __len__(self) -> int:
        return len(self._has_more)

    def keys(self, indices: Sequence[int]) -> list[bytes]:
        names, starts = self._names, self._name_starts
        return [key_at(i, bytes(names[starts[i] : starts[i + 1]])) for i in indices]

    def place(self, key: bytes, item: int) -> str:
        return f"{self.files[self._shard(item)].name}: record '{os.fsdecode(key)}'"

    def _shard(self, item: int) -> int:
        return bisect.bisect(self._starts, item) - 1

    def _member(self, item: int, number: int) -> TarMember:
        """The image for 0, and then the labels' files."""
        start = 2 * (item * (1 + len(self._labels)) + number)
        return TarMember(b"", self._places[start], self._places[start + 1])

    def _label_values(self, item: int) -> list[Any]:
        read, values = self.opened(self._shard(item)), []
        for number, (field, key) in enumerate(self._labels, 1):
            member = self._member(item, number)
            if not member.offset:
                raise FormatError(
                    f"a sample without the {os.fsdecode(field)} file that others have"
                )
            if key is None:
                values += _labels_in(read(member.offset, min(member.size, _MAX_LABEL_BYTES)))
            elif (value := json_fields(read, member).get(key)) is None:
                raise FormatError(f"its {os.fsdecode(field)} file has no label `{key}`")
            else:
                values += value if isinstance(value, list) else [value]
        return values

    def _labelled(self, item: int, file: bytes | None = None) -> Record:
        record = Record(0, None, file, more="further files" if self._has_more[item] else None)
        if not self._needs_label:
            return record
        values = self._label_values(item)
        if values and isinstance(values[0], str) and not (self._are_words or self.class_names):
            raise FormatError(f"its label is {values[0][:20]!r}, which is no number")
        return self._label_reader.label(record, values)

    def label(self, item: int) -> int:
        return self._labelled(item).label

    def extras(self, items: Sequence[int]) -> set[str]:
        unknown = [item for item in items if not self._is_plain[item]]
        return parsed_extras(self._labelled, unknown)

    def parse(self, item: int) -> Record:
        _, offset, size = self._member(item, 0)
        if not 0 < size <= MAX_RECORD_BYTES:
            raise FormatError("an image of over 2 GB" if size else "a sample without an image")
        file = self.opened(self._shard(item))(offset, size)
        record = self._labelled(item, file)
        self._is_plain[item] = not record.extras()
        if file.startswith(NPY_MAGIC):
            return record._replace(pixels=npy_planes(file), encoded=None)
        return record


def _setting_aside_names(
    members: Iterable[TarMember], notes: list[TarMember]
) -> Iterator[TarMember]:
    for member in members:
        if member.path == NAMES_MEMBER:
            notes.append(member)
        else:
            yield member


def _two_samples(file: InputFile, name: bytes) -> FormatError:
    return FormatError(
        f"{file.name} has two samples named {os.fsdecode(name)}. Each needs a name of its own, "
        "and its files must follow each other, as `tar --sort=name` packs them."
    )


def _label_places(sample: TarSample, read: Read) -> dict[str, tuple[bytes, str | None]]:
    """What --label_column can name: a file of text, or a key in a JSON file."""
    places: dict[str, tuple[bytes, str | None]] = {}
    for field, member in sample.members.items():
        extension = field.rpartition(b".")[2]
        if extension in _TEXT_EXTENSIONS:
            places[os.fsdecode(field)] = field, None
        elif extension == b"json":
            try:
                places = {key: (field, key) for key in json_fields(read, member)} | places
            except FormatError:
                continue
    return places


@functools.lru_cache(2048)
def _labels_in(content: bytes) -> list[float | str]:
    """Numbers, or else a class's name."""
    words = content.removeprefix(b"\xef\xbb\xbf").replace(b",", b" ").split()
    try:
        return [int(word) if word.lstrip(b"+-").isdigit() else float(word) for word in words]
    except ValueError:
        return [content.decode("utf-8-sig", "surrogateescape").strip()]
