"""Outputs that appear whole or not at all.

An output is built inside `.NAME.partial` beside its place, and renamed when it is complete.
That folder's lock keeps a second run out, and the next run clears what a killed one left.
"""

import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from caffetools._types import StrPath
from caffetools.errors import CaffeToolsError, OptionError

# POSIX locks work on NFS and are not inherited by workers, but do not exclude our own process.
_claimed: dict[Path, "Stage"] = {}


class BusyError(CaffeToolsError):
    """Another run holds the output."""


class Stage:
    """The exclusive right to build `target`, a file or a folder, at `self.output`."""

    def __init__(self, target: StrPath, *, keep_leftovers: bool = False) -> None:
        self.name = os.fspath(target)
        self.target = Path(os.path.realpath(target))
        if os.path.ismount(self.target):
            raise CaffeToolsError(f"{self.name} is a mount point. Name an output inside it.")
        if self.target == Path.cwd():
            raise OptionError(f"'{self.name}' is the working folder. Name an output inside it.")
        self.folder = self.target.with_name(f".{self.target.name}.partial")
        self.output = self.folder / "output"
        self._journal = self.folder / "journal.json"
        self._aside = self.folder / "aside"
        self._spent = self.folder / "spent"  # once publishing starts, `output` may be the old one
        self._lock = self._take_lock()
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
            elif path.name not in ("lock", self._spent.name):
                path.unlink()
        self._spent.unlink(missing_ok=True)

    def close(self, *, keep: bool = False) -> None:
        """Give up the claim. `keep` leaves the work for a later run."""
        if _claimed.get(self.folder) is not self:
            return
        if not keep:
            self.clear()
            (self.folder / "lock").unlink()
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
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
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
                self._swap()
            self._journal.unlink()


def publish(main: Stage, companions: Sequence[Stage] = ()) -> None:
    """Move complete outputs into place, `main` last.

    If that is cut short, the companions go back: at once, or after a kill by the next run.
    """
    for stage in (*companions, main):
        sync(stage.output)
    for stage in (*companions, main):
        stage._spent.touch()
    try:
        for stage in companions:
            journal = [_inode(stage.output), str(main.target), _inode(main.output)]
            write_durably(stage._journal, json.dumps(journal).encode())
        for stage in (*companions, main):
            stage._swap()
    finally:
        for stage in (main, *companions):
            stage._undo_broken_publication()
    for parent in {stage.target.parent for stage in (*companions, main)}:
        sync(parent)


def write_durably(path: Path, content: bytes) -> None:
    """Replace a small file so that a crash or a power cut leaves the old content or the new."""
    draft = path.with_name(path.name + ".new")
    draft.write_bytes(content)
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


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
