"""Helpers that tests of every layer share."""

import ctypes
import os
import resource
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from caffetools import db, io, proto

PROJECT = Path(__file__).resolve().parent.parent
PROGRAMS = Path(sys.executable).parent
REFERENCE_TOOLS = (
    Path(
        os.environ.get("PEERS_HOME")
        or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "caffetools-peers"
    )
    / "bin"
)


def picture(seed, height=24, width=32, channels=3):
    """A smooth image with some texture, the same on every machine."""
    random = np.random.RandomState(seed)
    rows, columns = np.mgrid[:height, :width]
    planes = [
        (random.randint(256) + rows * random.randint(1, 6) + columns * random.randint(1, 6)) % 240
        + random.randint(0, 16, (height, width))
        for _ in range(channels)
    ]
    return np.squeeze(np.dstack(planes), axis=2 if channels == 1 else ()).astype(np.uint8)


def write_database(path, datums, backend="lmdb"):
    """A database of Datums or bytes, under the keys 00000000, 00000001, ..."""
    with db.Writer(path, backend=backend) as writer:
        for index, datum in enumerate(datums):
            value = datum if isinstance(datum, bytes) else datum.SerializeToString()
            writer.put(b"%08d" % index, value)
    return path


def raw_datums(count, shape=(3, 8, 10), classes=3, seed=0):
    pixels = np.random.RandomState(seed).randint(0, 256, (count, *shape), np.uint8)
    return [io.array_to_datum(array, label=i % classes) for i, array in enumerate(pixels)]


def records(path):
    with db.Reader(path) as reader:
        return list(reader)


def datums(path):
    return [proto.Datum.FromString(value) for _, value in records(path)]


def snapshot(folder):
    """Every file under a folder with its content, to show that nothing changed."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def run_program(name, *arguments, **settings):
    """Run an installed executable in its own process."""
    settings = {"capture_output": True, "text": True, "timeout": 120, **settings}
    return subprocess.run([PROGRAMS / name, *map(str, arguments)], check=False, **settings)


def turned_jpeg(image):
    """A JPEG whose EXIF asks for a quarter turn."""
    exif = Image.Exif()
    exif[0x0112] = 6
    file = BytesIO()
    Image.fromarray(image[..., ::-1]).save(file, "JPEG", exif=exif)
    return file.getvalue()


def without_root_powers():
    """A `preexec_fn` that makes file permissions bind the child, even when tests run as root."""
    drop_capability, override_permissions, read_anything = 24, 1, 2
    if os.geteuid() == 0:
        for capability in (override_permissions, read_anything):
            ctypes.CDLL(None).prctl(drop_capability, capability, 0, 0, 0)


def under_limits(**limits):
    """A `preexec_fn` that sets resource limits, as in `under_limits(RLIMIT_AS=1 << 30)`."""

    def limit():
        for name, value in limits.items():
            resource.setrlimit(getattr(resource, name), (value, value))

    return limit
