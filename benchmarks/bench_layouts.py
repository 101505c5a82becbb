"""How `copy` from each downloaded layout grows with its records, which are 8×8 images."""

import gzip
import json
import resource
import struct
import tarfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import CAFFETOOLS, Bench, measure, peak_megabytes, print_row, remove

_COUNTS = (130_000, 1_300_000, 130_000)  # the small one twice, since a machine's load drifts
_IMAGE = np.random.RandomState(0).randint(0, 256, (8, 8, 3), np.uint8)
_PNG = cv2.imencode(".png", _IMAGE)[1].tobytes()


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _growth(
    bench: Bench, title: str, name: str, write: Callable[[Path, int], None], *flags: str
) -> None:
    """A row has the CPU time for each count, their ratio, and the memory for the larger."""
    source, output = bench.work / name, bench.work / "out"
    seconds, memory = [], []
    run = partial(measure, [CAFFETOOLS, "copy", *flags, source, output], outputs=[output])
    for count in _COUNTS:
        write(source, count)
        before = _cpu_seconds_of_children()
        memory.append(peak_megabytes(run))
        seconds.append(_cpu_seconds_of_children() - before)
        remove(source)
    remove(output)
    small, large = (seconds[0] + seconds[2]) / 2, seconds[1]
    times = f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}×"
    print_row(f"`copy` from {title}", *times, f"{memory[1]:.0f} MB")


def _write_repository(folder: Path, count: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    folder.mkdir()
    images = pa.array([{"bytes": _PNG, "path": "a.png"}] * 10_000)
    table = pa.table({"image": images, "label": [f"class {row % 1000}" for row in range(10_000)]})
    shards = count // len(table)
    for shard in range(shards):
        path = folder / f"train-{shard:05d}-of-{shards:05d}.parquet"
        pq.write_table(table, path, row_group_size=100)


def _write_keras(path: Path, count: int) -> None:
    images = np.broadcast_to(_IMAGE, (count, *_IMAGE.shape))
    np.savez_compressed(path, x_train=images, y_train=np.arange(count) % 10)


def _write_file_rows(path: Path, count: int) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        rows = file.create_dataset("data", (count,), h5py.vlen_dtype(np.uint8))
        block = np.empty(10_000, rows.dtype)
        block.fill(np.frombuffer(_PNG, np.uint8))
        for start in range(0, count, len(block)):
            rows.write_direct(block, dest_sel=np.s_[start : start + len(block)])
        file["label"] = np.arange(count) % 10


def _write_dotted_tar(path: Path, count: int) -> None:
    with gzip.open(path, "wb", 1) as file:
        for index in range(count):
            label = json.dumps({"label": index % 10}).encode()
            for field, content in (("json", label), ("png", _PNG)):
                member = tarfile.TarInfo(f"cat.{index}.{field}")
                member.size = len(content)
                file.write(member.tobuf() + content + bytes(-len(content) % 512))
        file.write(bytes(1024))


def _record(number: int, labels: Sequence[float], image: bytes) -> bytes:
    payload = struct.pack(f"<IfQQ{len(labels)}f", len(labels), 0, number, 0, *labels) + image
    return struct.pack("<II", 0xCED7230A, len(payload)) + payload + bytes(-len(payload) % 4)


def _write_faces(path: Path, count: int) -> None:
    identities = range(count + 1, count + 1 + count // 10)
    with path.open("wb") as file:
        file.writelines(_record(1 + row, [row // 10, 1], _PNG) for row in range(count))
        file.write(_record(0, [identities.start, identities.stop], b""))
        file.writelines(_record(number, [1, 11], b"") for number in identities)


def _write_detections(path: Path, count: int) -> None:
    with path.open("wb") as file:
        file.writelines(_record(row, [2, 5, 1, 0, 0, 0.5, 0.5], _PNG) for row in range(count))


def bench_layout_repository(bench: Bench) -> None:
    _growth(bench, "a folder of Parquet shards", "hub", _write_repository)


def bench_layout_keras(bench: Bench) -> None:
    _growth(bench, "Keras's compressed .npz", "keras.npz", _write_keras)


def bench_layout_file_rows(bench: Bench) -> None:
    _growth(bench, "HDF5 rows of image files", "files.h5", _write_file_rows)


def bench_layout_dotted_tar(bench: Bench) -> None:
    _growth(bench, "a .tar.gz with labels in JSON", "dotted.tar.gz", _write_dotted_tar)


def bench_layout_faces(bench: Bench) -> None:
    _growth(bench, "InsightFace's .rec", "faces.rec", _write_faces)


def bench_layout_detections(bench: Bench) -> None:
    _growth(bench, "a .rec of detections", "boxes.rec", _write_detections)
