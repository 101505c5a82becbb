"""convert_imageset and compute_image_mean against Caffe's."""

import shutil
import sys
from pathlib import Path

from benchmarks.harness import CAFFETOOLS, REFERENCE_TOOLS, RESIZE_256, Bench, Measurement, measure

_DECODE_ONLY = """
import os, sys, cv2
cv2.setNumThreads(0)
paths = [sys.argv[1] + line.rpartition(" ")[0] for line in open(sys.argv[2])]
child = os.fork()
for path in paths[bool(child) :: 2]:
    cv2.resize(cv2.imread(path), (256, 256))
if child:
    os.wait()
"""


def _conversion(bench: Bench, *flags: str, small: bool = False) -> list[str | Path]:
    root, listing = (
        (bench.work, bench.small_list(50_000)) if small else (bench.photos, bench.photo_list(5000))
    )
    return [*flags, f"{root}/", listing, bench.work / "out"]


def _ours(bench: Bench, arguments: list[str | Path]) -> Measurement:
    return measure([CAFFETOOLS, "convert_imageset", *arguments], outputs=[bench.work / "out"])


def _caffe(bench: Bench, arguments: list[str | Path]) -> Measurement:
    return measure([REFERENCE_TOOLS / "convert_imageset", *arguments], outputs=[bench.work / "out"])


def _compare_conversion(bench: Bench, title: str, arguments: list[str | Path]) -> None:
    bench.compare(title, lambda: _ours(bench, arguments), lambda: _caffe(bench, arguments))


def bench_convert_lmdb(bench: Bench) -> None:
    arguments = _conversion(bench, *RESIZE_256)
    _compare_conversion(bench, "5,000 photos to 256×256 raw, LMDB", arguments)


def bench_convert_leveldb(bench: Bench) -> None:
    arguments = _conversion(bench, *RESIZE_256, "--backend=leveldb")
    _compare_conversion(bench, "5,000 photos to 256×256 raw, LevelDB", arguments)


def bench_convert_encoded(bench: Bench) -> None:
    arguments = _conversion(bench, *RESIZE_256, "--encoded")
    _compare_conversion(bench, "5,000 photos to 256×256, `--encoded`", arguments)


def bench_convert_own_bytes(bench: Bench) -> None:
    arguments = _conversion(bench, "--encoded")
    _compare_conversion(bench, "5,000 photos, `--encoded` with no resize", arguments)


def bench_convert_small(bench: Bench) -> None:
    _compare_conversion(bench, "50,000 PNGs of 32×32", _conversion(bench, small=True))


def bench_convert_with_mean(bench: Bench) -> None:
    plain, output, mean = _conversion(bench, *RESIZE_256), bench.work / "out", bench.work / "mean"
    bench.compare(
        "5,000 photos to 256×256 raw with `--mean_file`",
        lambda: _ours(bench, [f"--mean_file={mean}", *plain]),
        lambda: measure(
            [REFERENCE_TOOLS / "convert_imageset", *plain],
            [REFERENCE_TOOLS / "compute_image_mean", output, mean],
            outputs=[output, mean],
        ),
        peer="Caffe's two tools",
    )


def bench_convert_mean_cost(bench: Bench) -> None:
    plain = _conversion(bench, *RESIZE_256)
    bench.compare(
        "the same, against no `--mean_file`",
        lambda: _ours(bench, [f"--mean_file={bench.work / 'mean'}", *plain]),
        lambda: _ours(bench, plain),
        peer="without it",
    )


def bench_convert_decode_limit(bench: Bench) -> None:
    arguments = _conversion(bench, *RESIZE_256)
    bench.compare(
        "5,000 photos to 256×256 raw, LMDB",
        lambda: _ours(bench, arguments),
        lambda: measure([sys.executable, "-c", _DECODE_ONLY, *arguments[-3:-1]]),
        peer="two processes that only decode and resize",
    )


def _compare_mean(bench: Bench, title: str, database: Path, *flags: str) -> None:
    output = bench.work / "mean"
    arguments: list[str | Path] = [*flags, database, output]
    caffe = REFERENCE_TOOLS / "compute_image_mean"
    measure([caffe, *arguments])  # fills the page cache, and lets Caffe compact a LevelDB
    bench.compare(
        title,
        lambda: measure([CAFFETOOLS, "compute_image_mean", *arguments], outputs=[output]),
        lambda: measure([caffe, *arguments], outputs=[output]),
    )


def bench_mean_raw(bench: Bench) -> None:
    _compare_mean(bench, "mean of 20,000 raw 256×256", bench.photo_database(20_000))


def bench_mean_encoded(bench: Bench) -> None:
    database = bench.photo_database(5000, "--encoded")
    _compare_mean(bench, "mean of 5,000 encoded 256×256", database)


def bench_mean_leveldb(bench: Bench) -> None:
    flag, copy = "--backend=leveldb", bench.work / "leveldb-copy"
    shutil.copytree(bench.photo_database(5000, flag), copy)  # Caffe changes what it opens
    try:
        _compare_mean(bench, "mean of 5,000 raw 256×256 in LevelDB", copy, flag)
    finally:
        shutil.rmtree(copy)


def bench_mean_small(bench: Bench) -> None:
    _compare_mean(bench, "mean of 500,000 raw 32×32", bench.small_database(500_000))
