import os
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from caffetools import io
from tests.support import (
    datums,
    picture,
    records,
    run_program,
    turned_jpeg,
    under_limits,
    without_root_powers,
)

SQUARE = ("--resize_height", 16, "--resize_width", 16)


def put(files):
    """Write images or bytes into `images`, and list them."""
    Path("images").mkdir(exist_ok=True)
    for name, content in files.items():
        if isinstance(content, bytes):
            Path("images", name).write_bytes(content)
        elif content is not None:
            cv2.imwrite(f"images/{name}", content)
    Path("list.txt").write_text("".join(f"{name} 0\n" for name in files))


def stored():
    return [io.datum_to_image(datum) for datum in datums("db")]


def jpeg(seed=0):
    return cv2.imencode(".jpg", picture(seed, 96, 96))[1].tobytes()


def damaged_jpeg():
    return jpeg()[:1500] + b"\xff\xd3" + jpeg()[1502:]


def test_crop_keeps_the_centre_and_pad_keeps_all(convert):
    image = picture(0, 16, 32)
    put({"a.png": image})
    convert(*SQUARE, "--resize_mode", "crop")
    assert np.array_equal(stored()[0], image[:, 8:24])
    convert(*SQUARE, "--resize_mode", "pad", "--overwrite")
    assert np.array_equal(stored()[0], np.pad(cv2.resize(image, (16, 8)), [(4, 4), (0, 0), (0, 0)]))


def test_resize_short_keeps_the_aspect_ratio(convert):
    put({"wide.png": picture(0, 20, 30), "tall.png": picture(1, 40, 20)})
    outcome = convert("--resize_short", 10, "--interpolation", "area")
    assert [image.shape for image in stored()] == [(10, 15, 3), (20, 10, 3)]
    expected = cv2.resize(picture(0, 20, 30), (15, 10), interpolation=cv2.INTER_AREA)
    assert np.array_equal(stored()[0], expected)
    assert "The shapes are mixed" in outcome.out


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--resize_height 8", "--resize_short"),
        ("--resize_mode pad", "needs --resize_height"),
        ("--resize_short 4 --resize_height 8 --resize_width 8", "excludes"),
        ("--resize_height 99999 --resize_width 99999", "limit"),
        ("--gray --unchanged", "exclude"),
        ("--quality 80", "needs --encoded"),
        ("--encode_type png --quality 80", "applies to jpg"),
        ("--encode_type docx", "cannot be encoded"),
    ],
)
def test_contradictory_flags_are_wrong_usage(images, convert, flags, cause):
    assert cause in convert(*flags.split(), status=2).err


def test_a_matching_type_copies_the_file_and_quality_re_encodes(convert):
    put({"a.jpeg": jpeg()})
    convert("--encode_type", "jpg")
    assert datums("db")[0].data == jpeg()
    convert("--encoded", "--quality", 30, "--overwrite")
    expected = cv2.imencode(".jpg", cv2.imread("images/a.jpeg"), [cv2.IMWRITE_JPEG_QUALITY, 30])
    assert datums("db")[0].data == expected[1].tobytes()


def test_unchanged_keeps_alpha_and_depth_and_their_loss_is_counted(convert):
    alpha, deep = picture(0, channels=4), picture(1, channels=1).astype(np.uint16) * 257 - 1
    put({"alpha.png": alpha, "deep.png": deep})
    assert "1 file reduced to 8 bits" in convert().out
    report = convert("--unchanged", "--overwrite", "--json").json
    assert (report["lost_depth"], report["lost_alpha"]) == (0, 0)
    assert [image.tolist() for image in stored()] == [alpha.tolist(), deep.tolist()]
    assert len(datums("db")[1].float_data) == deep.size


def test_encoded_gray_stores_gray(convert):
    put({"a.png": picture(0)})
    convert("--encoded", "--gray")
    assert np.array_equal(stored()[0], cv2.imread("images/a.png", cv2.IMREAD_GRAYSCALE))


def test_files_that_caffe_will_decode_as_gray_or_unrotated_are_mentioned(convert):
    put({"gray.jpg": picture(0, channels=1), "turned.jpg": turned_jpeg(picture(1))})
    summary = convert("--encoded").out
    assert "1 file that Caffe will decode as gray" in summary
    assert "1 file stored without applying the EXIF rotation" in summary


@pytest.mark.parametrize("flag", ["--check_size", "--mean_file=mean"])
@pytest.mark.parametrize("kind", [[], ["--encoded"]])
def test_true_shapes_are_compared(convert, flag, kind):
    put({"a.jpg": picture(0, 32, 24), "b.jpg": picture(1, 24, 32)})
    error = convert(flag, *kind, status=1).err
    assert "list.txt:2: b.jpg is 3×24×32, but list.txt:1: a.jpg is 3×32×24" in error
    assert sorted(os.listdir()) == ["images", "list.txt"]


