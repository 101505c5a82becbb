"""How time and memory grow with the data, and how much of a conversion is serial."""

import operator
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.harness import (
    CAFFETOOLS,
    RESIZE_256,
    Bench,
    Command,
    measure,
    peak_megabytes,
    print_row,
    remove,
)

_SIZES = (130_000, 1_300_000)

_WITH_SLOW_WRITER = """
import time
from caffetools._cli.main import main
from caffetools.db._store import StoreWriter
flush = StoreWriter.flush
StoreWriter.flush = lambda writer: (time.sleep(1), flush(writer))[1]
main()
"""

_PRINTING_CPU_TIMES = """
import atexit, os, time
from caffetools._cli.main import main
atexit.register(lambda: print(time.thread_time(), time.process_time(), sum(os.times()[:4])))
main()
"""


def _growth(bench: Bench, title: str, arguments: Callable[[int], list[str | Path]]) -> None:
    output = bench.work / "out"
    commands = [[CAFFETOOLS, *arguments(size)] for size in _SIZES]
    memory = peak_megabytes(lambda: measure(commands[1], outputs=[output]))
    rounds = [[measure(run, outputs=[output]) for run in commands] for _ in range(bench.rounds)]
    remove(output)
    small, large = (statistics.median(r[i].seconds for r in rounds) for i in (0, 1))
    print_row(
        title, f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}×", f"{memory:.0f} MB"
    )


def bench_growth_convert(bench: Bench) -> None:
    flags, output = ["convert_imageset", "--shuffle"], bench.work / "out"
    _growth(
        bench,
        "`convert_imageset --shuffle`",
        lambda size: [*flags, bench.work, bench.small_list(size), output],
    )


def bench_growth_mean(bench: Bench) -> None:
    _growth(
        bench,
        "`compute_image_mean`",
        lambda size: ["compute_image_mean", bench.small_database(size), bench.work / "out"],
    )


def bench_growth_inspect(bench: Bench) -> None:
    _growth(bench, "`inspect`", lambda size: ["inspect", bench.small_database(size)])


def bench_growth_copy(bench: Bench) -> None:
    _growth(
        bench,
        "`copy --shuffle`",
        lambda size: ["copy", "--shuffle", bench.small_database(size), bench.work / "out"],
    )


def bench_growth_transform(bench: Bench) -> None:
    flags = ["transform", "--phase=train", "--crop_size=28", "--mirror"]
    _growth(bench, "`transform` to a pipe", lambda size: [*flags, bench.small_database(size), "-"])


def bench_large_photos(bench: Bench) -> None:
    import cv2

    first = bench.photo_list(1).read_text().rpartition(" ")[0]
    photo, listing, output = (bench.work / name for name in ("large.jpg", "large.txt", "out"))
    small = cv2.imread(str(bench.photos / first))
    assert small is not None
    cv2.imwrite(str(photo), cv2.resize(small, (6000, 4000)))
    listing.write_text("large.jpg 0\n" * 20)
    for flags in ([], ["--backend=leveldb"]):
        arguments: list[str | Path] = ["convert_imageset", "--jobs=2", *flags, bench.work, listing]
        command: Command = [sys.executable, "-c", _WITH_SLOW_WRITER, *arguments, output]
        memory = peak_megabytes(partial(measure, command, outputs=[output]))
        print_row(" ".join(["24-megapixel photos, slow writer", *flags]), f"{memory:.0f} MB")
    remove(output)


def bench_serial_share(bench: Bench) -> None:
    output = bench.work / "out"

    def cpu_seconds(count: int, flags: list[str]) -> list[float]:
        remove(output)
        arguments: list[str | Path] = [*flags, bench.photos, bench.photo_list(count), output]
        command = [sys.executable, "-c", _PRINTING_CPU_TIMES, "convert_imageset", "--jobs=2"]
        printed = subprocess.check_output([*command, "--quiet", *RESIZE_256, *arguments])
        return list(map(float, printed.split()))

    def shares(flags: list[str]) -> tuple[float, float]:
        """Of the writing thread, and of its process. Taking a short run off leaves start-up out."""
        writer, process, total = map(
            operator.sub, cpu_seconds(5500, flags), cpu_seconds(500, flags)
        )
        return writer / total, process / total

    mean = bench.work / "mean"
    for flags in ([], ["--mean_file", str(mean)], ["--encoded"], ["--backend=leveldb"]):
        rounds = [shares(flags) for _ in range(bench.rounds)]
        writer, process = (statistics.median(r[i] for r in rounds) for i in (0, 1))
        title = " ".join(["photos to 256×256", *flags[:1]])
        print_row(title, f"{writer:.1%}", f"{process:.1%}", f"{1 / writer:.0f} cores")
    remove(output)
