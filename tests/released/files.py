"""What each release's files.tar.gz holds, and how to unpack it anywhere."""

import hashlib
import json
import os
import tarfile
from pathlib import Path

import cv2
import numpy as np

from caffetools import db

FOLDER = Path(__file__).parent
RELEASES = ("0.1.0", "0.2.0")
DATE = 1_700_000_000  # of every file, since checkpoints hold the images' dates
PLACEHOLDER = "@FOLDER@"
LINES = 24  # of list.txt
MISSING = (1, 9)  # the lines, from 0, whose file is absent
STORED = LINES - len(MISSING)
CHECKPOINTED = 5  # the lines that each unfinished conversion had done

# Each is there finished, as NAME, and interrupted, as NAME_unfinished.
CONVERSIONS = {
    "lmdb": "--mean_file {db}.binaryproto",
    "leveldb": "--backend leveldb --encoded --shuffle --seed 3",
    "padded": "--gray --resize_height 6 --resize_width 9 --resize_mode pad "
    "--interpolation nearest --check_size --label_db {db}_labels",
    "unchanged": "--unchanged --resize_short 12 --interpolation nearest",
    "recoded": "--encode_type jpg --quality 80",
}
PART_FLAGS = "--shuffle --seed 5"
DATABASES = (*CONVERSIONS, "padded_labels", "shards", "parts/0")

# From 0.2.0 on.
UPDATES = {
    "updated": "--update --shuffle --mean_file {db}.binaryproto",
    "updated_leveldb": "--update --backend leveldb --encoded --label_db {db}_labels",
}
ANNOSET = (
    "convert_annoset --anno_type detection --label_map_file map.prototxt --encoded voc boxes.txt"
)
# Each is a copy of the database `lmdb`.
CONTAINERS = ("data.h5", "data.npz", "data.tar", "data-%03d.tar", "data.parquet")


def convert(name, flags=""):
    return f"convert_imageset {flags.format(db=name)} photos list.txt {name}"


def unpack(release):
    """Into the working folder."""
    with tarfile.open(FOLDER / release / "files.tar.gz") as archive:
        for member in archive:
            if member.isfile():
                Path(member.name).parent.mkdir(parents=True, exist_ok=True)
                Path(member.name).write_bytes(archive.extractfile(member).read())
                os.utime(member.name, (DATE, DATE))
    replace_folder(PLACEHOLDER, os.getcwd())


def replace_folder(old, new):
    """Checkpoints, shard notes and HDF5 lists hold real paths, the first two in a line of JSON."""
    for path in Path().glob("*.h5.txt"):
        path.write_text(path.read_text().replace(old, new))
    old, new = (json.dumps(folder)[1:-1].encode() for folder in (old, new))
    for path in (*Path().rglob("checkpoint"), *Path().rglob("caffetools-shard.json")):
        line, _, rest = path.read_bytes().partition(b"\n")
        path.write_bytes(line.replace(old, new) + b"\n" + rest)


def record_hashes(path):
    with db.Reader(path) as reader:
        return [[key.decode(), hashlib.sha256(value).hexdigest()] for key, value in reader]


def released(name):
    """The fingerprint and the record hashes of a database, as the release read them."""
    return json.loads(Path("facts.json").read_text())[name]


def blacken(lines):
    """Change these lines' images but not their sizes or dates, so that a new conversion shows."""
    paths = [Path("photos", line.split()[0]) for line in Path("list.txt").read_text().splitlines()]
    for line in set(lines) - set(MISSING):
        path = paths[line]
        black = cv2.imencode(path.suffix, np.zeros((6, 6, 3), np.uint8))[1].tobytes()
        path.write_bytes(black.ljust(path.stat().st_size, b"\0"))
        os.utime(path, (DATE, DATE))


def order(seed):
    return range(LINES) if seed is None else np.random.RandomState(seed).permutation(LINES)
