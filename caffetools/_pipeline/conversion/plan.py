"""Reading the list, checking all that can be checked early, and putting it in order."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from caffetools._base.outputs import is_stream
from caffetools._base.shuffling import shuffled_indices
from caffetools._base.wording import log
from caffetools._formats.folders import Folder, read_folder
from caffetools._formats.images import FileSource
from caffetools._formats.keys import DIGITS
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.lists.labeller import Partner
from caffetools._formats.lists.list_reader import read_list
from caffetools._pipeline.conversion.options import ConvertOptions
from caffetools._pipeline.from_files import Annotator
from caffetools._pipeline.identity import FLAGS, LATER_FLAGS, digest_of
from caffetools.db._detect import is_database
from caffetools.db._store import MAX_KEY_BYTES
from caffetools.errors import FormatError, OptionError
from caffetools.io._image_files import nearest_on_disk

_KEY_PREFIX_BYTES = DIGITS + 1
_FILES_TO_TRY = 1000


def read_entries(options: ConvertOptions, partner: Partner | None = None) -> ImageList:
    if not is_stream(options.image_list) and is_database(options.image_list):
        raise OptionError(
            f"{options.image_list} is a database, not a list. `caffetools copy` takes it."
        )
    if os.path.isdir(options.image_list):
        raise OptionError(
            f"{options.image_list} is a folder, but LIST is a file of `path label` lines. "
            "`caffetools make_list` makes one from class folders. With --split, a ROOT that has "
            "splits can be its own LIST."
        )
    entries = read_list(
        options.image_list,
        root=options.root,
        encoding=options.list_encoding,
        class_names=options.class_names,
        wide_labels=bool(options.label_db),
        layout=options,
        partner="mask" if options.label_db else partner,
    )
    if options.label_db and not entries.masks and not entries.vector_size:
        raise FormatError(f"{entries.name} has no labels to put in --label_db.")
    if options.label_images and not entries.masks:
        raise FormatError(f"--label_images needs lines of `image target` in {entries.name}.")
    if options.mask_table and not entries.masks:
        raise FormatError(f"--mask_map needs lines of `image mask` in {entries.name}.")
    check_key_lengths(entries)
    return entries


def read_root(options: ConvertOptions) -> Folder:
    """Messages give an image's place in its split, from 1, as its line."""
    folder = read_folder(os.fspath(options.root), options)
    entries = folder.dataset.entries
    entries.lines.extend(range(1, len(entries) + 1))
    check_key_lengths(entries)
    return folder


def check_key_lengths(entries: ImageList) -> None:
    lengths = np.diff(entries.paths.offsets)
    if lengths.max() > MAX_KEY_BYTES - _KEY_PREFIX_BYTES:
        raise FormatError(
            f"{entries.name}:{entries.lines[lengths.argmax()]}: the path has {lengths.max()} "
            f"bytes, but a key leaves room for {MAX_KEY_BYTES - _KEY_PREFIX_BYTES}. "
            "Move its first folders into ROOT."
        )


def make_plan(entries: ImageList, seed: int | None) -> FileSource:
    """The list's own order, or shuffled by `seed`."""
    if seed is None:
        return FileSource.in_list_order(entries)
    log.info("Shuffling data")
    order = shuffled_indices(len(entries), seed)
    return FileSource(entries, order.data, range(len(entries)))


def shard_of(plan: FileSource, index: int, count: int) -> FileSource:
    if count > len(plan):
        raise OptionError(f"{plan.name} has too few images for {count} shards.")
    return plan.part(range(len(plan) * index // count, len(plan) * (index + 1) // count))


def identity_of(
    options: ConvertOptions, entries: ImageList, seed: int | None, annotator: Annotator | None
) -> dict[str, Any]:
    later = [name for name, usual in LATER_FLAGS.items() if getattr(options, name, usual) != usual]
    identity = {
        "LIST": entries.digest() + (annotator.digest if annotator else ""),
        **{f"--{name}": getattr(options, name) for name in (*FLAGS, *later)},
        "--seed": seed,
        "--label_db": options.label_db and os.path.realpath(options.label_db),
        "ROOT": os.path.realpath(options.root),
    }
    if options.mask_table:
        identity["--mask_map"] = digest_of(options.mask_table)
    return identity


def find_any_image(plan: FileSource) -> Path:
    """Some listed file, or its archive. A wrong ROOT ends here, not in a million warnings."""
    entries = plan.entries
    sample = plan.order[:: max(1, len(plan) // _FILES_TO_TRY)]
    for index in sample:
        if found := entries.root.find(entries.paths[index]):
            return nearest_on_disk(os.fsdecode(found)).absolute()
    first = min(sample)
    raise FormatError(
        f"None of the {len(sample):,} listed files that were tried exists. The first was "
        f"{os.fsdecode(entries.root.joined(entries.paths[first]))} "
        f"({entries.name}:{entries.lines[first]}). {entries.missing_hint(first)}"
    )
