"""Files of other people's making: every container's orientation, bands, pages and lossy masks."""

import struct
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from caffetools import convert_imageset, io
from caffetools.io._images import codecs
from tests.support import datums, picture, records, turned_jpeg

CLASSES = np.random.RandomState(0).randint(0, 20, (6, 10)).astype(np.uint8)


@pytest.fixture(autouse=True)
def folder():
    Path("images").mkdir()


def arrays(name="db"):
    return [io.datum_to_array(datum) for datum in datums(name)]


def listed(*lines):
    Path("list.txt").write_text("".join(f"{line}\n" for line in lines))


def save(name, values, orientation=1, palette=False):
    """`late.png` gets its eXIf chunk after the pixels."""
    image, exif = Image.fromarray(values), Image.Exif()
    exif[0x0112] = orientation
    if palette:
        image.putpalette(np.random.RandomState(1).bytes(768))
    image.save(path := Path("images", name), exif=exif, lossless=True, quality=100)
    if name.endswith("late.png"):
        png = path.read_bytes()
        start = png.index(b"eXIf") - 4
        end = start + 12 + struct.unpack_from(">I", png, start)[0]
        path.write_bytes(png[:start] + png[end:-12] + png[start:end] + png[-12:])
    return name


def upright(values, orientation):
    image = Image.fromarray(values)
    image.getexif()[0x0112] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("flag", ["--gray", "--unchanged"])
def test_masks_are_aligned_in_every_orientation_and_container(convert, flag):
    kinds, lines, expected = ("png", "late.png", "tif", "webp", "avif"), [], []
    for turn in range(1, 9):
        images = [save(f"i{turn}.{kind}", CLASSES, turn) for kind in kinds]
        masks = [save(f"p{turn}.{kind}", CLASSES, turn, palette=True) for kind in kinds[:3]]
        lines += [f"{image} {mask}" for image in images for mask in images + masks]
        expected += [upright(CLASSES, turn)] * (len(images) * len(images + masks))
    listed(*lines)
    assert convert("--label_db", "masks", flag, "--jobs=1", "--json").json["count"] == len(lines)
    for line, image, mask, right in zip(lines, arrays(), arrays("masks"), expected, strict=True):
        assert np.array_equal(image[0], mask[0]), line
        assert flag == "--unchanged" or np.array_equal(mask[0], right), line


def test_an_array_with_its_channels_last_gets_a_warning(convert):
    np.save("images/last.npy", picture(0))
    np.save("images/first.npy", picture(0).transpose(2, 0, 1))
    listed("first.npy 0", "last.npy 0")
    done = convert("--json")
    assert done.json["height_first"] == 1
    assert "list.txt:2: last.npy: a file with an array that looks like H×W×C" in done.err


def test_masks_that_lose_their_classes_get_a_warning(convert):
    regions = np.kron(CLASSES[:3, :4], np.ones((8, 8), np.uint8))
    cv2.imwrite("images/a.png", picture(0))
    Image.fromarray(picture(0)).quantize().save("images/picture.png")
    listed("picture.png 0", f"{save('mask.png', regions, palette=True)} 0")
    done = convert("--gray", "--json")
    assert (done.json["palette_as_gray"], "mask.png" in done.err, "--label_db" in done.err) == (
        1,
    ) * 3
    listed("a.png mask.png", f"a.png {save('mask.jpg', regions)}")
    done = convert("--label_db", "masks", "--json", to="pairs")
    assert done.json["lossy_masks"] == 1
    assert "list.txt:2: a.png: a file whose mask is a JPEG" in done.err


@pytest.mark.parametrize("flags", [(), ("--resize_short", 12)])
def test_what_caffe_cannot_decode_is_encoded_again(convert, cli, flags):
    for name in ("a.gif", "b.avif"):
        Image.fromarray(picture(0)).save(f"images/{name}")
    Path("images/gif.jpg").write_bytes(Path("images/a.gif").read_bytes())
    listed("a.gif 0", "b.avif 0", "gif.jpg 0")
    done = convert("--encoded", "--json", *flags)
    assert (done.json["recoded_for_caffe"], done.err.count("Caffe cannot decode")) == (3, 1)
    assert [datum.data[1:3] for datum in datums("db")] == [b"PN", b"PN", b"\xd8\xff"]
    convert(*flags, to="raw")
    assert np.array_equal(arrays()[:2], arrays("raw")[:2])
    assert "stored as GIF or AVIF" in convert("--encode_type", "gif", to="asked").err
    assert "stored as PNG" in cli("copy", "--root", "images", "list.txt", "copied").err
    assert {datum.data[:4] for datum in datums("copied")} == {b"\x89PNG"}


