"""Small files like those that people download."""

import gzip
import struct
import tarfile
from pathlib import Path

import numpy as np

BATCHES = [*(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin"]
MAGIC = b"\x0a\x23\xd7\xce"


def idx(values):
    return struct.pack(f">2xBB{values.ndim}I", 8, values.ndim, *values.shape) + values.tobytes()


def digits(count=30, height=28, width=28):
    random = np.random.RandomState(0)
    return random.randint(0, 256, (count, height, width), np.uint8), random.randint(
        0, 10, count, "B"
    )


def write_batches(folder, count):
    """CIFAR-10's six files. It returns each one's rows."""
    Path(folder).mkdir()
    rows = np.random.default_rng(0).integers(0, 256, (count, 3073), np.uint8)
    rows[:, 0] %= 10
    batches = [np.roll(rows, shift, 0) for shift in range(len(BATCHES))]
    for name, batch in zip(BATCHES, batches, strict=True):
        batch.tofile(Path(folder, name))
    return batches


def write_downloads(folder):
    for name, values in zip(("images-idx3", "labels-idx1"), digits(), strict=True):
        Path(folder, f"t10k-{name}-ubyte.gz").write_bytes(gzip.compress(idx(values)))
    batches = write_batches(Path(folder, "cifar-10-batches-bin"), 4)
    with tarfile.open(Path(folder, "cifar-10-binary.tar.gz"), "w:gz") as archive:
        archive.add(Path(folder, "cifar-10-batches-bin"), "cifar-10-batches-bin")
    return batches


def recordio(files_and_labels):
    """Records that hold no magic word, as MXNet writes them."""
    payloads = [struct.pack("<If16x", 0, label) + file for file, label in files_and_labels]
    return b"".join(MAGIC + struct.pack("<I", len(p)) + p + bytes(-len(p) % 4) for p in payloads)
