"""Small datasets that the tests of several commands share."""

from pathlib import Path

import cv2

from caffetools import db, proto
from caffetools.io._records.record import Box
from caffetools.io._records.serializing import serialize_annotated
from tests.support import picture


def image_file(seed, extension="png", **size):
    return cv2.imencode(f".{extension}", picture(seed, **size))[1].tobytes()


def encoded(seed, label=0, extension="png", **size):
    return proto.Datum(data=image_file(seed, extension, **size), label=label, encoded=True)


def annotated(datum, box=1):
    """SSD's AnnotatedDatum: the Datum, a type and a group of boxes."""
    wrapped = proto.Datum(data=datum.SerializeToString()).SerializeToString()
    return b"\x0a" + wrapped[1:] + b"\x10\x00" + b"\x1a\x02\x08" + bytes([box])


def write_keyed(path, items, backend="lmdb"):
    """A database of Datums or bytes under the given keys."""
    with db.Writer(path, backend=backend) as writer:
        for key, datum in items.items():
            writer.put(key, datum if isinstance(datum, bytes) else datum.SerializeToString())
    return path


def write_files(root, names):
    """A different small image under each name."""
    for seed, name in enumerate(names):
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image_file(seed))


def convert_whole_and_in_shards(cli, backend="lmdb", seed=1, shards="shards"):
    """`whole` and three shards of the same 11 images. It returns the shards' folders."""
    names = [f"{index}.png" for index in range(11)]
    write_files("images", names)
    Path("list.txt").write_text("".join(f"{name} {i % 3}\n" for i, name in enumerate(names)))
    convert = ("convert_imageset", "--jobs=1", "--shuffle", "--seed", seed, "--backend", backend)
    cli(*convert, "--overwrite", "images", "list.txt", "whole")
    cli(*convert, "--shards=3", "images", "list.txt", shards)
    return sorted(Path(shards).glob("[!.]*"))


def annotated_with(boxes, file=None, shape=(3, 24, 32)):
    """A detection record. Each box is a label, four corners and perhaps `difficult`."""
    return serialize_annotated(file or image_file(0), shape, [Box(*box) for box in boxes])
