"""--mask_map, in the forms in which datasets ship their tables."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import caffetools
from caffetools import Dataset, FormatError, io
from tests.support import datums, picture

COLOURS = np.array([(128, 64, 128), (70, 130, 180), (0, 0, 142)], np.uint8)
CLASSES = np.arange(24 * 32).reshape(24, 32) // 100 % 3
NAMES = ["road", "sky", "a car"]


@pytest.fixture(autouse=True)
def files():
    cv2.imwrite("a.png", picture(0))
    Image.fromarray(COLOURS[CLASSES]).save("mask.png")
    Path("list.txt").write_text("a.png mask.png\n")


def convert(table, **flags):
    Path("table").write_text(table)
    flags = {"mask_map": "table", "max_errors": 0, "overwrite": True, **flags}
    caffetools.convert_imageset("", "list.txt", "db", label_db="masks", **flags)
    return io.datum_to_array(datums("masks")[0])[0]


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("name,r,g,b\n", "{name},{r}, {g}, {b}"),
        ("", "{r} {g} {b}\t{name}"),
        ("# label:color_rgb:parts:actions\n", "{name}:{r},{g},{b}::"),
        ("name;b;g;r\n", "{name};{b};{g};{r}"),
        ("class,colour\n", '"{name}","({r}, {g}, {b})"'),
        ("", "{name} #{r:02x}{g:02x}{b:02x}"),
        ("id,name,r,g,b\n", "{number},{name},{r},{g},{b}"),
        ("name,id,r,g,b\n", "{name},{number},{r},{g},{b}"),
        ("", "{r} {g} {b} {number} {name}"),
    ],
)
def test_colours_become_classes_with_their_names(heading, row):
    rows = [
        row.format(number=number, name=NAMES[number], r=r, g=g, b=b)
        for number, (r, g, b) in enumerate(COLOURS.tolist())
    ]
    np.testing.assert_array_equal(convert(heading + "\n".join(rows)), CLASSES)
    assert Dataset("db", label_db="masks").classes == NAMES


def test_a_palettes_colours_count_and_not_its_indices():
    Image.fromarray(COLOURS[CLASSES]).quantize(3).save("mask.png")
    np.testing.assert_array_equal(convert("128 64 128\n70 130 180\n0 0 142\n"), CLASSES)


def test_what_the_table_lacks_is_refused_or_ignored_and_so_are_borders():
    table = "road,128,64,128\nsky,70,130,180\n"
    with pytest.raises(FormatError, match=r"no class for the colour 0,0,142.*--ignore_label"):
        convert(table)
    size = {"resize_height": 32, "resize_width": 32, "resize_mode": "pad"}
    expected = np.pad(np.where(CLASSES == 2, 255, CLASSES), ((4, 4), (0, 0)), constant_values=255)
    np.testing.assert_array_equal(convert(table, ignore_label=255, **size), expected)
    assert np.unique(convert(table, ignore_label=-1, **size)).tolist() == [-1, 0, 1]


def test_ids_are_mapped_when_converting_and_when_copying():
    cv2.imwrite("mask.png", np.array([7, 26, 33], np.uint8)[CLASSES])
    expected = np.array([0, 13, 255])[CLASSES]
    np.testing.assert_array_equal(convert("-1 -1\n7 0\n26 13\n", ignore_label=255), expected)
    assert datums("masks")[0].data
    convert("", mask_map=None)
    Path("table").write_text("old,new\n7,0\n26,13\n33,255\n")
    caffetools.copy("db", "out", label_db="masks", label_dest="pair", mask_map="table")
    caffetools.copy("masks", "alone", mask_map="table")
    for name in ("pair", "alone"):
        np.testing.assert_array_equal(io.datum_to_array(datums(name)[0])[0], expected)


def test_another_table_is_another_conversion():
    for table in ("128 64 128\n70 130 180\n0 0 142\n", "0 0 142\n70 130 180\n128 64 128\n"):
        classes = convert(table, update=True)
    np.testing.assert_array_equal(classes, 2 - CLASSES)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("road\nsky\n", "no table of classes"),
        ("a,1,2,3\nb,1,2,3\n", "table:2: an earlier row"),
        ("a,1,2,3\nb,1,2,300\n", "table:2: a row has a colour"),
        ("9 8 7 6\n50 40 30 20\n", "unclear which is the class"),
    ],
)
def test_a_bad_table_is_named(table, words):
    with pytest.raises(FormatError, match=words):
        convert(table)


def test_a_colour_mask_without_a_table_points_to_one():
    with pytest.raises(FormatError, match="--mask_map"):
        convert("", mask_map=None)


TABLE = "road,128,64,128\nsky,70,130,180\na car,0,0,142\n"


@pytest.mark.parametrize("row", ["road,,64,128", "road,n/a,64,128", "road,128,64", "road #80408"])
def test_a_slip_in_the_first_row_is_no_heading(row):
    with pytest.raises(FormatError, match="table:2: a row has a colour"):
        convert(f"32 classes\n{row}\nsky,70,130,180\ncar,0,0,142\n", ignore_label=255)


def test_a_table_meets_a_labels_file_by_name():
    Path("names.txt").write_text("a car\nsky\nroad\n")
    np.testing.assert_array_equal(convert(TABLE, labels_file="names.txt"), 2 - CLASSES)
    assert Dataset("masks").classes == NAMES[::-1]
    Path("names.txt").write_text("sky\nroad\n")
    with pytest.raises(FormatError, match="but not 'a car'"):
        convert(TABLE, labels_file="names.txt")


def test_a_labels_file_cannot_contradict_stored_masks():
    convert(TABLE)
    Path("names.txt").write_text("a car\nsky\nroad\n")
    flags = {"label_db": "masks", "labels_file": "names.txt"}
    with pytest.raises(FormatError, match="otherwise than the masks"):
        caffetools.copy("db", "out", label_dest="pair", **flags)
    with pytest.raises(FormatError, match="otherwise than the masks"):
        caffetools.export("db", "out", **flags)


def lone_masks(**flags):
    Path("lone.txt").write_text("mask.png 0\n")
    Path("table").write_text("road,128,64,128\na,1,1,1\nb,2,2,2\nsky,70,130,180\ncar,0,0,142\n")
    caffetools.copy("lone.txt", "colours", **flags)


@pytest.mark.parametrize("raw", [False, True])
def test_masks_without_images_are_resized_as_masks(raw):
    lone_masks(raw=raw)
    size = {"resize_height": 45, "resize_width": 45, "resize_mode": "pad"}
    caffetools.copy("colours", "out", mask_map="table", ignore_label=255, **size)
    mask = Dataset("out")[0][0]
    assert mask.shape == (1, 45, 45)
    assert np.unique(mask).tolist() == [0, 3, 4, 255]


def test_appended_masks_must_agree_in_their_names():
    lone_masks()
    caffetools.copy("colours", "out", mask_map="table")
    Path("table").write_text(TABLE)
    with pytest.raises(FormatError, match="would not agree"):
        caffetools.copy("colours", "out", mask_map="table", append=True)


def test_a_table_is_refused_where_there_are_no_masks():
    Path("table").write_text(TABLE)
    Path("numbers.txt").write_text("a.png 0.5 2\n")
    caffetools.copy("numbers.txt", "numbers.npz")
    with pytest.raises(caffetools.OptionError, match="image mask"):
        caffetools.copy("numbers.npz", "out", label_dest="pair", mask_map="table")
