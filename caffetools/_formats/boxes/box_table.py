"""A table with a box a row, as TensorFlow's tutorials, Roboflow and Keras RetinaNet write it."""

import hashlib
import re
from array import array
from collections.abc import Sequence

import numpy as np

from caffetools._base.packed import PackedBytes
from caffetools._base.types import Array, StrPath
from caffetools._formats.boxes.annotations import Annotation, Thing, are_shares, parse_number
from caffetools._formats.boxes.path_index import PathIndex, spelling
from caffetools._formats.folder_layouts.folder_dataset import number_classes, warn_of_twins
from caffetools._formats.label_maps import BACKGROUND, LabelItem, LabelMap, with_background
from caffetools._formats.lists.box_columns import BoxColumns, find_box_columns, open_box_table
from caffetools._formats.lists.layout import ListLayout
from caffetools._formats.lists.lines import path_bytes
from caffetools._formats.lists.tables import Table
from caffetools._formats.splits import is_usual, split_name, training_first
from caffetools.errors import FormatError
from caffetools.io._text_files import display_name

_NO_BOX = -1


class BoxTable:
    """Read it once, before any workers start. An image's rows need not be neighbours."""

    def __init__(self, path: StrPath, layout: ListLayout, encoding: str | None) -> None:
        self.name = display_name(path)
        self._classes: dict[str, int] = {}
        self._kinds = array("i")  # each row's place in `_classes`
        self._numbers = array("f")  # four for each row, as precise as a record's
        self._sizes = array("f")  # two for each row, or none
        self._split_names: dict[str, int] = {}
        self._split_of = array("I")  # each row's place in `_split_names`, or none
        table = open_box_table(path, encoding)
        columns = find_box_columns(table, layout)
        paths, lines = self._read(table, columns, layout.path_suffix or "")
        if not paths:
            raise FormatError(f"{self.name} lists no images.")
        self._form, self._names = columns.form, list(self._classes)
        warn_of_twins(self._names, self.name)
        self._is_relative = self._holds_shares()
        self._are_labels = all(re.fullmatch("[1-9][0-9]{0,8}", name) for name in self._names)
        self.digest = hashlib.sha256(repr((self._form, self._names)).encode()).hexdigest()
        for part in (paths.content, paths.offsets, self._kinds, self._numbers, self._sizes):
            self.digest += hashlib.sha256(part).hexdigest()
        firsts = self._group(_first_rows(paths))
        self.lines = array("I", (lines[row] for row in firsts.data))
        self._index = PathIndex(paths[row] for row in firsts.data)
        self.paths = self._index.paths

    def _read(
        self, table: Table, columns: BoxColumns, suffix: str
    ) -> tuple[PackedBytes, "array[int]"]:
        """Store each row's box, and return its path and line number."""
        paths, lines = PackedBytes(), array("I")
        name = [] if columns.name is None else [columns.name]
        needed = [columns.path, *name, *columns.box, *columns.size, *columns.split]
        for number, cells in table.rows(needed, lambda cells: "." in cells[columns.path]):
            has_box = any(cells[column] for column in columns.box)
            table.require_filled(number, cells, [columns.path, *name] if has_box else needed[:1])
            listed = cells[columns.path]
            paths.append(spelling(path_bytes(listed.removesuffix(suffix) + suffix)))
            lines.append(number)
            try:
                self._add_row(cells, columns, table.header, has_box)
            except FormatError as error:
                raise FormatError(f"{self.name}:{number}: {error}.") from None
        return paths, lines

    def _add_row(
        self, cells: list[str], columns: BoxColumns, titles: list[str], has_box: bool
    ) -> None:
        name = "object" if columns.name is None else cells[columns.name]
        if has_box and name not in self._classes and re.search("[\udc80-\udcff]", name):
            raise FormatError("its class is not UTF-8 text. Pass --list_encoding")
        self._kinds.append(
            self._classes.setdefault(name, len(self._classes)) if has_box else _NO_BOX
        )
        for column in columns.box:
            self._numbers.append(parse_number(cells[column], titles[column]) if has_box else 0)
        for column in columns.size:
            self._sizes.append(parse_number(cells[column] or 0, titles[column]))
        for column in columns.split:
            known = self._split_names
            self._split_of.append(known.setdefault(split_name(cells[column]), len(known)))

    def _holds_shares(self) -> bool:
        """As Open Images' do."""
        is_relative = are_shares(self._numbers)
        if is_relative and self._form == "start in pixels":
            raise FormatError(
                f"{self.name} holds shares of the image, whose x and y may be a box's corner or "
                "its centre. Call those columns x_min and y_min, or x_center and y_center."
            )
        return is_relative

    def _group(self, first_rows: Array) -> Array:
        """Find the rows and the split of each image, and return the first row of each."""
        firsts = np.unique(first_rows)
        self._rows = np.argsort(first_rows, kind="stable").astype(np.uint32)
        self._ends = np.searchsorted(first_rows[self._rows], firsts, "right").astype(np.uint32)
        self.splits: dict[str, Sequence[int]] = {}
        if any(map(is_usual, self._split_names)):
            split_of = np.array(self._split_of)[firsts]
            for name, place in training_first(self._split_names).items():
                self.splits[name or "none"] = array("I", np.flatnonzero(split_of == place).data)
        return firsts

    def label_items(self) -> list[LabelItem]:
        """Numbered from 1 in the order of the names, unless the classes are labels already."""
        if self._are_labels:
            return [BACKGROUND, *(LabelItem(n, int(n), n) for n in number_classes(self._names))]
        return with_background(number_classes(self._names))

    def use(self, label_map: LabelMap) -> None:
        """Whole numbers are labels, unless the map has them as names."""
        self._are_labels &= not any(map(label_map.find, self._names))

    def find(self, listed: bytes) -> list[int]:
        return self._index.find(listed)

    def annotation(self, listed: bytes) -> Annotation:
        found = self.find(listed)
        if len(found) != 1:
            raise FormatError(f"it has {'several' if found else 'no'} images of this name")
        image = found[0]
        start = self._ends[image - 1] if image else 0
        rows = self._rows[start : self._ends[image]].tolist()
        things = [self._thing(row) for row in rows if self._kinds[row] != _NO_BOX]
        height, width = self._sizes[2 * rows[0] : 2 * rows[0] + 2] or (0, 0)
        size = (height, width) if height and width else None
        return Annotation(size, things, is_exact=self._is_relative, is_relative=self._is_relative)

    def _thing(self, row: int) -> Thing:
        x, y, third, fourth = self._numbers[4 * row : 4 * row + 4]
        if self._form == "centre":
            x, y = x - third / 2, y - fourth / 2
        corners = (
            (x, y, third, fourth) if self._form == "corners" else (x, y, x + third, y + fourth)
        )
        name = self._names[self._kinds[row]]
        return Thing(int(name) if self._are_labels else name, corners)


def _first_rows(paths: PackedBytes) -> Array:
    """For each row, the first that has its path."""
    digests = bytearray()
    for path in paths:
        digests += hashlib.blake2b(path, digest_size=16).digest()
    keys = np.frombuffer(digests, "S16")
    order = np.argsort(keys, kind="stable").astype(np.uint32)
    keys.sort()  # in place: np.unique would hold three copies
    starts = np.concatenate([[True], keys[1:] != keys[:-1]])
    first_rows = np.empty_like(order)
    first_rows[order] = order[starts][np.cumsum(starts, dtype=np.uint32) - 1]
    return first_rows
