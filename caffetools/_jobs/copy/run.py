"""The copy itself."""

import contextlib
import dataclasses
import itertools
import operator
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from caffetools._formats.database import DatabaseSink, DatabaseSource
from caffetools._formats.joined import Joined
from caffetools._formats.keys import Renumbering, noting_key_order
from caffetools._formats.recognise import open_source, refuse_unused
from caffetools._formats.sink import ErrorLimit, drain
from caffetools._formats.source import Reading, Source
from caffetools._jobs.copy.selection import Selection
from caffetools._jobs.job import Report, job
from caffetools._options import flag
from caffetools._outputs import Outputs, check_place
from caffetools._types import StrPath
from caffetools._wording import log, shape_text
from caffetools.db._detect import backend_of, is_database
from caffetools.db._reader import Reader
from caffetools.db._shards import in_shard_order, read_note, shard_folders
from caffetools.db._writer import DATABASE
from caffetools.errors import DatabaseError, FormatError, OptionError


@dataclasses.dataclass
class CopyOptions(Selection, Reading):
    sources: Sequence[StrPath]  # or one path
    destination: StrPath
    _: dataclasses.KW_ONLY
    backend: str | None = flag(
        None,
        "The database to write.  [default: that of the first SOURCE, or of DEST under --append]",
    )
    append: bool = flag(False, "Add the records behind those that DEST has.")
    renumber: bool = flag(False, "Number the keys afresh.")
    partial: bool = flag(False, "Accept a set of shards of which some are missing.")
    max_errors: int = flag(0, "Skip up to N image files that are unreadable or damaged.")
    overwrite: bool = False
    jobs: int | None = None


@dataclasses.dataclass
class CopyReport(Report):
    backend: str
    copied: int
    count: int  # in the destination, with the records that it had before an append
    renumbered: bool
    seed: int | None
    skipped: int | None = None  # under --max_errors

    _only_if_set = ("skipped",)


@job(CopyOptions)
def copy(options: CopyOptions) -> CopyReport:
    """Copy, merge, append, shuffle or split datasets, or merge shards."""
    destination = options.destination
    if options.append and options.overwrite:
        raise OptionError("--append and --overwrite exclude each other.")
    if not options.sources:
        raise OptionError("There is no source to copy.")
    check_place(destination, DATABASE, outside=options.sources)
    refuse_unused(options, options.sources)
    if appends := options.append and is_database(destination):
        _check_appendable(destination)
    elif options.append and not os.path.exists(destination):
        log.warning("%s does not exist, so --append starts a new database.", destination)
    datasets = group_shards(options.sources, partial=options.partial)
    with contextlib.ExitStack() as cleanup:
        paths = itertools.chain(*datasets)
        parts = [cleanup.enter_context(open_source(path, options)) for path in paths]
        source = parts[0] if len(parts) == 1 else Joined(parts)
        like = backend_of(Path(destination)) if appends else source.format
        backend = options.backend or ("leveldb" if like == "leveldb" else "lmdb")
        renumber = (
            options.renumber or options.reorders or (len(datasets) > 1 and not _ascend(source))
        )
        if appends:
            cleanup.enter_context(_keeping_modes(Path(destination)))
        with Outputs(
            options.root, options.labels_file, overwrite=options.overwrite or appends
        ) as outputs:
            sink = DatabaseSink(outputs, destination, backend)
            # An append builds a successor, so the old database is whole until the new one is.
            old = [cleanup.enter_context(DatabaseSource(os.fspath(destination)))] if appends else []
            _warn_of_other_shapes([*old, *parts])
            if (
                options.takes_all
                and not (appends or renumber)
                and _copy_pages(source, sink, options)
            ):
                report = CopyReport(backend, len(source), len(source), False, None)
            else:
                report = _copy_records(old, source, sink, renumber, options)
            outputs.publish()
    return report


