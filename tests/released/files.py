"""What files.tar.gz holds, and how to unpack it anywhere."""

import hashlib
import json
import os
import tarfile
from pathlib import Path

from caffetools import db

ARCHIVE = Path(__file__).with_name("files.tar.gz")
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


def convert(name, flags=""):
    return f"convert_imageset {flags.format(db=name)} photos list.txt {name}"


def unpack():
    """Into the working folder."""
    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            if member.isfile():
                Path(member.name).parent.mkdir(parents=True, exist_ok=True)
                Path(member.name).write_bytes(archive.extractfile(member).read())
    replace_folder(PLACEHOLDER, os.getcwd())


def replace_folder(old, new):
    """Checkpoints and shard notes hold the real paths of ROOT and --label_db, in a line of JSON."""
    old, new = (json.dumps(folder)[1:-1].encode() for folder in (old, new))
    for path in (*Path().rglob("checkpoint"), *Path().rglob("caffetools-shard.json")):
        line, _, rest = path.read_bytes().partition(b"\n")
        path.write_bytes(line.replace(old, new) + b"\n" + rest)


def record_hashes(path):
    with db.Reader(path) as reader:
        return [[key.decode(), hashlib.sha256(value).hexdigest()] for key, value in reader]
