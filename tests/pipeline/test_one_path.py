"""convert_imageset and copy make the same records from the same files, and say the same."""

import itertools
import logging
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import caffetools
from caffetools import CaffeToolsError, io
from caffetools.io._images.recode import NOTICES
from tests.jobs.samples import encoded
from tests.support import datums, picture, raw_datums, records, turned_jpeg, write_database

COLOURS = [{}, {"gray": True}, {"unchanged": True}]
SIZES = [
    {},
    {"resize_height": 10, "resize_width": 14},
    {"resize_height": 10, "resize_width": 10, "resize_mode": "pad", "interpolation": "area"},
    {"resize_short": 9},
]
ENCODINGS = [{}, {"encoded": True}, {"encode_type": "png"}, {"encode_type": "jpg", "quality": 70}]


def deep(seed):
    return picture(seed, channels=1).astype(np.uint16) * 250


@pytest.fixture
def odd_files():
    """One file of each kind that gets a notice, and one that is missing."""
    Path("images").mkdir()
    pictures = {
        "colour.jpg": picture(0),
        "gray.png": picture(1, channels=1),
        "deep.png": deep(2),
        "deep2.png": deep(3),
        "alpha.png": picture(4, channels=4),
    }
    for name, image in pictures.items():
        cv2.imwrite(f"images/{name}", image)
    Path("images/turned.jpg").write_bytes(turned_jpeg(picture(5, 32, 24)))
    Image.fromarray(picture(6)).save("images/still.gif")
    shutil.copy("images/gray.png", "images/misnamed.jpg")
    names = [*pictures, "turned.jpg", "missing.png", "still.gif", "misnamed.jpg"]
    Path("list.txt").write_text("".join(f"{name} {n + 1}\n" for n, name in enumerate(names)))
    pairs = ["deep.png deep2.png 1", "colour.jpg turned.jpg 2", "gray.png missing.png 3"]
    Path("pairs.txt").write_text("\n".join(pairs))


def outcome(job, caplog, out):
    caplog.clear()
    with caplog.at_level(logging.WARNING, "caffetools"):
        try:
            report = job()
        except CaffeToolsError as error:
            return type(error), str(error)
    notices = {name: getattr(report, name) for name in NOTICES}
    return records(out), notices, caplog.messages, Path(f"{out}.rejects").read_text()


def both(listing, flags, caplog):
    """The defaults that differ are spelled out: copy keeps files, and takes no error."""
    shared = {**flags, "max_errors": 9, "overwrite": True, "jobs": 1}
    raw = not flags.keys() & {"encoded", "encode_type"}

    def convert():
        return caffetools.convert_imageset("images", listing, "a", rejects="a.rejects", **shared)

    def copy():
        return caffetools.copy(listing, "b", root="images", raw=raw, rejects="b.rejects", **shared)

    return outcome(convert, caplog, "a"), outcome(copy, caplog, "b")


@pytest.mark.parametrize("stack", [False, True])
def test_every_combination_of_shared_flags_agrees(odd_files, caplog, stack):
    for colour, size, encoding in itertools.product(COLOURS, SIZES, ENCODINGS):
        flags = {**colour, **size, **encoding, "stack": stack}
        converted, copied = both("pairs.txt" if stack else "list.txt", flags, caplog)
        assert copied == converted, flags
        assert isinstance(copied[0], list) != bool(stack and encoding), flags


def test_a_stack_of_deep_images_is_floats(odd_files):
    Path("pairs.txt").write_text("deep.png deep2.png 1\n")
    caffetools.copy("pairs.txt", "deep", root="images", stack=True, unchanged=True)
    np.testing.assert_array_equal(io.datum_to_array(datums("deep")[0]), [deep(2), deep(3)])
    caffetools.copy("pairs.txt", "gray", root="images", stack=True, gray=True)
    assert io.datum_to_array(datums("gray")[0]).shape == (2, 24, 32)


def test_a_plain_copy_gives_the_notices(odd_files, cli):
    done = cli("copy", "--root=images", "--max_errors=1", "list.txt", "out")
    for words in ("decode as gray", "of over 8 bits", "without applying the EXIF rotation"):
        assert words in done.out


def test_the_mean_and_the_shuffle_agree(images, convert, cli):
    flags = ["--shuffle", "--seed=4", "--resize_height=8", "--resize_width=8"]
    convert(*flags, "--mean_file=a.binaryproto")
    cli("copy", *flags, "--raw", "--mean_file=b.binaryproto", "--root=images", "list.txt", "out")
    cli("copy", "--mean_file=c.binaryproto", "out", "again")
    assert records("out") == records("db")
    assert len({Path(f"{name}.binaryproto").read_bytes() for name in "abc"}) == 1


def test_a_copys_mean_needs_one_shape(cli):
    write_database("db", [*raw_datums(2), *raw_datums(1, (3, 4, 4))])
    assert "needs one shape" in cli("copy", "--mean_file=m.npy", "db", "out", status=1).err
    assert sorted(path.name for path in Path().iterdir()) == ["db"]


def test_channels_are_judged_by_all_encoded_records():
    write_database("db", [encoded(0, channels=1), *raw_datums(1), encoded(1)])
    caffetools.copy("db", "out", raw=True)
    assert [datum.channels for datum in datums("out")] == [3, 3, 3]


@pytest.mark.parametrize(
    "command",
    [
        "convert_imageset --max_errors=0 images list.txt out",
        "copy --max_errors=0 --root=images list.txt out",
        "compute_image_mean --max_errors=0 --root=images list.txt mean.npy",
    ],
)
def test_max_errors_counts_a_damaged_image_everywhere(images, cli, command):
    file = cv2.imencode(".jpg", picture(0))[1].tobytes()
    Path("images/cut.jpg").write_bytes(file[:-150])
    Path("list.txt").write_text("0.png 0\ncut.jpg 1\n")
    assert "cut.jpg" in cli(*command.split(), status=1).err


def test_image_sizes_pass_over_a_header_row(images, cli):
    Path("list.txt").write_text("image,label\n0.png,0\n")
    assert cli("get_image_size", "--json", "images", "list.txt", "sizes").json["skipped"] == 0
    assert Path("sizes").read_text() == "0 24 32\n"


@pytest.mark.parametrize(
    "command",
    [
        "compute_image_mean --root=ph.tar list.txt ph.tar",
        "inspect --root=ph.tar --html=ph.tar list.txt",
        "get_image_size ph.tar list.txt ph.tar",
        "copy --root=ph.tar list.txt ph.tar",
        "copy --root=ph.tar --rejects=ph.tar list.txt out",
        "convert_imageset --mean_file=ph.tar ph.tar list.txt out",
        "clean --root=ph.tar --rejects=ph.tar list.txt out",
        "transform --root=ph.tar list.txt ph.tar",
    ],
)
def test_no_output_replaces_the_archive_that_is_read(images, cli, command):
    archive = Path(shutil.make_archive("ph", "tar", "images"))
    before = archive.read_bytes()
    assert "would replace the input" in cli(*command.split(), "--overwrite", status=2).err
    assert archive.read_bytes() == before
