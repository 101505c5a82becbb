"""Timing whole processes in alternation, and the data that the benchmarks share."""

import dataclasses
import os
import select
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

Command = Sequence[str | Path]

CAFFETOOLS = Path(sys.executable).with_name("caffetools")
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
REFERENCE_TOOLS = Path(os.environ.get("PEERS_HOME") or _CACHE / "caffetools-peers") / "bin"
_JPEG = (".jpg", ".jpeg")
RESIZE_256 = ("--resize_height=256", "--resize_width=256")


@dataclasses.dataclass
class Measurement:
    seconds: float
    megabytes: float  # the peak over all its processes, mapped file pages aside


def measure(*commands: Command, outputs: Sequence[Path] = ()) -> Measurement:
    """Run commands in turn with `outputs` removed first, until those are synced to disk."""
    for output in outputs:
        remove(output)
    os.sync()
    peak, started = 0, time.perf_counter()
    for command in commands:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        peak = max(peak, _watch_memory(process))
        if process.wait():
            raise SystemExit(f"Failed: {' '.join(map(str, command))}")
    if outputs:
        os.sync()
    return Measurement(time.perf_counter() - started, peak / 1e6)


def self_timed(command: Command) -> Measurement:
    """Run a command whose last word on stdout is the seconds that its timed part took."""
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    peak = _watch_memory(process)
    output, _ = process.communicate()
    if process.returncode:
        raise SystemExit(f"Failed: {' '.join(map(str, command))}")
    return Measurement(float(output.split()[-1]), peak / 1e6)


_sampling_memory = False


def peak_megabytes(run: Callable[[], Measurement]) -> float:
    """Memory gets a run of its own, since sampling it stalls the processes' page faults."""
    global _sampling_memory
    _sampling_memory = True
    try:
        return run().megabytes
    finally:
        _sampling_memory = False


def _watch_memory(process: subprocess.Popen[bytes]) -> int:
    """Wait for the end, sampling the anonymous and shared memory of the process tree."""
    peak, exited = 0, os.pidfd_open(process.pid)
    while not select.select([exited], [], [], 0.05 if _sampling_memory else None)[0]:
        try:
            anonymous = _anonymous_bytes(_process_tree(process.pid))
            peak = max(peak, anonymous + _memory_file_bytes(process.pid))
        except OSError:  # a process ended as we looked
            continue
    os.close(exited)
    return peak


def _process_tree(pid: int) -> list[int]:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(member for child in children for member in _process_tree(int(child)))]


def _anonymous_bytes(pids: list[int]) -> int:
    """Forked workers share pages, and only the slower report counts those once."""
    report, field = ("smaps_rollup", "Pss_Anon:") if len(pids) > 1 else ("status", "RssAnon:")
    texts = (Path(f"/proc/{pid}/{report}").read_text() for pid in pids)
    return sum(1024 * int(text.split(field)[1].split()[0]) for text in texts if field in text)


def _memory_file_bytes(pid: int) -> int:
    files = Path(f"/proc/{pid}/fd").iterdir()
    return sum(file.stat().st_size for file in files if "memfd:" in os.readlink(file))


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@dataclasses.dataclass
class Bench:
    """What a benchmark is given. Its data is made on first use, and kept in `work`."""

    photos: Path
    work: Path
    rounds: int

    def compare(
        self,
        title: str,
        ours: Callable[[], Measurement],
        theirs: Callable[[], Measurement],
        *,
        peer: str = "Caffe",
    ) -> None:
        """Print a table row: the median times of runs in alternation, and their ratio."""
        memory = peak_megabytes(ours)  # which also warms the caches
        pairs = [(theirs(), ours()) for _ in range(self.rounds)]
        their_time, our_time = (
            round(statistics.median(pair[side].seconds for pair in pairs), 2) for side in (0, 1)
        )
        print_row(
            title,
            f"{our_time:.2f} s",
            f"{peer} {their_time:.2f} s",
            f"{their_time / our_time:.2f}×",
            f"{memory:.0f} MB",
        )

    def photo_list(self, count: int) -> Path:
        """A list of `count` lines, which repeats the photos if there are fewer."""
        files = (path for path in self.photos.rglob("*") if path.suffix.lower() in _JPEG)
        names = sorted(path.relative_to(self.photos) for path in files)
        path = self.work / f"photos-{count}.txt"
        path.write_text("".join(f"{names[i % len(names)]} {i % 1000}\n" for i in range(count)))
        return path

    def small_list(self, count: int) -> Path:
        """A list of `count` lines over at most 50,000 PNGs of 32×32, to be read under `work`."""
        import cv2

        folder = self.work / "small"
        if not (folder / "49999.png").exists():
            folder.mkdir(exist_ok=True)
            lines = self.photo_list(250).read_text().splitlines()
            photos = [cv2.imread(str(self.photos / line.rpartition(" ")[0])) for line in lines]
            thumbnails = [cv2.resize(photo, (48, 48)) for photo in photos if photo is not None]
            for index in range(50_000):
                top, left = divmod(index // len(thumbnails) % 256, 16)
                crop = thumbnails[index % len(thumbnails)][top : top + 32, left : left + 32]
                cv2.imwrite(str(folder / f"{index}.png"), crop)
        path = self.work / f"small-{count}.txt"
        path.write_text("".join(f"small/{i % 50_000}.png {i % 10}\n" for i in range(count)))
        return path

    def photo_database(self, count: int, *flags: str) -> Path:
        """The photos at 256×256: raw in an LMDB, unless `flags` say otherwise."""
        name = "".join(["photos-", str(count), *flags])
        return self._convert(name, self.photos, self.photo_list(count), *RESIZE_256, *flags)

    def small_database(self, count: int) -> Path:
        return self._convert(f"small-{count}", self.work, self.small_list(count))

    def mean_of(self, database: Path) -> Path:
        path = database.with_name(f"{database.name}.binaryproto")
        if not path.exists():
            measure([CAFFETOOLS, "compute_image_mean", database, path])
        return path

    def _convert(self, name: str, root: Path, listing: Path, *flags: str) -> Path:
        path = self.work / name
        if not path.exists():
            measure([CAFFETOOLS, "convert_imageset", *flags, f"{root}/", listing, path])
        return path
