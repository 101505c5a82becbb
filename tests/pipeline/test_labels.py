import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from caffetools import io
from tests.support import datums, picture, records, turned_jpeg

pytestmark = pytest.mark.usefixtures("images")


def keys(database):
    return [key for key, _ in records(database)]


def save_mask(path, indices):
    image = Image.fromarray(indices)
    image.putpalette(np.random.RandomState(0).randint(256, size=768, dtype=np.uint8).tobytes())
    image.save(path)


def test_class_names_become_numbers(convert):
    Path("labels.txt").write_text("cat\ndog\n")
    Path("list.txt").write_text("0.png dog\n1.png cat\n")
    convert("--labels_file", "labels.txt")
    assert [datum.label for datum in datums("db")] == [1, 0]


def test_a_bad_label_stops_the_run_before_any_image_is_read(convert):
    Path("list.txt").write_text("absent.png 1\n0.png 1\n1.png 0.85\n")
    assert convert(status=1).err.startswith("Error: list.txt:3: the label '0.85'")


def test_float_labels_go_to_a_second_database_under_the_same_keys(convert, backend):
    Path("list.txt").write_text("0.png 0.85 -2\nabsent.png 0 0\n1.png 1 3\n2.png,2,4\n")
    convert("--label_db", "labels", "--backend", backend, "--shuffle")
    assert keys("labels") == keys("db")
    labels = {k[9:]: list(d.float_data) for k, d in zip(keys("db"), datums("labels"), strict=True)}
    assert labels == {b"0.png": [np.float32(0.85), -2], b"1.png": [1, 3], b"2.png": [2, 4]}


def test_a_label_that_float32_would_round_is_refused(convert):
    Path("list.txt").write_text("0.png 16777217 1\n")
    assert "does not fit" in convert("--label_db", "labels", status=1).err


@pytest.mark.parametrize("mode", ["squash", "crop", "pad"])
def test_masks_keep_their_indices_and_follow_the_image(convert, mode):
    mask = np.zeros((24, 32), np.uint8)
    mask[:12, 8:], mask[12:, :16] = 1, 15
    save_mask("images/mask.png", mask)
    cv2.imwrite("images/a.png", mask)
    Path("list.txt").write_text("a.png mask.png\n")
    size = ("--resize_height", 48, "--resize_width", 48, "--resize_mode", mode)
    convert("--label_db", "masks", "--gray", *size)
    image, resized = (io.datum_to_array(datums(name)[0]) for name in ("db", "masks"))
    assert set(resized.flat) == {0, 1, 15}
    assert np.mean(image == resized) > 0.9


def test_a_bad_pair_is_dropped_from_both(convert):
    save_mask("images/good.png", np.ones((24, 32), np.uint8))
    save_mask("images/small.png", np.ones((12, 16), np.uint8))
    cv2.imwrite("images/colours.png", picture(0))
    Path("list.txt").write_text(
        "0.png absent.png\n1.png good.png\nabsent.png good.png\n"
        "2.png small.png\n3.png colours.png\n"
    )
    warnings = convert("--label_db", "masks").err
    assert keys("db") == keys("masks") == [b"00000001_1.png"]
    for cause in ("its mask: no such file", "12×16, but the image is 24×32", "a colour image"):
        assert cause in warnings


def test_both_databases_appear_or_neither(convert):
    Path("list.txt").write_text("0.png 0.5\nabsent.png 0.5\n")
    convert("--label_db", "labels", "--max_errors", 0, status=1)
    assert sorted(os.listdir()) == ["images", "list.txt"]
    Path("labels").write_text("precious")
    assert "labels exists" in convert("--label_db", "labels", status=1).err
    assert sorted(os.listdir()) == ["images", "labels", "list.txt"]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_is_turned_by_its_exif_as_its_image_is(convert, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(picture(0, channels=1)).save("images/a.png", exif=exif)
    Path("list.txt").write_text("a.png a.png\n")
    assert "EXIF" not in convert("--label_db", "masks", "--gray").out
    assert datums("masks") == datums("db")


def test_an_upright_mask_of_a_turned_image_is_mentioned(convert):
    Path("images/a.jpg").write_bytes(turned_jpeg(picture(0)))
    save_mask("images/mask.png", np.ones((32, 24), np.uint8))
    Path("list.txt").write_text("a.jpg mask.png\n")
    assert "1 file with an EXIF rotation" in convert("--label_db", "masks").out
