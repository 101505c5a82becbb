"""SSD's label maps: prototxts of `item { name, label, display_name }`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from caffetools import proto
from caffetools._base.outputs import Kind
from caffetools._base.types import StrPath
from caffetools.errors import FormatError
from caffetools.io._messages import read_prototxt

_ITEM = re.compile(r"^\s*item\s*:?\s*[{<]", re.MULTILINE)


class LabelItem(NamedTuple):
    name: str  # as annotations spell it
    label: int
    display_name: str


BACKGROUND = LabelItem("none_of_the_above", 0, "background")


class LabelMap:
    def __init__(self, items: Iterable[LabelItem], file_name: str) -> None:
        self.items = list(items)
        self.file_name = file_name
        self.labels = {item.name: item.label for item in self.items}

    def require_distinct_names(self) -> None:
        """SSD's `check_label`. Without it, the last item of a name counts."""
        seen = set()
        for item in self.items:
            if item.name in seen:
                raise FormatError(f"{self.file_name} has the name '{item.name}' twice.")
            seen.add(item.name)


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
    try:
        items = text_format.Parse(text, proto.LabelMap()).item
    except (text_format.ParseError, UnicodeError) as error:
        raise FormatError(f"{file_name}:{error}") from None
    for number, item in enumerate(items, 1):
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


def with_background(names: Iterable[str]) -> list[LabelItem]:
    """Classes numbered from 1, as SSD needs them."""
    return [BACKGROUND, *(LabelItem(name, label, name) for label, name in enumerate(names, 1))]


def _is_own(path: StrPath) -> bool:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return is_label_map(file.read(4096))


LABEL_MAP = Kind("no label map", lambda stage: _is_own(stage.target))
