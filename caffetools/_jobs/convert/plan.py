"""Reading the list, checking all that can be checked early, and putting it in order."""

import dataclasses
import hashlib
import json
import logging
import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from caffetools._jobs.convert.options import ConvertOptions
from caffetools.db._store import MAX_KEY_BYTES
from caffetools.errors import FormatError, OptionError
from caffetools.io._class_names import read_class_names
from caffetools.io._lists import ImageList, read_list

_KEY_PREFIX_BYTES = 9
_FILES_TO_TRY = 1000

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plan:
    """A run of the records to write. Record i is entry `order[i]` under the key `numbers[i]`."""

    entries: ImageList
    order: Sequence[int]
    numbers: Sequence[int]
    offset: int = 0  # where this run starts in the whole conversion

    def __len__(self) -> int:
        return len(self.order)

    def shard(self, index: int, count: int) -> Self:
        if count > len(self):
            raise OptionError(f"{self.entries.name} has too few images for {count} shards.")
        start, stop = (len(self) * edge // count for edge in (index, index + 1))
        return type(self)(self.entries, self.order[start:stop], self.numbers[start:stop], start)

    def portable(self) -> Self:
        """The same with only its own entries, and independent of the working folder."""
        return type(self)(
            self.entries.select(self.order), range(len(self)), list(self.numbers), self.offset
        )


def read_entries(options: ConvertOptions) -> ImageList:
    if os.path.isdir(options.image_list):
        raise OptionError(
            f"{options.image_list} is a folder, but LIST is a file of `path label` lines. "
            "`caffetools make_list` makes one from class folders."
        )
    labels_file, encoding = options.labels_file, options.list_encoding
    entries = read_list(
        options.image_list,
        root=options.root,
        encoding=encoding,
        class_names=read_class_names(labels_file, encoding) if labels_file else None,
        wide_labels=bool(options.label_db),
    )
    if options.label_db and not entries.masks and not entries.vector_size:
        raise FormatError(f"{entries.name} has no labels to put in --label_db.")
    lengths = np.diff(entries.paths.offsets)
    if lengths.max() > MAX_KEY_BYTES - _KEY_PREFIX_BYTES:
        raise FormatError(
            f"{entries.name}:{entries.lines[lengths.argmax()]}: the path has {lengths.max()} "
            f"bytes, but a key leaves room for {MAX_KEY_BYTES - _KEY_PREFIX_BYTES}. "
            "Move its first folders into ROOT."
        )
    return entries


def make_plan(entries: ImageList, seed: int | None) -> Plan:
    """The list's own order, or shuffled by `seed`."""
    if seed is None:
        return Plan(entries, range(len(entries)), entries.positions)
    _log.info("Shuffling data")
    # RandomState's stream is frozen, so a seed means the same order in every NumPy.
    order = np.random.RandomState(seed).permutation(len(entries))
    return Plan(entries, order.data, range(len(entries)))


def find_any_image(plan: Plan) -> bytes:
    """Some listed file that exists. A wrong ROOT ends here, not in a million warnings."""
    entries = plan.entries
    sample = plan.order[:: max(1, len(plan) // _FILES_TO_TRY)]
    for index in sample:
        if found := entries.root.find(entries.paths[index]):
            return os.path.abspath(found)
    first = min(sample)
    raise FormatError(
        f"None of the {len(sample):,} listed files that were tried exists. The first was "
        f"{os.fsdecode(entries.root.joined(entries.paths[first]))} "
        f"({entries.name}:{entries.lines[first]}). Check ROOT."
    )


def identity(options: ConvertOptions, entries: ImageList, seed: int | None) -> dict[str, Any]:
    """All that decides a conversion's output, under the names that a user knows it by."""
    return {
        "LIST": entries.digest(),
        **options.images.as_flags(),
        "--shuffle": options.shuffle,
        "--seed": seed,
        "--check_size": options.check_size,
        "--label_db": options.label_db and os.path.realpath(options.label_db),
        "ROOT": os.path.realpath(options.root),
        "--backend": options.backend,
    }


def run_id(settings: dict[str, Any]) -> str:
    """Equal in all shards of a conversion, though their machines keep the files elsewhere."""
    local = ("ROOT", "--label_db", "--backend", "--check_size", "--shard", "--mean_file")
    shared = {name: value for name, value in settings.items() if name not in local}
    return hashlib.sha256(json.dumps(shared, sort_keys=True).encode()).hexdigest()


def describe_changes(before: dict[str, Any], now: dict[str, Any]) -> str:
    """What differs between two identities, or nothing."""
    return "; ".join(
        "the list's content changed"
        if name == "LIST"
        else f"{name} was {before.get(name)}, now {value}"
        for name, value in now.items()
        if before.get(name) != value
    )
