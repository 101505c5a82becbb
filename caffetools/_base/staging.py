"""Outputs that appear whole or not at all.

An output is built inside `.NAME.partial` beside its place, and renamed when it is complete.
That folder's lock keeps a second run out, and the next run clears what a killed one left.
"""

import contextlib
import dataclasses
import errno
import fcntl
import json
import os
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path

from caffetools._base.file_sets import (
    JOURNAL,
    Member,
    journal_of,
    plan_moves,
    staging_folder,
    undo_moves,
)
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools.errors import CaffeToolsError, OptionError

# POSIX locks work on NFS and are not inherited by workers, but do not exclude our own process.
_claimed: dict[Path, "Stage"] = {}
os.register_at_fork(after_in_child=_claimed.clear)  # so a child never clears its parent's work

_UNSUPPORTED = (errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


@dataclasses.dataclass
class Published:
    """For the command line, which must not report a failure once a retry would repeat the work."""

    some: bool = False
    all: bool = False  # nothing else is being built


published = Published()


class BusyError(CaffeToolsError):
    """Another run holds the output."""


class Stage:
    """The exclusive right to build `target`, a file or a folder, at `self.output`.

    A file may be the first of a set, whose other `members` are built and published with it.
    """

    def __init__(self, target: StrPath, *, keep_leftovers: bool = False) -> None:
        self.name = os.fspath(target)
        self.target = Path(os.path.realpath(target))
        if os.path.ismount(self.target):
            raise CaffeToolsError(f"{self.name} is a mount point. Name an output inside it.")
        with contextlib.suppress(FileNotFoundError):  # the working folder may have been deleted
            if self.target == Path.cwd():
                raise OptionError(f"'{self.name}' is the working folder. Name an output inside it.")
        self.folder = staging_folder(self.target)
        self.output = self.folder / "output"
        self.members: list[Member] = []
        self._moves = self.folder / JOURNAL
        self._journal = self.folder / "journal.json"
        self._aside = self.folder / "aside"
        self._spent = self.folder / "spent"  # once publishing starts, `output` may be the old one
        self._holder = self.folder / "holder"  # stands in for the lock where there are none
        self.has_lock = True
        self._lock = self._take_lock()
        published.all = False
        try:
            self._undo_broken_publication()
            if not keep_leftovers or self._spent.exists():
                self.clear()
        except BaseException:
            self.close(keep=True)
            raise

    def clear(self) -> None:
        """Remove all that was built so far."""
        for path in self.folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name not in ("lock", self._holder.name, self._spent.name):
                path.unlink()
        self._spent.unlink(missing_ok=True)

    def close(self, *, keep: bool = False) -> None:
        """Give up the claim. `keep` leaves the work for a later run."""
        if _claimed.get(self.folder) is not self:
            return
        try:
            if not keep and not self._is_half_moved():  # then it holds the old files
                self.clear()
                (self.folder / "lock").unlink()
        except OSError as error:  # NFS, for one, keeps a file while any program has it open
            log.warning("Cannot remove %s: %s. It may be deleted.", self.folder, error.strerror)
        finally:
            with contextlib.suppress(OSError):
                self._holder.unlink()
            os.close(self._lock)
            del _claimed[self.folder]
        with contextlib.suppress(OSError):  # not empty: kept, or claimed again already
            self.folder.rmdir()

    def _take_lock(self) -> int:
        busy = BusyError(f"Another run is writing {self.name}.")
        if _claimed.setdefault(self.folder, self) is not self:
            raise busy
        lock = None
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = os.open(self.folder / "lock", os.O_RDWR | os.O_CREAT, 0o666)
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                if error.errno not in (errno.ENOLCK, *_UNSUPPORTED):
                    raise
                self.has_lock = False
                if other := self._become_holder():
                    busy = BusyError(f"{busy} If {other} has ended, delete {self._holder}.")
                    raise BlockingIOError from None
            if not os.fstat(lock).st_nlink:  # its holder removed it as we opened it
                raise BlockingIOError
        except OSError as error:
            del _claimed[self.folder]
            if lock is not None:
                os.close(lock)
                if isinstance(error, BlockingIOError | PermissionError):
                    raise busy from None
            raise CaffeToolsError(f"Cannot write {self.name}: {error.strerror}.") from None
        return lock

    def _become_holder(self) -> str | None:
        """Take the stage without a lock, or else return the run that may hold it.

        Only on this host can we tell that a run has ended.
        """
        host = os.uname().nodename
        with contextlib.suppress(FileNotFoundError):
            pid, _, other_host = self._holder.read_text().partition("@")
            is_here = other_host == host and pid.isdecimal()
            if not is_here or _is_running(int(pid)):
                return f"process {pid} on {other_host}"
            self._holder.unlink()
        try:
            with self._holder.open("x") as file:
                file.write(f"{os.getpid()}@{host}")
        except FileExistsError:
            return "it"
        return None

    def _move_in(self) -> None:
        if not self.members:
            self._swap()
            return
        (old_files := self.folder / "old").mkdir()
        moves = plan_moves(Member(self.name, self.target, self.output), self.members, old_files)
        write_durably(self._moves, journal_of(moves, self.folder))
        for move in moves:
            if move.source == self.output:  # it vouches for the others, also after a power cut
                sync(self.target.parent)
            move.source.rename(move.destination)

    def _is_half_moved(self) -> bool:
        return self._moves.exists() and self.output.exists()

    def _swap(self) -> None:
        """Trade the output and the target, of which one may be absent. It is its own inverse."""
        if not self.target.exists():
            self.output.rename(self.target)
        elif not self.output.exists():
            self.target.rename(self.output)
        elif not _exchange(self.output, self.target):
            self.target.rename(self._aside)
            self.output.rename(self.target)
            self._aside.rename(self.output)

    def _undo_broken_publication(self) -> None:
        if self._aside.exists():
            self._aside.rename(self.output if self.target.exists() else self.target)
        if self._journal.exists():
            own_inode, main_target, main_inode = json.loads(self._journal.read_bytes())
            if _inode(self.target) == own_inode and _inode(Path(main_target)) != main_inode:
                if self._moves.exists():
                    undo_moves(self.folder)
                else:
                    self._swap()
            self._journal.unlink()
        if self._is_half_moved():
            undo_moves(self.folder)
        self._moves.unlink(missing_ok=True)


def publish(main: Stage, companions: Sequence[Stage] = ()) -> None:
    """Move complete outputs into place, `main` last.

    If that is cut short, the companions go back: at once, or after a kill by the next run.
    """
    stages = (*companions, main)
    # A stage without an output only takes its target away.
    files = [(stage.output, stage.target) for stage in stages if stage.output.exists()]
    files += [(m.output, m.target) for stage in stages for m in stage.members if m.output]
    for output, _ in files:
        sync(output)
    for stage in stages:
        stage._spent.touch()
    for output, target in files:
        _keep_permissions(output, target)
    try:
        for stage in companions:
            journal = [_inode(stage.output), str(main.target), _inode(main.output)]
            write_durably(stage._journal, json.dumps(journal).encode())
        for stage in companions:
            stage._move_in()
        published.all = set(_claimed.values()) <= set(stages)  # a signal now comes too late
        main._move_in()
    except BaseException:
        published.all = False
        for stage in (main, *companions):
            stage._undo_broken_publication()
        raise
    published.some = True
    try:
        for parent in {stage.target.parent for stage in stages}:
            sync(parent)
        for stage in companions:
            stage._journal.unlink()
    except OSError as error:
        log.warning("%s is in place, but may not be on disk yet: %s.", main.name, error.strerror)


def write_durably(path: Path, content: bytes) -> None:
    """Replace a small file so that a crash or a power cut leaves the old content or the new."""
    draft = path.with_name(path.name + ".new")
    draft.write_bytes(content)
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    """Some file systems cannot sync a folder, and nothing more can be done on them."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if not path.is_dir() or error.errno not in (errno.EACCES, errno.EBADF, *_UNSUPPORTED):
            raise


def _keep_permissions(output: Path, target: Path) -> None:
    """A folder's new files get those of their namesakes, or of its largest file."""
    if not target.exists():
        return
    if target.is_dir() and not os.access(target, os.W_OK):
        return  # it cannot be moved, and a successor like it could not be cleared away
    pairs = [(output, target.stat())]
    if output.is_dir() != target.is_dir():  # a single-file LMDB becomes a folder
        pairs = [(file, pairs[0][1]) for file in output.glob("*")]
    elif output.is_dir():
        old = {path.name: path.lstat() for path in target.iterdir()}
        files = (status for status in old.values() if stat.S_ISREG(status.st_mode))
        largest = max(files, key=lambda status: status.st_size, default=None)
        for path in output.iterdir():
            if model := old.get(path.name, largest):
                pairs.append((path, model))
    for path, model in pairs:
        is_alike = stat.S_IFMT(path.lstat().st_mode) == stat.S_IFMT(model.st_mode)
        if is_alike and not path.is_symlink():
            with contextlib.suppress(OSError):  # a group that we are not in
                os.chown(path, -1, model.st_gid)
            with contextlib.suppress(OSError):  # a file system without permissions
                path.chmod(stat.S_IMODE(model.st_mode))


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return error.errno != errno.ESRCH
    return pid != os.getpid()  # a container gives each run the same number


def _inode(path: Path) -> int | None:
    return path.stat().st_ino if path.exists() else None


def _exchange(first: Path, second: Path) -> bool:
    """Trade two paths in one step, where the system and the file system can."""
    import ctypes

    at_cwd, rename_exchange = -100, 2
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    return bool(
        renameat2 and renameat2(at_cwd, bytes(first), at_cwd, bytes(second), rename_exchange) == 0
    )