BAD = {
    "missing.jpg": (None, "no such file"),
    "empty.jpg": (b"", "empty file"),
    "page.jpg": (b"<html></html>", "not an image"),
    "lfs.jpg": (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
    "cut.png": (cv2.imencode(".png", picture(0))[1].tobytes()[:-200], "damaged or unsupported PNG"),
    "cut.jpg": (jpeg()[:-900], "truncated JPEG"),
    "broken.jpg": (damaged_jpeg(), "damaged (Corrupt JPEG data"),
}


@pytest.mark.parametrize("flags", ["--jobs=1", "--jobs=3", "--encoded"])
def test_each_bad_image_is_named_with_its_line_and_cause(convert, flags):
    put({"good.jpg": jpeg(), **{name: content for name, (content, _) in BAD.items()}})
    outcome = convert(flags, "--rejects", "rejects.tsv", "--json")
    rejects = Path("rejects.tsv").read_text().splitlines()
    rows = zip(BAD.items(), outcome.err.splitlines(), rejects, strict=True)
    for line, ((name, (_, cause)), warning, reject) in enumerate(rows, 2):
        assert warning.startswith(f"Warning: list.txt:{line}: {name}: {cause}")
        assert reject.startswith(f"{line}\t{name}\t{cause}")
    assert [outcome.json[name] for name in ("count", "skipped", "damaged")] == [3, 5, 2]
    assert [key[:8] for key, _ in records("db")] == [b"00000000", b"00000006", b"00000007"]


def test_an_unreadable_file_has_its_own_wording():
    put({"good.jpg": jpeg(), "secret.jpg": jpeg()})
    os.chmod("images/secret.jpg", 0)
    arguments = ["convert_imageset", "images", "list.txt", "db"]
    done = run_program("caffetools", *arguments, preexec_fn=without_root_powers)
    assert "secret.jpg: unreadable (Permission denied)" in done.stderr
    assert "Skipped 1 unreadable image" in done.stdout


def test_max_errors_counts_damage_too_and_still_writes_the_rejects(convert):
    put({"good.jpg": jpeg(), "=cmd.jpg": None, "broken.jpg": damaged_jpeg()})
    assert "--max_errors 1" in convert("--max_errors", 1, "--rejects", "bad", status=1).err
    assert not Path("db").exists()
    assert Path("bad").read_text().startswith("2\t./=cmd.jpg\tno such file\n3\tbroken.jpg")
    assert convert("--max_errors", 2, "--json").json["count"] == 2


def test_a_pixel_bomb_is_refused_under_a_memory_cap():
    png = bytearray(cv2.imencode(".png", picture(0))[1].tobytes())
    png[16:24] = struct.pack(">II", 30_000, 30_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    put({"good.jpg": jpeg(), "bomb.png": bytes(png)})
    arguments = ["convert_imageset", "--jobs=1", "images", "list.txt", "db"]
    done = run_program("caffetools", *arguments, preexec_fn=under_limits(RLIMIT_AS=1 << 30))
    assert "bomb.png: 30000×30000 pixels, over the limit" in done.stderr
    assert len(records("db")) == 1


def test_an_npy_file_is_stored_as_it_is(convert):
    put({"a.npy": None})
    np.save("images/a.npy", np.full((5, 2, 2), 0.5))
    convert()
    assert io.datum_to_array(datums("db")[0]).tolist() == np.full((5, 2, 2), 0.5).tolist()


@pytest.mark.parametrize(("mode", "name"), [("CMYK", "a.tif"), ("LA", "a.tif"), ("1", "a.gif")])
def test_the_shape_of_a_rarer_format_is_the_one_that_decoding_gives(cli, convert, mode, name):
    put({name: None})
    Image.fromarray(picture(0)).convert(mode).save(f"images/{name}")
    shapes = convert("--encoded", "--json").json["shapes"]
    assert shapes == [{"shape": list(io.datum_to_array(datums("db")[0]).shape), "count": 1}]
    assert cli("inspect", "--json", "db").json["shapes"] == shapes


def test_a_mean_that_no_picture_can_hold_is_refused_before_work_starts(convert):
    put({"a.png": picture(0), "missing.png": None})
    error = convert("--mean_file", "mean.pgm", status=1).err
    assert "A 3×24×32 mean cannot be a pgm" in error
    assert "missing.png" not in error