def test_an_animated_png_gives_its_default_image_and_pages_are_remarked(convert):
    first, *frames = (Image.fromarray(picture(seed)) for seed in range(3))
    first.save("images/a.png", save_all=True, append_images=frames, default_image=True)
    first.save("images/b.tif", save_all=True, append_images=frames)
    tifffile.imwrite("images/c.tif", picture(0), compression="lzma")
    listed("a.png 0", "b.tif 0", "c.tif 0")
    done = convert("--json")
    assert (done.json["lost_pages"], "several pages" in done.err) == (2, True)
    assert np.array_equal(arrays(), [picture(0)[..., ::-1].transpose(2, 0, 1)] * 3)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32])
def test_unchanged_keeps_every_band_of_a_tiff(convert, dtype):
    expected = []
    for bands in (2, 3, 4, 5, 13):
        for kind in ("minisblack", "rgb")[: bands - 1]:
            for layout in ("contig", "separate"):
                values = np.random.RandomState(bands).randint(0, 256, (bands, 6, 8)).astype(dtype)
                stored = values if layout == "separate" else values.transpose(1, 2, 0)
                path = f"images/{len(expected)}.tif"
                tifffile.imwrite(path, stored, photometric=kind, planarconfig=layout)
                by_opencv = dtype == np.float32 and bands in (3, 4) and layout == "contig"
                order = [2, 1, 0, *range(3, bands)] if kind == "rgb" or by_opencv else range(bands)
                expected.append(values[order])
    listed(*(f"{index}.tif 0" for index in range(len(expected))))
    assert convert("--unchanged", "--jobs=1").err == ""
    for stored, values in zip(arrays(), expected, strict=True):
        np.testing.assert_array_equal(stored, values)


def test_bands_that_are_not_kept_are_remarked(convert):
    for bands in (4, 5):
        values = np.zeros((6, 8, bands), np.uint8)
        tifffile.imwrite(f"images/{bands}.tif", values, photometric=1, planarconfig="contig")
    listed("4.tif 0", "5.tif 0")
    warnings = convert().err
    assert "4.tif: a file with further bands" in warnings
    assert "5.tif: a TIFF of 5 bands, which only convert_imageset --unchanged" in warnings


@pytest.mark.parametrize("failure", ["returns nothing", "raises"])
def test_running_out_of_memory_is_not_taken_for_damage(convert, monkeypatch, failure):
    def decode(*arguments):
        if failure == "raises":
            raise cv2.error("std::bad_alloc")

    cv2.imwrite("images/a.png", picture(0))
    listed("a.png 0")
    monkeypatch.setattr(cv2, "imdecode", decode)
    monkeypatch.setattr(codecs, "_WORKING_BYTES_PER_PIXEL", 1 << 50)
    error = convert("--jobs=1", status=1).err
    assert "Out of memory" in error
    assert "damaged" not in error


@pytest.mark.parametrize("mode", ["squash", "crop", "pad"])
def test_targets_keep_their_values_and_follow_the_image(convert, mode):
    depth = np.random.RandomState(0).randint(0, 65536, (24, 32)).astype(np.uint16)
    doubled = np.kron(picture(0), np.ones((2, 2, 1), np.uint8))
    for name, values in {"a": picture(0), "depth": depth, "2x": doubled, "odd": depth[:20]}.items():
        cv2.imwrite(f"images/{name}.png", values)
    listed("a.png a.png", "a.png depth.png", "a.png 2x.png", "a.png odd.png")
    assert "20×32, but the image is 24×32" in convert("--label_db=whole", "--label_images").err
    for stored, values in zip(arrays("whole"), (picture(0), depth, doubled), strict=True):
        np.testing.assert_array_equal(stored, np.atleast_3d(values).transpose(2, 0, 1))
    size = ("--resize_height", 12, "--resize_width", 12, "--resize_mode", mode)
    convert("--label_db=targets", "--label_images", *size, "--interpolation=area", to="small")
    image, (same, depths, larger) = arrays("small")[0], arrays("targets")
    assert np.array_equal(image, same)
    assert depths.shape == (1, 12, 12)
    assert set(depths.flat) <= {0, *depth.flat}
    assert np.abs(larger.reshape(3, 12, 2, 12, 2).mean((2, 4)) - image).max() < 2


