"""A real conversion in its own process, slow enough to be interrupted at a chosen moment."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

# Frequent checkpoints and slow reads make a short list behave like a long one.
_SLOWED = """
import time
from caffetools._cli.main import main
from caffetools._pipeline import resumable
from caffetools.io._archives import roots
from caffetools.io import _image_files

resumable.FIRST_CHECKPOINT_SECONDS = resumable.LAST_CHECKPOINT_SECONDS = 0.03
read_file = _image_files.read_file
_image_files.read_file = lambda *given: time.sleep(0.002) or read_file(*given)
read_member = roots.ArchiveRoot.read
roots.ArchiveRoot.read = lambda *given: time.sleep(0.002) or read_member(*given)
main()
"""


def write_long_list(lines=900, label="{0}"):
    """A list over the `images` fixture, in which every thirteenth file is missing."""
    rows = (f"{index % 13}.png {label.format(index)}\n" for index in range(lines))
    Path("list.txt").write_text("".join(rows))


def conversion(*flags, to="db"):
    return slowed("convert_imageset", "--jobs=2", *flags, "images", "list.txt", to)


@contextlib.contextmanager
def slowed(*arguments):
    """Leaving the block proves that the run and all its workers have ended."""
    with Path("stderr").open("w") as stderr:
        process = subprocess.Popen(
            [sys.executable, "-c", _SLOWED, *map(str, arguments)],
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        yield process
        process.wait(60)
        wait_until(lambda: not _living_members(process.pid))
    finally:
        process.kill()
        process.wait()


def _living_members(session):
    members = []
    for other in psutil.process_iter():
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            if os.getsid(other.pid) == session and other.status() != psutil.STATUS_ZOMBIE:
                members.append(other)
    return members


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def wait_for_checkpoint(process, to="db"):
    """Wait until this run has made progress durable, or has ended."""
    path = Path(to).with_name(f".{Path(to).name}.partial") / "checkpoint"

    def content():
        with contextlib.suppress(FileNotFoundError):
            return path.read_bytes()

    earlier = content()
    wait_until(lambda: content() not in (earlier, None) or process.poll() is not None)
