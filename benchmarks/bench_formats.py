"""Writing HDF5, WebDataset, Parquet and .npz against plain loops, and how the formats scale."""

import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import (
    CAFFETOOLS,
    Bench,
    Command,
    measure,
    peak_megabytes,
    print_row,
    remove,
)

_READ = """
import io, sys, lmdb, numpy as np
from caffetools.proto import Datum
environment = lmdb.open(sys.argv[1], readonly=True, lock=False)
count, out = environment.stat()["entries"], sys.argv[2]
def records():
    for _, value in environment.begin().cursor():
        datum = Datum.FromString(value)
        shape = datum.channels, datum.height, datum.width
        yield np.frombuffer(datum.data, np.uint8).reshape(shape), datum.label
def png(planes):
"""
_ENCODERS = {  # Pillow is what webdataset and datasets encode arrays with
    "Pillow": """
    from PIL import Image
    file = io.BytesIO()
    Image.fromarray(planes[::-1].transpose(1, 2, 0)).save(file, "PNG")
    return file.getvalue()
""",
    "OpenCV": """
    import cv2
    return cv2.imencode(".png", planes.transpose(1, 2, 0))[1].tobytes()
""",
}
_LOOPS = {
    "tar": """
import tarfile
with tarfile.open(out, "w") as archive:
    for index, (planes, label) in enumerate(records()):
        for extension, content in (("cls", b"%d" % label), ("png", png(planes))):
            member = tarfile.TarInfo(f"{index:08d}.{extension}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
""",
    "parquet": """
import pyarrow as pa, pyarrow.parquet as pq
rows = [{"image": {"bytes": png(p), "path": ""}, "label": label} for p, label in records()]
pq.write_table(pa.Table.from_pylist(rows), out)
""",
    "h5": """
import h5py
with h5py.File(out, "w") as file:
    labels = []
    for index, (planes, label) in enumerate(records()):
        if not index:
            data = file.create_dataset("data", (count, *planes.shape), np.uint8)
        data[index] = planes
        labels.append(label)
    file["label"] = labels
""",
    "npz": """
planes, labels = zip(*records())
np.savez(out, data=np.stack(planes), label=labels)
""",
}


def _compare(bench: Bench, title: str, database: Path, extension: str, encoder: str) -> None:
    output = bench.work / f"out.{extension}"
    outputs = [output, bench.work / "out.h5.txt"]
    loop: Command = [
        sys.executable,
        "-c",
        _READ + _ENCODERS[encoder] + _LOOPS[extension],
        database,
        output,
    ]
    encodes = extension in ("tar", "parquet")
    bench.compare(
        f"{title} to .{extension}",
        partial(measure, [CAFFETOOLS, "copy", database, output], outputs=outputs),
        partial(measure, loop, outputs=outputs),
        peer=f"a loop with {encoder}" if encodes else "a loop",
    )
    for path in outputs:
        remove(path)


def bench_formats_pictures(bench: Bench) -> None:
    """Raw records that go out as PNG. The loops use tarfile, as webdataset does, and pyarrow."""
    for extension in ("tar", "parquet"):
        for encoder in _ENCODERS:
            count = 300 if encoder == "Pillow" else 1000
            _compare(
                bench, f"{count:,} raw 256×256", bench.photo_database(count), extension, encoder
            )


def bench_formats_small_pictures(bench: Bench) -> None:
    for extension in ("tar", "parquet"):
        _compare(bench, "30,000 raw 32×32", bench.small_database(30_000), extension, "OpenCV")


def bench_formats_arrays(bench: Bench) -> None:
    for extension in ("h5", "npz"):
        _compare(bench, "5,000 raw 256×256", bench.photo_database(5000), extension, "OpenCV")
        _compare(bench, "30,000 raw 32×32", bench.small_database(30_000), extension, "OpenCV")


def _tiny_recordio(bench: Bench, count: int) -> Path:
    """8×8 PNGs: so small that the cost of each record shows, and not the disk's."""
    import struct

    import cv2
    import numpy as np

    path = bench.work / f"tiny-{count}.rec"
    if not path.exists():
        frames = []
        for index, image in enumerate(
            np.random.RandomState(0).randint(0, 256, (1000, 8, 8), np.uint8)
        ):
            payload = struct.pack("<If16x", 0, index) + cv2.imencode(".png", image)[1].tobytes()
            frames += [
                struct.pack("<II", 0xCED7230A, len(payload)),
                payload,
                bytes(-len(payload) % 4),
            ]
        path.write_bytes(b"".join(frames) * (count // 1000))
    return path


def _growth(bench: Bench, extension: str) -> None:
    """From a database to the format, and back. Each row: both times, their ratio, the memory."""
    output, back = bench.work / f"out.{extension}", bench.work / "out"
    flags = ["--raw"] if extension in ("h5", "npz") else []
    seconds: dict[str, list[float]] = {}
    memory: dict[str, float] = {}
    for count in (130_000, 1_300_000):
        records = _tiny_recordio(bench, count)
        steps: dict[str, tuple[Command, list[Path]]] = {}
        if extension != "rec":
            database = bench.work / f"tiny-{count}{''.join(flags)}"
            if not database.exists():
                measure([CAFFETOOLS, "copy", *flags, records, database])
            steps["to"] = [CAFFETOOLS, "copy", database, output], [output]
        steps["from"] = (
            [CAFFETOOLS, "copy", records if extension == "rec" else output, back],
            [back],
        )
        for name, (command, outputs) in steps.items():
            run = partial(measure, command, outputs=outputs)
            if count > 130_000:
                memory[name] = peak_megabytes(run)
            seconds.setdefault(name, []).append(min(run().seconds for _ in range(bench.rounds)))
    for name, (small, large) in seconds.items():
        times = f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}×"
        print_row(f"`copy` {name} .{extension}", *times, f"{memory[name]:.0f} MB")
    for path in (output, back, bench.work / "out.h5.txt"):
        remove(path)


def bench_growth_hdf5(bench: Bench) -> None:
    _growth(bench, "h5")


def bench_growth_npz(bench: Bench) -> None:
    _growth(bench, "npz")


def bench_growth_parquet(bench: Bench) -> None:
    _growth(bench, "parquet")


def bench_growth_webdataset(bench: Bench) -> None:
    _growth(bench, "tar")


def bench_growth_recordio(bench: Bench) -> None:
    _growth(bench, "rec")
