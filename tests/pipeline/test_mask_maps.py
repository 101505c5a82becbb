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
