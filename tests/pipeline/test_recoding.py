"""copy's flags that change images and labels."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import caffetools
from tests.jobs.samples import encoded, image_file
from tests.support import picture, raw_datums, records, turned_jpeg, write_database

SIZE = {"resize_height": 10, "resize_width": 14}


@pytest.fixture
def photos():
    Path("0.jpg").write_bytes(image_file(0, "jpg"))
    Path("1.jpg").write_bytes(turned_jpeg(picture(1)))
    cv2.imwrite("2.png", picture(2, channels=1))
    Path("list.txt").write_text("0.jpg 4\n1.jpg 5\n2.png 6\n")
    for name in ("encoded", "raw"):
        caffetools.convert_imageset("", "list.txt", name, encoded=name == "encoded", jobs=1)


@pytest.mark.parametrize(
    ("source", "flags", "as_converted"),
    [
        ("encoded", {"raw": True}, {}),
        ("list.txt", {"raw": True, **SIZE}, SIZE),
        ("encoded", {"raw": True, "gray": True}, {"gray": True}),
        ("encoded", SIZE, {"encoded": True, **SIZE}),
        ("encoded", {"encode_type": "jpg"}, {"encode_type": "jpg"}),
        ("raw", {**SIZE, "resize_mode": "pad"}, {**SIZE, "resize_mode": "pad"}),
        ("raw", {"encode_type": "jpg", "quality": 50}, {"encode_type": "jpg", "quality": 50}),
    ],
)
def test_it_gives_what_convert_imageset_gives(photos, source, flags, as_converted):
    caffetools.copy(source, "ours", **flags)
    caffetools.convert_imageset("", "list.txt", "expected", jobs=1, **as_converted)
    assert records("ours") == records("expected")


def test_mixed_shapes_need_flags_for_an_array(photos, cli):
    assert "--raw or --gray" in cli("copy", "encoded", "a.npz", status=1).err
    caffetools.copy("encoded", "a.npz", **SIZE)
    caffetools.copy("raw", "b.npz", **SIZE)
    assert Path("a.npz").read_bytes() == Path("b.npz").read_bytes()


def test_what_recoding_loses_is_said(cli):
    write_database("db", [encoded(0).SerializeToString() + b"\x40\1", encoded(1, channels=4)])
    warnings = cli("copy", "--raw", "db", "new").err
    assert "fields that Caffe does not know" in warnings
    assert "1 image stored without alpha" in warnings
    assert (
        "cannot hold"
        in cli(
            "copy", "--encoded", write_database("two", raw_datums(1, (2, 2, 2))), "x", status=1
        ).err
    )


@pytest.mark.parametrize("name", ["new", "a.tar", "a.npz"])
def test_a_damaged_file_is_not_copied(photos, cli, name):
    Path("0.jpg").write_bytes(Path("0.jpg").read_bytes()[:-50])
    Path("list.txt").write_text("0.jpg 4\n1.jpg 5\n")
    assert "truncated JPEG" in cli("copy", "list.txt", name, status=1).err
    assert cli("copy", "--json", "--max_errors=1", "list.txt", name).json["count"] == 1
    assert len(caffetools.Dataset(name)) == 1


def test_relabel_maps_merges_and_drops_and_keeps_every_other_byte(cli):
    stored = raw_datums(5, classes=5)
    stored[0].ClearField("label")
    stored[1].data = b"no image"
    stored[1].encoded = True
    write_database("db", [datum.SerializeToString() + b"\x40\1" for datum in stored])
    Path("rules.csv").write_bytes(
        b"\xef\xbb\xbfold,new\r\n0,300\r\n1,0\r\n2 - # few\r\n3\t0\r\n9 1"
    )
    assert "no record has the class 9" in cli("copy", "--relabel=rules.csv", "db", "new").err
    del stored[2]
    for datum, label in zip(stored, [300, 0, 0, 4], strict=True):
        datum.label = label
    assert [v for _, v in records("new")] == [d.SerializeToString() + b"\x40\1" for d in stored]


def test_relabel_says_that_it_leaves_masks_alone(cli):
    write_database("masks", raw_datums(2, (1, 8, 8), classes=1))
    Path("rules.txt").write_text("2 1\n")
    assert "leaves masks" in cli("copy", "--relabel=rules.txt", "masks", "new").err


@pytest.mark.parametrize("name", ["new", "a.tar", "a.npz"])
def test_relabel_drops_before_a_split(name):
    write_database("db", raw_datums(9))
    Path("rules.txt").write_text("0 -\n1 0\n2 1\n")
    caffetools.copy("db", name, relabel="rules.txt", shuffle=True, seed=1, range=":50%")
    expected = np.random.RandomState(1).permutation(6)[:3] % 2
    assert [label for _, label in caffetools.Dataset(name)] == expected.tolist()


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ("0 1\n0 2", "rules:2: an earlier line"),
        ("0 1\n1", "rules:2: a line is"),
        ("cat dog", "rules:1: a line is"),
        ("0 4294967296", "rules:1: a line is"),
        ("new,old\n0,1", "the old class comes first"),
        ("old,new\n0,1\n#REF!,2", "rules:3: a line is"),
        ("# none", "no line"),
    ],
)
def test_bad_rules_are_named(cli, rules, cause):
    Path("rules").write_text(rules)
    assert (
        cause
        in cli("copy", "--relabel=rules", write_database("db", raw_datums(1)), "x", status=1).err
    )


@pytest.fixture
def masks():
    mask = np.zeros((24, 32), np.uint8)
    mask[5:17, 7:20] = 15
    cv2.imwrite("mask.png", mask)
    cv2.imwrite("image.png", picture(0))
    Path("pairs.txt").write_text("image.png mask.png\n")
    caffetools.convert_imageset("", "pairs.txt", "images", label_db="masks", jobs=1)


@pytest.mark.parametrize("stored", [{}, {"encode_type": "png"}])
def test_masks_are_resized_as_convert_imageset_does(masks, caplog, stored):
    caffetools.copy("masks", "stored", **stored)
    assert not caplog.text
    caffetools.copy("stored", "small", raw=True, **SIZE)
    assert "look like masks" in caplog.text
    caffetools.convert_imageset("", "pairs.txt", "other", label_db="expected", jobs=1, **SIZE)
    assert records("small") == records("expected")


def test_masks_are_blended_only_on_request_or_with_a_warning(masks, cli):
    assert "makes up classes" in cli("copy", "--encode_type=jpg", "masks", "lossy").err
    assert not cli("copy", "--encode_type=jpg", "--resize_short=9", "images", "pictures").err
    caffetools.copy("masks", "blended", interpolation="area", **SIZE)
    assert len(np.unique(caffetools.Dataset("blended")[0][0])) > 2


def test_stacked_images_are_resized_before_they_are_joined():
    cv2.imwrite("a.png", picture(0))
    cv2.imwrite("b.png", picture(1, 9, 7))
    Path("list.txt").write_text("a.png b.png 1\n")
    caffetools.copy("list.txt", "ours", stack=True, **SIZE)
    caffetools.convert_imageset("", "list.txt", "expected", stack=True, jobs=1, **SIZE)
    assert records("ours") == records("expected")


@pytest.mark.parametrize("command", ["copy", "transform"])
def test_a_database_under_the_name_of_a_file_is_said(cli, command):
    write_database("db", raw_datums(1))
    assert "x.rec will be a database" in cli(command, "db", "x.rec").err


def test_masks_are_known_behind_many_empty_ones(masks):
    empty = caffetools.io.array_to_datum(np.zeros((1, 8, 8), np.uint8), label=0)
    write_database("late", [empty] * 70 + [value for _, value in records("masks")])
    caffetools.copy("late", "small", **SIZE)
    assert list(caffetools.inspect("small").mask_classes) == [0, 15]
