"""inspect --similar: what it finds, and what that costs."""

import functools
import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

import caffetools
from benchmarks.harness import CAFFETOOLS, Bench, measure, peak_megabytes, print_row, remove
from caffetools import db, io
from caffetools._base.types import Array
from caffetools.io._records.serializing import serialize_array

_SIZES = (130_000, 1_300_000)
_BATCH = 10_000
_SIDE = 32


def _recompressed(image: Array, quality: int) -> Array:
    file = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(file, cv2.IMREAD_UNCHANGED))


_COPIES: dict[str, Callable[[Array], Array]] = {
    "JPEG of quality 40": lambda image: _recompressed(image, 40),
    "halved": lambda image: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "256×256, bilinear": lambda image: cv2.resize(image, (256, 256)),
    "64×64, bilinear": lambda image: cv2.resize(image, (64, 64)),
    "32×32, averaged": lambda image: cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA),
    "gray": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
    "brighter by 30 levels": lambda image: cv2.convertScaleAbs(image, beta=30),
    "brighter by 20%": lambda image: cv2.convertScaleAbs(image, alpha=1.2),
    "brighter by 30%": lambda image: cv2.convertScaleAbs(image, alpha=1.3),
    "128×128, brighter by 15%, quality 60": lambda image: _recompressed(
        cv2.convertScaleAbs(cv2.resize(image, (128, 128)), alpha=1.15), 60
    ),
}


def _photos(bench: Bench) -> list[Array]:
    names = {line.rpartition(" ")[0] for line in bench.photo_list(250).read_text().splitlines()}
    return [io.read_image(bench.photos / name) for name in sorted(names)]


def _write(path: Path, images: Iterable[Array]) -> Path:
    if not path.exists():
        with db.Writer(path) as writer:
            for index, image in enumerate(images):
                planes = np.atleast_3d(image).transpose(2, 0, 1)
                writer.put(b"%08d" % index, serialize_array(planes, index % 10))
    return path


def _crops(bench: Bench) -> Iterator[Array]:
    """Gray patches of the photos. Those that overlap are look-alikes, or nearly so."""
    random = np.random.RandomState(0)
    for photo in itertools.cycle(_photos(bench)):
        size = random.randint(150, 400, 2).tolist()
        gray = cv2.resize(photo[..., 1], size, interpolation=cv2.INTER_AREA)
        for left, top in random.randint(0, np.subtract(size, _SIDE), (500, 2)).tolist():
            yield gray[top : top + _SIDE, left : left + _SIDE]


def _noisy_copies(bench: Bench) -> Iterator[Array]:
    """No two have the same values, so none is settled by its checksum."""
    random = np.random.default_rng(0)
    gray = cv2.resize(_photos(bench)[0][..., 1], (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    while True:
        yield from gray.clip(0, 251) + random.integers(0, 5, (_BATCH, _SIDE, _SIDE), np.uint8)


def _database(bench: Bench, images: Callable[[Bench], Iterator[Array]], count: int) -> Path:
    name = f"{images.__name__.strip('_')}-{count}"
    return _write(bench.work / name, itertools.islice(images(bench), count))


def bench_similar_recall(bench: Bench) -> None:
    """Each kind of copy against the photos' own files."""
    photos, copies = _photos(bench), bench.work / "copies"
    originals = bench.photo_list(len(photos))
    for title, change in _COPIES.items():
        remove(copies)
        _write(copies, map(change, photos))
        report = caffetools.inspect(
            copies, similar=True, disjoint_from=[originals], root=bench.photos
        )
        (pairs,) = vars(report)["shared"].values()
        found = sum(copy == original[:8] for copy, original in pairs)
        false = len(pairs) - found + len(vars(report)["similar"])
        print_row(title, f"{found} of {len(photos)} found", f"{false} false")
    remove(copies)


def bench_similar(bench: Bench) -> None:
    """Against --verify, which decodes as much."""
    whole = bench.work / "photos-1500-whole"
    if not whole.exists():
        caffetools.copy([bench.photo_list(1500)], whole, root=bench.photos)
    for title, database in (
        ("1,500 JPEGs of their own size", whole),
        ("5,000 JPEGs of 256×256", bench.photo_database(5_000, "--encoded")),
    ):
        bench.compare(
            f"inspect --similar, {title}",
            functools.partial(measure, [CAFFETOOLS, "inspect", "--similar", database]),
            functools.partial(measure, [CAFFETOOLS, "inspect", "--verify", database]),
            peer="--verify",
        )


def _growth(bench: Bench, title: str, images: Callable[[Bench], Iterator[Array]]) -> None:
    runs = [
        functools.partial(measure, [CAFFETOOLS, "inspect", "--similar", database])
        for database in (_database(bench, images, size) for size in _SIZES)
    ]
    memory = peak_megabytes(runs[1])
    rounds = [[run().seconds for run in runs] for _ in range(bench.rounds)]
    small, large = map(statistics.median, zip(*rounds, strict=True))
    print_row(
        title, f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}×", f"{memory:.0f} MB"
    )


def bench_growth_similar(bench: Bench) -> None:
    _growth(bench, "`inspect --similar`", _crops)


def bench_growth_similar_copies(bench: Bench) -> None:
    _growth(bench, "`inspect --similar`, all copies of one image", _noisy_copies)


def bench_growth_split(bench: Bench) -> None:
    """The second run of each is an update, which also reads the note."""
    database, parts = _database(bench, _crops, _SIZES[1]), bench.work / "parts"
    for flags in ([], ["--similar"]):
        remove(parts)
        for update in ([], ["--update"]):
            command: list[str | Path] = [CAFFETOOLS, "split", *flags, *update, database, parts]
            memory = peak_megabytes(functools.partial(measure, command))
            print_row(f"`{' '.join(['split', *flags, *update])}`", f"{memory:.0f} MB")
    remove(parts)
