"""convert_cifar_data: CIFAR-10's binary batches as Caffe's example stores them."""

import dataclasses
import os
from collections.abc import Iterator

from caffetools._base.options import Options, flag
from caffetools._base.outputs import Outputs
from caffetools._base.reports import Report
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import log
from caffetools._formats.classic import as_chunks, cifar_batch
from caffetools._formats.database import DatabaseSink
from caffetools._formats.sink import Writing
from caffetools._jobs.job import job
from caffetools._pipeline.loop import from_offset, write_computed
from caffetools.errors import FormatError, ImageError
from caffetools.io._archives.roots import ArchiveRoot, open_root

_PARTS = {"train": [f"data_batch_{n}.bin" for n in range(1, 6)], "test": ["test_batch.bin"]}
_BATCHES = (*_PARTS["train"], *_PARTS["test"])
_UNPACKED = "cifar-10-batches-bin"  # the folder in the download
_RECORDS = 10_000  # in each batch
_MAX_BATCH_BYTES = _RECORDS * 3073
_KEY_DIGITS = 5


@dataclasses.dataclass
class CifarOptions(Options):
    source: StrPath
    folder: StrPath
    backend: str = flag("lmdb", "The databases to write.")
    _: dataclasses.KW_ONLY
    overwrite: bool = False


@dataclasses.dataclass
class CifarReport(Report):
    backend: str
    databases: dict[str, int]  # each path, with its number of records


@job(CifarOptions)
def convert_cifar_data(options: CifarOptions) -> CifarReport:
    """Write cifar10_train_BACKEND and cifar10_test_BACKEND, whose records are RGB."""
    source = os.fspath(options.source)
    batches = _read_batches(source)
    total = sum(len(labels) for _, labels in batches.values())
    counts = {}
    with Outputs(*options.inputs, overwrite=options.overwrite) as outputs:
        paths = [os.path.join(options.folder, f"cifar10_{p}_{options.backend}") for p in _PARTS]
        sinks = [DatabaseSink(outputs, path, options.backend, Writing()) for path in paths]
        for names, path, sink in zip(_PARTS.values(), paths, sinks, strict=True):
            counts[path] = sum(len(batches[name][1]) for name in names)
            chunks = as_chunks(map(batches.pop, names), source, _KEY_DIGITS)
            progress = from_offset(options.progress, sum(counts.values()) - counts[path], total)
            write_computed(source, chunks, counts[path], [sink], progress)
        outputs.publish()
    return CifarReport(options.backend, counts)


def _read_batches(source: str) -> dict[str, tuple[Array, Array]]:
    batches, places = {}, {}
    for place, content in _in_archive(source) if os.path.isfile(source) else _in_folder(source):
        if len(content) > _MAX_BATCH_BYTES:
            raise FormatError(f"{place} is larger than a CIFAR-10 batch of {_RECORDS:,} records.")
        name = os.path.basename(place)
        batches[name], places[name] = cifar_batch(content, place), place
    if missing := [name for name in _BATCHES if name not in batches]:
        raise FormatError(
            f"{source} has no {missing[0]}. This takes CIFAR-10's binary version, "
            "cifar-10-binary.tar.gz, and neither the Python version nor CIFAR-100."
        )
    counts = {name: len(batches[name][1]) for name in _BATCHES}
    if min(counts.values()) < _RECORDS:
        shortest = min(counts, key=counts.__getitem__)
        if _RECORDS in counts.values():
            raise FormatError(f"{places[shortest]} is cut short in record {counts[shortest]:,}.")
        log.warning("These batches are smaller than CIFAR-10's, of %s records.", f"{_RECORDS:,}")
    return batches


def _in_folder(source: str) -> Iterator[tuple[str, bytes]]:
    present = os.listdir(source)
    if _UNPACKED in present and _BATCHES[0] not in present:
        yield from _in_folder(os.path.join(source, _UNPACKED))
    for name in sorted(set(_BATCHES).intersection(present)):
        with open(path := os.path.join(source, name), "rb") as file:
            yield path, file.read(_MAX_BATCH_BYTES + 1)


def _in_archive(source: str) -> Iterator[tuple[str, bytes]]:
    archive = open_root(source)
    if not isinstance(archive, ArchiveRoot):
        raise FormatError(
            f"{source} is neither the folder of CIFAR-10's batches nor an archive of them."
        )
    for member, is_regular in archive.members():
        place = f"{source}/{os.fsdecode(member)}"
        if is_regular and os.path.basename(place) in _BATCHES:
            try:
                yield place, archive.read(member)
            except ImageError as error:
                raise FormatError(f"{place}: {error}.") from None
