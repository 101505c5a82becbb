"""The copy itself."""

import contextlib
import dataclasses
import itertools
import logging
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from caffetools._jobs.copy.keys import renumbered
from caffetools._jobs.copy.selection import Selection, select
from caffetools._jobs.copy.sources import Sources, group_shards
from caffetools._jobs.output_folder import check_output_folder
from caffetools._parallel import Progress, no_progress
from caffetools._staging import StrPath, publish
from caffetools.db._detect import backend_of, is_database
from caffetools.db._reader import Reader, ReaderViews
from caffetools.db._shards import read_note, shard_folders
from caffetools.db._store import Value
from caffetools.db._writer import Writer, check_replaceable, claim_database
from caffetools.errors import DatabaseError, FormatError, OptionError

_pair = operator.itemgetter(0, 1)  # of an Entry
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Copied:
    backend: str
    copied: int
    count: int  # in the destination, with the records that it had before an append
    renumbered: bool
    seed: int | None


def copy(
    sources: Sequence[StrPath],
    destination: StrPath,
    *,
    backend: str | None = None,
    selection: Selection,
    renumber: bool = False,
    append: bool = False,
    overwrite: bool = False,
    partial: bool = False,
    progress: Progress = no_progress,
) -> Copied:
    if append and overwrite:
        raise OptionError("--append and --overwrite exclude each other.")
    check_output_folder(destination, sources)
    if appends := append and is_database(destination):
        _check_appendable(destination)
    elif append and not os.path.exists(destination):
        _log.warning("%s does not exist, so --append starts a new database.", destination)
    with contextlib.ExitStack() as readers:
        inputs = Sources(group_shards(sources, partial=partial), readers)
        lead = inputs.readers[0]
        backend = backend or (appends and backend_of(Path(destination))) or lead.backend
        renumber = renumber or selection.seed is not None or not inputs.keys_ascend()
        is_whole = selection == Selection() and len(inputs.readers) == 1
        is_clone = is_whole and backend == "lmdb" and not (appends or renumber)
        if is_clone and _copy_pages(lead, destination, overwrite, progress):
            return Copied(backend, len(lead), len(lead), renumbered=False, seed=None)
        keep_modes = _keeping_modes(Path(destination)) if appends else contextlib.nullcontext()
        # The writer holds views of the readers' pages, so it must end before they close.
        with (
            keep_modes,
            Writer(destination, backend=backend, overwrite=overwrite or appends) as writer,
        ):
            # An append builds a successor, so the old database is whole until the new one is.
            old = [readers.enter_context(Reader(destination))] if appends else []
            _warn_of_other_shapes([*old, *inputs.readers])
            entries, total = select(inputs, selection, progress)
            if (first := next(entries, None)) is None:
                raise DatabaseError("There are no records to copy: the source or range is empty.")
            output = _Output(writer, progress)
            for reader in old:
                views = ReaderViews(reader)
                total = total and views.known_count and total + views.known_count
                records = itertools.chain.from_iterable(views.chunks())
                output.write(((bytes(key), value) for key, value in records), total)
            kept, last_key = output.count, output.last_key
            renumber |= first[0] <= last_key
            entries = itertools.chain([first], entries)
            output.write(renumbered(entries, last_key) if renumber else map(_pair, entries), total)
    return Copied(backend, output.count - kept, output.count, renumber, selection.seed)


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


def _copy_pages(source: Reader, destination: StrPath, overwrite: bool, progress: Progress) -> bool:
    """LMDB's own copy, which costs nothing for each record. False if it does not apply."""
    views = ReaderViews(source)
    if not views.known_count:
        return False
    with contextlib.closing(claim_database(destination, overwrite=overwrite)) as stage:
        stage.output.mkdir()
        if copied := views.copy_pages(stage.output / "data.mdb", progress):
            check_replaceable(stage.target, stage.name, overwrite=overwrite)
            publish(stage)
    return copied


class _Output:
    def __init__(self, writer: Writer, progress: Progress) -> None:
        self._writer = writer
        self._progress = progress
        self.count = 0
        self.last_key = b""

    def write(self, records: Iterable[tuple[bytes, Value]], total: int | None) -> None:
        def counting() -> Iterator[tuple[bytes, Value]]:
            record: tuple[bytes, Value]
            count, record = self.count, (self.last_key, b"")
            for count, record in enumerate(records, self.count + 1):
                if not count % 64:
                    self._progress(count, total)
                yield record
            self.count, self.last_key = count, record[0]

        self._writer.put_many(counting())


def _warn_of_other_shapes(readers: list[Reader]) -> None:
    """Compare first records, which catches the merging of 32×32 with 256×256 at no cost."""
    if len(readers) < 2:
        return
    from caffetools.io._wire import parse_record, shape_text

    found: dict[str, str] = {}
    for reader in readers:
        for _, value in itertools.islice(reader, 1):
            with contextlib.suppress(FormatError):
                pixels = parse_record(value).pixels
                found.setdefault(
                    "encoded" if pixels is None else shape_text(pixels.shape), reader.path
                )
    if len(found) > 1:
        kinds = "; ".join(f"{kind} in {path}" for kind, path in found.items())
        _log.warning("The result mixes records of different kinds: %s.", kinds)
