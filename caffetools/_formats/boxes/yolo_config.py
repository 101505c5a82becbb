"""What describes a YOLO dataset: Ultralytics' data.yaml, and Darknet's .data and .names."""

import dataclasses
import functools
import os
import re
from collections.abc import Iterable
from typing import Any

from caffetools._base.wording import first_few
from caffetools._formats.boxes.path_index import spelling
from caffetools._formats.lists.file_tree import folder_of, read_text
from caffetools._formats.lists.lines import path_bytes
from caffetools._formats.splits import usual_split
from caffetools.errors import FormatError
from caffetools.io._image_files import Root

_MOST_BYTES = 1 << 20
_NAMES_FILE = re.compile(rb"(?:^|/)(?:[^/]+\.names|classes\.txt|_darknet\.labels)$", re.I)
_YAML_FILE = re.compile(rb"\.ya?ml$", re.I)
_DATA_FILE = re.compile(rb"\.data$", re.I)
_NAMES_KEY = re.compile(r"""(?m)(?:^[ \t]*|[{,][ \t]*)["']?(?:names|nc)["']?[ \t]*:""")
_USUAL_FILES = (b"data.yaml", b"dataset.yaml", b"obj.data", b"obj.names", b"classes.txt")


@dataclasses.dataclass
class YoloConfig:
    path: bytes  # from the root
    names: dict[int, str]  # by YOLO's own numbers. Empty if it gives none
    splits: dict[str, list[bytes]] = dataclasses.field(default_factory=dict)  # folders or lists

    @property
    def is_names_file(self) -> bool:
        return bool(_NAMES_FILE.search(self.path))


def may_be_config(path: bytes) -> bool:
    return any(pattern.search(path) for pattern in (_YAML_FILE, _DATA_FILE, _NAMES_FILE))


def read_config(root: Root, paths: Iterable[bytes], encoding: str | None) -> YoloConfig | None:
    """The one that counts among a folder's files."""
    paths = sorted(paths)
    readers = {_YAML_FILE: _read_yaml, _DATA_FILE: _read_data, _NAMES_FILE: _read_names}
    for pattern, read in readers.items():
        own = [
            path for path in paths if pattern.search(path) and root.stamp(path)[0] <= _MOST_BYTES
        ]
        for group in ([p for p in own if os.path.basename(p).lower() in _USUAL_FILES], own):
            configs = [c for path in group if (c := read(root, path, encoding))]
            if any(config.names != configs[0].names for config in configs):
                files = first_few([os.fsdecode(root.joined(config.path)) for config in configs])
                raise FormatError(
                    f"{files} name different classes. Call the one that counts data.yaml or "
                    "obj.names, or move the others away."
                )
            if configs:
                return configs[0]
    return None


@functools.cache
def _text_loader() -> Any:
    """PyYAML's safe loader, but that the classes `no` and `007` stay text."""
    import yaml

    return type("TextLoader", (yaml.SafeLoader,), {"yaml_implicit_resolvers": {}})


def _read_yaml(root: Root, path: bytes, encoding: str | None) -> YoloConfig | None:
    import yaml

    name, text = os.fsdecode(root.joined(path)), read_text(root, path, encoding)
    # YAML has no tabs, but editors put them in, and web pages their own spaces.
    text = re.sub("[\t\xa0]", " ", "\n".join(text.rstrip("\x1a").splitlines()))
    if not _NAMES_KEY.search(text):
        return None
    _require_text(text, name)
    try:
        fields = yaml.load(text, _text_loader())
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        place = f"{name}:{mark.line + 1}" if mark else name
        raise FormatError(f"{place} is not sound YAML: {cause or str(error)[:200]}.") from None
    if not isinstance(fields, dict) or not fields.keys() & {"names", "train", "val"}:
        return None  # such as a model's, which has only `nc`
    if isinstance(given := fields.get("names") or {}, str):
        names = _names_beside(root, path, given, encoding)
    else:
        names = _numbered(given, name)
    count = fields.get("nc")
    if names and isinstance(count, str) and count.isdigit() and count != str(len(names)):
        raise FormatError(f"{name} has {len(names)} names, but its nc is {count:.20}.")
    return YoloConfig(path, _distinct(names), _splits(fields))


def _numbered(given: object, file_name: str) -> dict[int, str]:
    refusal = f"{file_name}: `names` must list the classes, or number them from 0."
    if not isinstance(given, list | dict):
        raise FormatError(refusal)
    pairs = enumerate(given) if isinstance(given, list) else given.items()
    names = {}
    for number, name in pairs:
        if not re.fullmatch("[0-9]{1,9}", str(number)) or not isinstance(name, str):
            raise FormatError(refusal)
        names[int(number)] = name.strip()
    return names


def _splits(fields: dict[Any, Any]) -> dict[str, list[bytes]]:
    base = fields["path"] if isinstance(fields.get("path"), str) else ""
    splits: dict[str, list[bytes]] = {}
    for key, value in fields.items():
        for place in value if isinstance(value, list) else [value]:
            split = usual_split(str(key))
            if split and isinstance(place, str) and place not in ("", "null", "~", "None"):
                splits.setdefault(split, []).append(spelling(path_bytes(f"{base or '.'}/{place}")))
    return splits


def _read_data(root: Root, path: bytes, encoding: str | None) -> YoloConfig | None:
    lines = read_text(root, path, encoding).splitlines()
    settings = (line.partition("#")[0].partition("=") for line in lines)
    fields = {key.strip(): value.strip() for key, _, value in settings}
    if not fields.get("names"):
        return None
    names = _names_beside(root, path, fields["names"], encoding)
    return YoloConfig(path, _distinct(names), _splits(fields))


def _names_beside(root: Root, config: bytes, named: str, encoding: str | None) -> dict[int, str]:
    """The path in a config starts from wherever its trainer ran, so only its end can be used."""
    parts = spelling(path_bytes(named)).split(b"/")
    for start in range(len(parts)):
        for folder in (folder_of(config), folder_of(folder_of(config)[:-1])):
            if root.find(path := folder + b"/".join(parts[start:])) and b".." not in parts[start:]:
                return _listed_names(root, path, encoding)
    place = os.fsdecode(root.joined(config))
    raise FormatError(f"{place} takes its names from {named:.200}. Put that file beside it.")


def _read_names(root: Root, path: bytes, encoding: str | None) -> YoloConfig | None:
    names = _listed_names(root, path, encoding)
    return YoloConfig(path, _distinct(names)) if names else None


def _listed_names(root: Root, path: bytes, encoding: str | None) -> dict[int, str]:
    """Darknet counts the lines, so only blank ones at the end can be passed over."""
    text = read_text(root, path, encoding).rstrip("\x1a").rstrip()
    _require_text(text, os.fsdecode(root.joined(path)))
    return dict(enumerate(line.strip() for line in text.splitlines()))


def _require_text(text: str, name: str) -> None:
    if re.search("[\0\ud800-\udfff]", text):
        raise FormatError(f"{name} is not UTF-8 text. Pass --list_encoding.")


def _distinct(names: dict[int, str]) -> dict[int, str]:
    """Classes go by name from here on, so one that has none, or another's, gets its number."""
    distinct: dict[int, str] = {}
    seen = set()
    for number, name in sorted(names.items()):
        distinct[number] = f"{name} ({number})" if name in seen else name or str(number)
        seen.add(distinct[number])
    return distinct
