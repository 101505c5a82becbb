"""What decides a copy's output, so that --resume continues only the same copy."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from caffetools._formats.patterns import shard_paths
from caffetools._formats.relabelled import Relabelling
from caffetools._formats.source import Source
from caffetools._jobs.copy.options import CopyOptions
from caffetools._jobs.copy.sources import Sources
from caffetools._pipeline.identity import digest_of

_HARMLESS = ("progress", "jobs", "scheduler", "overwrite", "resume", "rejects", "max_errors")
# These are told apart by what they hold, or do not bear on the records.
_PATHS = ("sources", "destination", "root", "labels_file", "select", "exclude", "label_db")
_NOT_RECORDS = ("lock.mdb", "LOCK", "LOG", "LOG.old")


def identity_of(
    options: CopyOptions, sources: Sources, relabelling: Relabelling | None, seed: int | None
) -> dict[str, Any]:
    """A flag at its default is None, so that a flag of a later release changes nothing."""
    flags = {
        f"--{field.name}": None
        if (value := getattr(options, field.name)) == field.default
        else value
        for field in dataclasses.fields(options)
        if field.name not in (*_HARMLESS, *_PATHS)
    }
    read = [
        *sources.earlier,
        *sources.parts,
        *([] if sources.label_db is None else [sources.label_db]),
    ]
    key_files = options.selected_keys, options.excluded_keys
    return flags | {
        "SOURCE": digest_of([_facts(source) for source in read]),
        "--seed": seed,
        "--labels": sorted(options.wanted) or None,
        "--labels_file": options.names_by_label and digest_of(options.names_by_label),
        "--relabel": relabelling and digest_of(relabelling.new),
        "--mask_map": options.mask_table and digest_of(options.mask_table),
        "--select": digest_of(key_files) if any(key_files) else None,
        "--label_dest": options.label_dest and os.path.realpath(options.label_dest),
        "--mean_file": bool(options.mean_file) or None,
    }


def _facts(source: Source) -> object:
    """The tally has a stamp of each image file that was read, so a list's lines are enough."""
    if (entries := source.image_files) is not None:
        return entries.digest(), os.path.realpath(entries.root.path)
    places = [Path(path).resolve() for path in shard_paths(source.name)]
    files = sorted(
        file for place in places for file in (place, *place.rglob("*")) if file.is_file()
    )
    stamps = ((file, file.stat()) for file in files if file.name not in _NOT_RECORDS)
    return source.free_size, [(str(file), s.st_size, s.st_mtime_ns) for file, s in stamps]
