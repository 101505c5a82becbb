"""Claiming, checking and publishing a command's outputs: the one rule of what may be replaced.

An output never replaces an input. It takes a free or empty place. A file replaces one of its own
kind, or any under `overwrite`. A dataset replaces only its own kind, and only under `overwrite`.
"""

import contextlib
import dataclasses
import errno
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from caffetools._base.arguments import is_url
from caffetools._base.file_sets import Member
from caffetools._base.staging import Stage, publish
from caffetools._base.types import StrPath
from caffetools.errors import CaffeToolsError, OptionError

DATABASE_FILE = re.compile(
    r"(data|lock)\.mdb|CURRENT|LOCK|LOG(\.old)?|MANIFEST-\d+|\d{6,}\.(log|ldb|sst|dbtmp)"
)

Input = StrPath | Callable[[str], Iterable[str]] | None
"""A path that is read, or a function that tells which files read may be the output it is given."""


@dataclasses.dataclass(frozen=True)
class Kind:
    other: str  # what anything else is, as in "no mean"
    is_own: Callable[[Stage], bool]  # whether the stage's target is of this kind
    is_dataset: bool = False
    is_folder: bool = False
    obstacle: Callable[[Stage], str | None] = lambda stage: None  # to replacing one of its kind
    error: type[CaffeToolsError] = CaffeToolsError


ANY_FILE = Kind("no file", lambda stage: True)


def file_kind(other: str, start: bytes) -> Kind:
    """The kind of file whose first bytes match a pattern."""

    def is_own(stage: Stage) -> bool:
        with stage.target.open("rb") as file:
            return bool(re.match(start, file.read(4096), re.DOTALL))

    return Kind(other, is_own)


class Outputs(contextlib.ExitStack):
    """Outputs that `publish` moves into place together. Leaving the block discards the rest."""

    def __init__(self, *inputs: Input, overwrite: bool = False) -> None:
        super().__init__()
        self.overwrite = overwrite
        self._inputs = list(inputs)
        self._input_files: dict[Path, StrPath] | None = None
        self._kinds: dict[Stage, Kind] = {}
        self._places: dict[Path, str] = {}  # each output, and the folders above it
        self._retired: list[Stage] = []
        self._own_starts: dict[Member, bytes | None] = {}
        self._files = contextlib.ExitStack()

    def protect(self, *inputs: Input) -> None:
        self._inputs += inputs
        self._input_files = None
        refuse_overlap([stage.name for stage in self._kinds], self._inputs)

    def claim(
        self, path: StrPath, kind: Kind, *, outside: Iterable[StrPath] = (), resumes: bool = False
    ) -> Stage:
        """The stage to build in. The output may not lie within the datasets in `outside`."""
        check_place(path, kind, outside)
        refuse_overlap([path], self._inputs)
        place = Path(path).resolve()
        if other := self._places.get(place) or self._around(place):
            raise OptionError(f"The outputs {other} and {path} overlap.")
        stage = Stage(path, keep_leftovers=True)
        try:
            check_replaceable(stage, kind, self.overwrite)
        except BaseException:
            stage.close(keep=stage.output.exists())
            raise
        self.callback(stage.close)
        self.enter_context(naming_write_errors(path))
        self._kinds[stage] = kind
        self._places |= dict.fromkeys([place, *place.parents], stage.name)
        if not resumes:
            stage.clear()
        return stage

    def _around(self, place: Path) -> str | None:
        """The output whose folder holds `place`."""
        parents = set(place.parents)
        return next((stage.name for stage in self._kinds if stage.target in parents), None)

    def retire(self, path: StrPath, kind: Kind) -> None:
        """Have `publish` take away what is at `path`, if an output could replace it."""
        self._retired.append(self.claim(path, kind))

    def claim_member(self, first: Stage, path: StrPath, own_start: bytes | None = None) -> Path:
        """Where to build a further file of the set that starts with `first`, and lies beside it.

        Without `overwrite` it replaces only a file whose first bytes match `own_start`.
        """
        output = first.folder / "members" / os.path.basename(path)
        output.parent.mkdir(exist_ok=True)
        self._add_member(first, path, output, own_start)
        return output

    def retire_member(self, first: Stage, path: StrPath) -> None:
        """Have `publish` take away a file of the set that `first` replaces."""
        self._add_member(first, path, None, None)

    def _add_member(
        self, first: Stage, path: StrPath, output: Path | None, own_start: bytes | None
    ) -> None:
        member = Member(os.fspath(path), Path(path).resolve(), output)
        if other := self._places.get(member.target):
            raise OptionError(f"The outputs {other} and {path} overlap.")
        check_place(path, ANY_FILE)
        if member.target.exists():
            self._refuse_input(member)
        if member.target.parent.stat().st_dev != first.folder.stat().st_dev:
            raise CaffeToolsError(
                f"Links put {path} and {first.name} on different disks, so they cannot be "
                "replaced together. Remove the links, or name another output."
            )
        _check_member(member, own_start, self.overwrite)
        self._places[member.target] = member.name
        self._own_starts[member] = own_start
        first.members.append(member)

    def _refuse_input(self, member: Member) -> None:
        """Refuse a member that is an input, by one look-up: there may be thousands of each."""
        if self._input_files is None:
            paths = (entry for entry in self._inputs if entry and not callable(entry))
            self._input_files = {Path(path).resolve(): path for path in paths}
        functions = [entry for entry in self._inputs if callable(entry)]
        refuse_overlap([member.name], [self._input_files.get(member.target), *functions])

    def open(self, path: StrPath, kind: Kind, *, outside: Iterable[StrPath] = ()) -> BinaryIO:
        """Claim a file and open it. A stream, such as `-`, is written as the data comes."""
        if os.fspath(path) == "-":
            self._files.callback(sys.stdout.buffer.flush)
            return sys.stdout.buffer
        place = path if is_stream(path) else self.claim(path, kind, outside=outside).output
        self.push(self._files)  # so that they close before their stages
        self._files.enter_context(naming_write_errors(path))
        return self._files.enter_context(open(place, "ab" if place is path else "wb"))

    def check(self) -> None:
        """Something may have appeared in an output's place since it was claimed."""
        for stage, kind in self._kinds.items():
            check_replaceable(stage, kind, self.overwrite)
        for member, own_start in self._own_starts.items():
            _check_member(member, own_start, self.overwrite)

    def publish(self) -> None:
        """Move all into place, the first claimed last."""
        self._files.close()
        self.check()
        retired = [stage for stage in self._retired if stage.target.exists()]
        if stages := [stage for stage in self._kinds if stage.output.exists()]:
            publish(stages[0], [*stages[1:], *retired])