def _copy_records(
    old: Sequence[Source], source: Source, sink: DatabaseSink, renumber: bool, options: CopyOptions
) -> CopyReport:
    chunks, total = options.select(source)
    if (first := next(chunks, None)) is None:
        raise DatabaseError("There are no records to copy: the source or range is empty.")
    count, errors = 0, ErrorLimit(options.max_errors)

    def advance(rows: int) -> None:
        nonlocal count
        count += rows
        options.progress(count, total)

    sink.begin(total)
    for earlier in old:
        total = total and earlier.free_size and total + earlier.free_size
        drain(earlier.chunks(), sink, advance=advance)
    kept, last_key = count, sink.store.last_key
    renumber |= bytes(first.keys[0]) <= last_key
    chunks = itertools.chain([first], chunks)
    drain(
        noting_key_order(chunks) if renumber and not options.reorders else chunks,
        sink,
        errors=errors,
        rekey=Renumbering(last_key) if renumber else None,
        jobs=1 if source.holds_values else options.jobs,  # there is nothing to encode
        advance=advance,
    )
    if count == kept:
        raise FormatError("No image could be read, so there are no records to copy.")
    sink.finish()
    skipped = errors.count if options.max_errors else None
    return CopyReport(sink.format, count - kept, count, renumber, options.seed, skipped)


def _ascend(source: Source) -> bool:
    """Whether the keys as they are would keep the records in their order."""
    keys = (bytes(key) for chunk in source.chunks() for key in chunk.keys)
    return all(itertools.starmap(operator.lt, itertools.pairwise(keys)))


def _check_appendable(destination: StrPath) -> None:
    place = Path(destination)
    if place.is_file():
        raise DatabaseError(f"{destination} is a file. --append needs a database's folder.")
    if read_note(place) or shard_folders(place):
        raise DatabaseError(f"{destination} holds shards. Merge them with copy, then append.")
    Reader(destination).close()  # names any damage before the work starts


@contextlib.contextmanager
def _keeping_modes(database: Path) -> Iterator[None]:
    """Give the successor that the block puts there the permissions of this folder and its data."""
    folder_mode = database.stat().st_mode
    main_file = database / ("data.mdb" if backend_of(database) == "lmdb" else "CURRENT")
    file_mode = main_file.stat().st_mode
    yield
    for file in database.iterdir():
        file.chmod(file_mode)
    database.chmod(folder_mode)


def _copy_pages(source: Source, sink: DatabaseSink, options: CopyOptions) -> bool:
    """LMDB's own copy, which costs nothing for each record. False if it does not apply."""
    if not (isinstance(source, DatabaseSource) and source.free_size and sink.format == "lmdb"):
        return False
    sink.stage.output.mkdir()
    if not (copied := source.views.copy_pages(sink.stage.output / "data.mdb", options.progress)):
        sink.stage.clear()
    return copied


def _warn_of_other_shapes(sources: Sequence[Source]) -> None:
    """Compare first records, which catches the merging of 32×32 with 256×256 at no cost."""
    found: dict[str, str] = {}
    for source in sources if len(sources) > 1 else ():
        for chunk in itertools.islice(source.chunks(), 1):
            with contextlib.suppress(FormatError):
                pixels = source.parse(chunk.items[0]).pixels
                kind = "encoded" if pixels is None else shape_text(pixels.shape)
                found.setdefault(kind, source.name)
    if len(found) > 1:
        kinds = "; ".join(f"{kind} in {path}" for kind, path in found.items())
        log.warning("The result mixes records of different kinds: %s.", kinds)


def group_shards(sources: Sequence[StrPath], *, partial: bool) -> list[list[Path]]:
    """Each dataset as its databases: one, or the shards of one conversion in their order."""
    datasets: list[list[Path]] = []
    runs: dict[tuple[str, int], list[Path]] = {}
    for source in map(Path, sources):
        for path in [source] if backend_of(source) else shard_folders(source) or [source]:
            if not (note := read_note(path)):
                datasets.append([path])
            elif shards := runs.get((note.run, note.count)):
                shards.append(path)
            else:
                datasets.append(runs.setdefault((note.run, note.count), [path]))
    for shards in runs.values():
        shards[:] = in_shard_order(shards, partial=True)
    for (_, count), shards in runs.items():
        if len(shards) < count:
            # A shard of another conversion may have been meant to fill the gap: say that first.
            given = shards if partial else list(itertools.chain(*runs.values()))
            try:
                in_shard_order(given)
            except DatabaseError as error:
                if not partial:
                    raise DatabaseError(f"{error} --partial copies them as they are.") from None
                log.warning("%s", error)
    return datasets
