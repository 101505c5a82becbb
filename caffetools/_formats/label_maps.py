"""Label maps: prototxts of `item { name, label, display_name }`. TensorFlow's say `id`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from caffetools import proto
from caffetools._base.outputs import Kind
from caffetools._base.types import StrPath
from caffetools.errors import FormatError
from caffetools.io._messages import read_prototxt

_ITEM = re.compile(r"^\s*item\s*:?\s*[{<]", re.MULTILINE)
# Texts and comments are matched too, so that an `id:` inside one is passed over.
_ID_FIELD = re.compile(r"""("(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'|#.*)|\bid(?=\s*:)""")


class LabelItem(NamedTuple):
    name: str  # as annotations spell it
    label: int
    display_name: str

    @property
    def is_named_by_id(self) -> bool:
        """As in SSD's map for COCO, where the name "18" is shown as "dog"."""
        return self.name.isdigit() and self.name != self.display_name


BACKGROUND = LabelItem("none_of_the_above", 0, "background")


class LabelMap:
    def __init__(self, items: Iterable[LabelItem], file_name: str) -> None:
        self.items = list(items)
        self.file_name = file_name
        self._named = {item.name: item for item in self.items}
        self._shown: dict[str, list[LabelItem]] = {}
        for item in self._named.values():
            self._shown.setdefault(item.display_name, []).append(item)
        self._labels = {item.label for item in self.items}

    def has_label(self, label: int) -> bool:
        return label in self._labels

    def find(self, name: str) -> LabelItem | None:
        """The item with this name, or else with this display name."""
        return self._named.get(name) or self._shown_as(name)

    def find_category(self, category_id: str, name: str) -> LabelItem | None:
        """A COCO category goes by its name. Its id counts only if no name contradicts that."""
        by_id, by_name = self._named.get(category_id), self._named.get(name)
        if by_id and by_id.display_name == name:
            return by_id
        if by_name and not by_name.is_named_by_id:
            return by_name
        if shown := self._shown_as(name):
            return shown
        if by_id is None:
            return None
        names = {_plain(name), _plain(by_id.display_name)} - {_plain(category_id)}
        return by_id if len(names) <= 1 else None

    def _shown_as(self, name: str) -> LabelItem | None:
        items = self._shown.get(name, [])
        if len({item.label for item in items}) > 1:
            choices = " or ".join(str(item.label) for item in items)
            raise FormatError(f"'{name}' may be class {choices} of {self.file_name}")
        return items[0] if items else None

    def require_distinct_names(self) -> None:
        """SSD's `check_label`. Without it, the last item of a name counts."""
        seen = set()
        for item in self.items:
            if item.name in seen:
                raise FormatError(f"{self.file_name} has the name '{item.name}' twice.")
            seen.add(item.name)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).casefold()


def is_label_map(text: str) -> bool:
    return bool(_ITEM.search(text))


def read_label_map(path: StrPath) -> LabelMap:
    return parse_label_map(read_prototxt(path), str(path))


def parse_label_map(text: str, file_name: str) -> LabelMap:
    from google.protobuf import text_format

    if not is_label_map(text):
        raise FormatError(
            f"{file_name} is no label map: it has no `item {{ ... }}`. "
            "create_label_map makes one from a file of names."
        )
    as_ssd = _ID_FIELD.sub(lambda match: match[1] or "label", text)
    is_tensorflows = as_ssd != text  # its items may have more fields, such as keypoints
    try:
        items = text_format.Parse(as_ssd, proto.LabelMap(), allow_unknown_field=is_tensorflows).item
    except (text_format.ParseError, UnicodeError) as error:
        raise FormatError(f"{file_name}:{error}") from None
    for number, item in enumerate(items, 1):
        if is_tensorflows and not item.name:
            item.name = item.display_name
        if not item.name or not item.HasField("label"):
            raise FormatError(f"{file_name}: item {number} needs a name and a label.")
        if "\ufffd" in item.name:
            raise FormatError(f"{file_name}: item {number} is not UTF-8 text. Save it as UTF-8.")
    found = (LabelItem(item.name, item.label, item.display_name or item.name) for item in items)
    return LabelMap(found, file_name)


def serialize_label_map(items: Iterable[LabelItem]) -> bytes:
    from google.protobuf import text_format

    message = proto.LabelMap(item=[item._asdict() for item in items])
    return text_format.MessageToString(message, as_utf8=True).encode()


def display_names(items: Iterable[LabelItem]) -> dict[int, str]:
    """The class names that a label map gives a dataset, by label."""
    return {item.label: item.display_name for item in items}


def with_background(names: Iterable[str]) -> list[LabelItem]:
    """Classes numbered from 1, as SSD needs them."""
    return [BACKGROUND, *(LabelItem(name, label, name) for label, name in enumerate(names, 1))]


def _is_own(path: StrPath) -> bool:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return is_label_map(file.read(4096))


LABEL_MAP = Kind("no label map", lambda stage: _is_own(stage.target))