def write_file(path: StrPath, content: bytes) -> None:
    """For the library's writers, which replace any file as `open` would."""
    with Outputs() as outputs:
        outputs.open(path, ANY_FILE).write(content)
        outputs.publish()


def check_place(path: StrPath, kind: Kind, outside: Iterable[StrPath] = ()) -> None:
    name, place = os.fspath(path), Path(path).resolve()
    if is_url(name):
        raise OptionError(f"{name} is a URL, but outputs are local. A mounted bucket is a folder.")
    if kind.is_folder:
        if name in ("-", ""):
            raise OptionError(
                "This output is a folder, so it needs a name and cannot go to stdout."
            )
    elif place.is_dir():
        raise CaffeToolsError(f"Cannot write {name}: it is a folder.")
    elif is_stream(path):
        raise CaffeToolsError(f"Cannot write {name}: this output must be a regular file.")
    elif place.exists() and DATABASE_FILE.fullmatch(place.name):
        raise OptionError(f"Cannot write {name}: it is part of a database.")
    for dataset in map(Path, outside):
        refuse_overlap([path], [dataset])
        folder = dataset.parent if dataset.name == "data.mdb" else dataset
        if place.is_relative_to(folder.resolve()):
            raise OptionError(f"The output {name} lies inside the folder of {dataset}.")


def check_replaceable(stage: Stage, kind: Kind, overwrite: bool) -> None:
    place, name = stage.target, stage.name
    if not place.exists() or (place.is_dir() and not any(place.iterdir())):
        return
    if not kind.is_folder and (overwrite or not place.stat().st_size):
        return
    if not kind.is_own(stage):
        rest = ", so it is never replaced" if kind.is_folder else ". Pass --overwrite to replace it"
        raise kind.error(f"{name} exists and is {kind.other}{rest}.")
    if kind.is_dataset and not overwrite:
        raise kind.error(f"{name} exists. Pass --overwrite to replace it.")
    if obstacle := kind.obstacle(stage):
        raise kind.error(obstacle)


def _check_member(member: Member, own_start: bytes | None, overwrite: bool) -> None:
    if overwrite or not member.target.exists():
        return
    with member.target.open("rb") as file:
        start = file.read(4096)
    if start and not (own_start and re.match(own_start, start)):
        raise CaffeToolsError(f"{member.name} exists. Pass --overwrite to replace it.")


def also_holds(stage: Stage, foreign: StrPath | None) -> str | None:
    """The obstacle of a folder in which something is not ours."""
    if not foreign:
        return None
    return (
        f"{stage.name} also holds {foreign}, which replacing it would delete. Move that away first."
    )


def refuse_overlap(outputs: Iterable[StrPath | None], inputs: Sequence[Input]) -> None:
    """Refuse an output that is, or would replace the folder of, an input or another output."""
    written = [(path, Path(path).resolve()) for path in outputs if path and not is_stream(path)]
    for index, (name, place) in enumerate(written):
        for entry in inputs:
            for read in entry(os.fspath(name)) if callable(entry) else [entry]:
                if read and not is_stream(read) and Path(read).resolve().is_relative_to(place):
                    raise OptionError(f"The output {name} would replace the input {read}.")
        for other_name, other in written[:index]:
            if other.is_relative_to(place) or place.is_relative_to(other):
                raise OptionError(f"The outputs {other_name} and {name} overlap.")


def is_stream(path: StrPath) -> bool:
    """Whether `path` is `-`, a device or a pipe, which must be written rather than replaced."""
    name = os.fspath(path)
    special = os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name)
    return special or name in ("-", "/dev/stdout", "/dev/stderr") or name.startswith("/dev/fd/")


@contextlib.contextmanager
def naming_write_errors(path: StrPath) -> Iterator[None]:
    """Name the output in a full disk's error, which comes with no file name."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise CaffeToolsError(f"Cannot write {path}: {error.strerror}.") from None
