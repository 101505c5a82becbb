"""Today's code against earlier releases, which are taken from the repository's history."""

import compileall
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import RESIZE_256, Bench, Measurement, measure, self_timed

_PROJECT = Path(__file__).resolve().parent.parent
_COMMITS = {"0.1.0": "c26137f", "0.2.0": "efcf20d"}
_RANDOM_READS = """
import random, sys, time
from caffetools import Dataset
started = time.perf_counter()
dataset = Dataset(sys.argv[1])
for index in random.Random(0).sample(range(len(dataset)), 30_000):
    dataset[index]
print(time.perf_counter() - started)
"""
_LOADER = """
import sys, time
from caffetools import DataTransformer, Loader
started = time.perf_counter()
transform = DataTransformer(crop_size=int(sys.argv[2]), mirror=True, mean_value=99, phase="train")
loader = Loader(sys.argv[1], batch_size=50, transform=transform)
for epoch in range(3):
    for batch in loader:
        pass
print(time.perf_counter() - started)
"""


def _python(bench: Bench, release: str | None) -> list[str | Path]:
    """An interpreter that imports that release, or else this checkout."""
    folder = bench.work / f"release-{release}" if release else _PROJECT
    if release and not folder.exists():
        folder.mkdir()
        archive = subprocess.check_output(["git", "-C", _PROJECT, "archive", _COMMITS[release]])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        compileall.compile_dir(folder / "caffetools", quiet=1)
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-P"]


def _command(bench: Bench, release: str | None, arguments: list[str | Path]) -> Measurement:
    outputs = [path for path in arguments if isinstance(path, Path) and path.stem == "out"]
    outputs += [path.with_name("out.h5.txt") for path in outputs]
    return measure([*_python(bench, release), "-m", "caffetools", *arguments], outputs=outputs)


def _script(bench: Bench, release: str | None, arguments: list[str | Path]) -> Measurement:
    return self_timed([*_python(bench, release), "-c", *arguments])


def _compare(bench: Bench, release: str, title: str, arguments: list[str | Path]) -> None:
    run = _script if arguments[0] in (_RANDOM_READS, _LOADER) else _command
    ours, theirs = (partial(run, bench, side, arguments) for side in (None, release))
    bench.compare(title, ours, theirs, peer=release)


def _copy_of(bench: Bench, database: Path, backend: str) -> Path:
    path = database.with_name(f"{database.name}-{backend}")
    if not path.exists():
        _command(bench, None, ["copy", f"--backend={backend}", database, path])
    return path


def bench_release_first(bench: Bench) -> None:
    """Short runs, in which loading modules and checking pages weigh most."""
    large, small, out = (
        bench.photo_database(1500),
        bench.small_database(150_000),
        bench.work / "out",
    )
    twin, leveldb = (_copy_of(bench, small, backend) for backend in ("lmdb", "leveldb"))
    compare = partial(_compare, bench, "0.1.0")
    compare("the mean of 1,500 raw 256×256", ["compute_image_mean", large, out])
    compare("`inspect` of those", ["inspect", large])
    compare("`copy` of 150,000 raw 32×32", ["copy", small, out])
    compare("`diff` of those with themselves", ["diff", small, small])
    compare("`diff` of those with a copy", ["diff", small, twin])
    compare("30,000 random reads from a LevelDB of those", [_RANDOM_READS, leveldb])


def bench_release_last(bench: Bench) -> None:
    large, small, out = (
        bench.photo_database(5000),
        bench.small_database(150_000),
        bench.work / "out",
    )
    photos: list[str | Path] = [bench.photos, bench.photo_list(2500), out]
    tiny: list[str | Path] = [bench.work, bench.small_list(50_000), out]
    compare = partial(_compare, bench, "0.2.0")
    compare("converting 2,500 photos", ["convert_imageset", *RESIZE_256, *photos])
    compare("converting 50,000 PNGs of 32×32", ["convert_imageset", *tiny])
    compare("the mean of 5,000 raw 256×256", ["compute_image_mean", large, out])
    compare("the mean of 150,000 raw 32×32", ["compute_image_mean", small, out])
    compare("`copy --shuffle` of those", ["copy", "--shuffle", small, out])
    compare("the Loader on raw 256×256", [_LOADER, large, "227"])
    compare("the Loader on raw 32×32", [_LOADER, small, "28"])


def bench_release_last_others(bench: Bench) -> None:
    """The rest of what 0.2.0's manual measured, on less data."""
    out, small = bench.work / "out", bench.small_database(150_000)
    raw, encoded = bench.photo_database(1500), bench.photo_database(2500, "--encoded")
    fewer, leveldb = bench.small_database(30_000), _copy_of(bench, small, "leveldb")
    photos: list[str | Path] = [bench.photos, bench.photo_list(1500), out]
    compare = partial(_compare, bench, "0.2.0")
    for flag in ("--backend=leveldb", "--encoded", "--fast_decode", "--update"):
        compare(f"converting with `{flag}`", ["convert_imageset", flag, *RESIZE_256, *photos])
    compare("converting with `--encoded`, unresized", ["convert_imageset", "--encoded", *photos])
    compare("the mean of encoded records", ["compute_image_mean", encoded, out])
    compare("the mean of a LevelDB", ["compute_image_mean", leveldb, out])
    compare("the Loader on encoded records", [_LOADER, encoded, "227"])
    compare("random reads from a LevelDB", [_RANDOM_READS, leveldb])
    compare("`copy` of small records", ["copy", small, out])
    compare("`copy` of large records", ["copy", raw, out])
    compare("`inspect` of small records", ["inspect", small])
    compare("`inspect --json` of large records", ["inspect", "--json", raw])
    compare("`inspect --similar`", ["inspect", "--similar", bench.photo_database(250)])
    compare("`transform`", ["transform", "--crop_size=28", small, out])
    for extension in (".h5", ".npz", ".tar", ".parquet"):
        file = bench.work / f"small{extension}"
        if not file.exists():
            _command(bench, "0.2.0", ["copy", fewer, file])
        compare(f"`copy` to {extension}", ["copy", fewer, out.with_suffix(extension)])
        compare(f"`copy` from {extension}", ["copy", file, out])