def smooth(height, width):
    return cv2.resize(picture(0, 6, 8), (width, height), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize(
    "flags",
    [
        {"resize_short": 30},
        {"resize_height": 20, "resize_width": 40, "gray": True},
        {"resize_height": 30, "resize_width": 30, "resize_mode": "crop"},
        {"resize_height": 30, "resize_width": 30, "resize_mode": "pad"},
    ],
)
def test_fast_decode_keeps_the_framing_the_masks_and_the_damage(flags):
    jpeg = cv2.imencode(".jpg", smooth(251, 403))[1].tobytes()
    files = {"a": jpeg, "turned": turned_jpeg(smooth(403, 251)), "cut": jpeg[:-900]}
    files["broken"] = jpeg[:1500] + b"\xff\xd3" + jpeg[1502:]
    for name, content in files.items():
        Path(f"images/{name}.jpg").write_bytes(content)
    mask = save("mask.png", cv2.resize(CLASSES, (403, 251), interpolation=cv2.INTER_NEAREST))
    listed(*(f"{name}.jpg {mask}" for name in files))
    plain, fast = (
        convert_imageset("images", "list.txt", to, label_db=f"{to}_masks", fast_decode=on, **flags)
        for to, on in (("plain", False), ("fast", True))
    )
    assert plain == fast
    assert (fast.count, fast.damaged) == (4, 2)
    assert records("fast_masks") == records("plain_masks")
    for ours, exact in zip(arrays("fast")[:2], arrays("plain"), strict=False):
        assert 0 < np.abs(ours.astype(int) - exact).mean() < 3


def test_fast_decode_never_goes_below_the_target_and_is_part_of_the_identity(convert):
    file = BytesIO()
    Image.fromarray(smooth(63, 400)).save(file, "JPEG")
    Path("images/a.jpg").write_bytes(file.getvalue())
    listed("a.jpg 0")
    size = ("--resize_height", 32, "--resize_width", 32, "--shards", 1)
    convert(*size)
    convert(*size, "--fast_decode", to="fast")
    assert records("fast") == records("db")
    assert "--fast_decode was False" in convert(*size, "--fast_decode", status=1).err
    assert "needs a resize" in convert("--fast_decode", status=2).err


@pytest.mark.parametrize(("flags", "size"), [([], (32, 24)), (["--encoded"], (24, 32))])
def test_a_mask_without_the_exif_of_its_image_is_remarked(cli, flags, size):
    Path("turned.jpg").write_bytes(turned_jpeg(picture(0)))
    cv2.imwrite("mask.png", np.zeros(size, np.uint8))
    Path("pairs.txt").write_text("turned.jpg mask.png\n")
    done = cli("convert_imageset", "--json", "--label_db=masks", *flags, ".", "pairs.txt", "db")
    assert done.json["turned_without_mask"] == 1


@pytest.mark.parametrize("command", ["copy db", "copy out.npz", "transform out.npy"])
def test_other_commands_warn_of_pages_and_channel_order_once(cli, command):
    tifffile.imwrite("pages.tif", np.zeros((2, 8, 9), np.uint8), photometric="minisblack")
    np.save("rows.npy", picture(0))
    name, output = command.split()
    for file, warning in (("pages.tif", "several pages"), ("rows.npy", "like H×W×C")):
        Path("odd.txt").write_text(f"{file} 0\n" * 2)
        assert cli(name, "--jobs=1", "--overwrite", "odd.txt", output).err.count(warning) == 1
