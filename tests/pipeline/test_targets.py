"""Masks, target images and numbers go wherever their images go."""

import shlex
from pathlib import Path

import cv2
import numpy as np
import pytest

import caffetools
from caffetools import Dataset, io, proto
from tests.support import datums, picture, raw_datums, records, turned_jpeg, write_database

COUNT = 6
PAIR = {"label_db": "db_targets", "label_dest": "out_targets"}


def mask(index):
    values = np.zeros((24, 32), np.uint8)
    values[: 4 + 3 * index, 16:] = 1 + index
    return values


TARGETS = {
    "masks": (lambda i: mask(i), {}),
    "depths": (lambda i: mask(i).astype(np.uint16) * 999, {"label_images": True}),
    "pictures": (lambda i: picture(i, 48, 64), {"label_images": True}),
    "numbers": (None, {}),
}


@pytest.fixture(params=TARGETS)
def pair(request, images):
    """list.txt with targets, converted to db and db_targets. It gives the flags that it needs."""
    make, flags = TARGETS[request.param]
    lines = []
    for index in range(COUNT):
        if make:
            cv2.imwrite(f"images/t{index}.png", make(index))
        lines.append(f"{index}.png t{index}.png" if make else f"{index}.png {index}.25 -0.1")
    Path("list.txt").write_text("\n".join(lines))
    caffetools.convert_imageset("images", "list.txt", "db", label_db="db_targets", **flags)
    return flags


def arrays(name):
    """Images and targets, as training gets them."""
    items = Dataset(name, label_db=f"{name}_targets")
    return [(image.tolist(), target.tolist()) for image, target in items]


def test_a_pair_is_cut_and_shuffled_in_step(pair):
    caffetools.copy("db", "out", shuffle=True, seed=1, range="1:5", **PAIR)
    order = np.random.RandomState(1).permutation(COUNT)[1:5]
    assert arrays("out") == [arrays("db")[index] for index in order]
    caffetools.copy("db", "out", append=True, limit=2, **PAIR)
    assert arrays("out")[4:] == arrays("db")[:2]


@pytest.mark.parametrize("mode", ["squash", "crop", "pad"])
def test_a_pair_is_resized_as_its_files_would_be(pair, mode):
    size = {"resize_height": 12, "resize_width": 12, "resize_mode": mode}
    caffetools.convert_imageset("images", "list.txt", "a", label_db="a_targets", **size, **pair)
    caffetools.copy("db", "out", **PAIR, **size)
    caffetools.copy(
        "list.txt", "b", root="images", raw=True, label_dest="b_targets", **size, **pair
    )
    for name in ("out", "b"):
        assert (records(name), records(f"{name}_targets")) == (records("a"), records("a_targets"))


@pytest.mark.parametrize("source", ["db", "list.txt"])
def test_an_export_rebuilds_the_pair(pair, cli, source):
    flags = {"label_db": "db_targets"} if source == "db" else {"root": "images", **pair}
    for _ in range(2):
        report = caffetools.export(source, "out", overwrite=True, **flags)
    cli(*shlex.split(report.rebuild)[1:-1], "again")
    Path("out_rebuilt_labels").rename("again_targets")
    assert arrays("again") == arrays("db")


def test_targets_are_never_left_behind(images, cli):
    Path("list.txt").write_text("0.png 1.png\n")
    write_database("db", raw_datums(3))
    write_database("masks", raw_datums(3, (1, 8, 10)))
    write_database("fewer", raw_datums(2, (1, 8, 10)))
    for arguments, status, words in (
        ("--root=images list.txt out", 1, "--label_dest"),
        ("--root=images list.txt out.npz", 2, "--label_dest"),
        ("--label_db=masks db out", 2, "needs --label_dest"),
        ("--label_db=masks db out.npz", 1, "needs --label_dest"),
        ("--label_dest=more db out", 2, "name it with --label_db"),
        ("--label_db=fewer --label_dest=more db out", 1, "do not pair up"),
    ):
        assert words in cli("copy", *arguments.split(), status=status).err
    assert not [*Path().glob("out*"), *Path().glob("more*")]


def test_a_bad_record_takes_its_partner_along(cli):
    images, masks = raw_datums(4), raw_datums(4, (1, 8, 10))
    images[1], masks[2] = b"no Datum", b"no Datum"
    write_database("db", images)
    write_database("db_targets", masks)
    caffetools.copy("db", "out", resize_short=4, max_errors=2, **PAIR)
    assert [key for key, _ in records("out")] == [b"00000000", b"00000003"]
    assert [key for key, _ in records("out_targets")] == [b"00000000", b"00000003"]


def test_a_turned_photo_stays_on_its_mask():
    image = proto.Datum(data=turned_jpeg(picture(0)), encoded=True)
    write_database("db", [image])
    write_database("db_targets", [io.array_to_datum(mask(0)[None])])
    caffetools.copy("db", "out", raw=True, resize_short=12, **PAIR)
    assert [np.shape(array) for array in arrays("out")[0]] == [(3, 12, 16), (1, 12, 16)]


def test_floats_beside_pixels_are_written_by_label_dest():
    stored = raw_datums(3)
    for index, datum in enumerate(stored):
        datum.float_data.extend([index + 0.5, 7])
    write_database("db", stored)
    caffetools.copy("db", "out", label_dest="out_targets")
    assert records("out") == records("db")
    assert [list(d.float_data) for d in datums("out_targets")] == [[0.5, 7], [1.5, 7], [2.5, 7]]
