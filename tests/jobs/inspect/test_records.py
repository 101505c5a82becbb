"""inspect's listings, single records and pictures."""

import json
import os
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

from caffetools import io, proto
from caffetools._report.drawing import draw_sheet
from caffetools.io._images.viewing import viewable
from tests.jobs.samples import encoded, write_keyed
from tests.support import PROGRAMS, picture, raw_datums, write_database


@pytest.fixture
def database(backend):
    keys = [b"00000000_a.jpg", b"00000002_b.png", b"00000003_\x1b[2J\t\n\xe9", b"count"]
    values = [raw_datums(1)[0], encoded(1, label=4), encoded(2, label=1), b"three"]
    return write_keyed("db", dict(zip(keys, values, strict=True)), backend)


def test_list_prints_a_line_a_record_with_keys_escaped(cli, database):
    rows = [line.split("\t") for line in cli("inspect", "--list", database).out.splitlines()]
    assert rows[0] == ["00000000_a.jpg", "0", "3x8x10", str(raw_datums(1)[0].ByteSize())]
    assert rows[1][:3] == ["00000002_b.png", "4", "3x24x32"]
    assert rows[2][0] == r"00000003_\x1b[2J\t\n\xe9"
    assert rows[3] == ["count", "-", "-", "5", "not a Datum: it does not parse"]
    assert cli("inspect", "--list", "--limit=2", database).out.count("\n") == 2


def test_list_as_json_lines_keeps_each_key_exact(cli, database):
    rows = list(map(json.loads, cli("inspect", "--list", "--json", database).out.splitlines()))
    assert os.fsencode(rows[2].pop("key")) == b"00000003_\x1b[2J\t\n\xe9"
    size = encoded(2, label=1).ByteSize()
    expected = {"label": 1, "shape": [3, 24, 32], "bytes": size, "format": "png", "error": None}
    assert (len(rows), rows[2]) == (4, expected)


def test_list_ends_quietly_at_a_closed_pipe():
    write_database("db", raw_datums(1, (1, 1, 1)) * 20_000)
    command = [PROGRAMS / "caffetools", "inspect", "--list", "db"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"00000000\t0")
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    "lookup", ["--key=00000002_b.png", "--key=00000002", "--key=2", "--index=1"]
)
def test_one_record(cli, database, lookup):
    record = cli("inspect", "--json", lookup, database).json
    assert (record["key"], record["label"], record["shape"]) == ("00000002_b.png", 4, [3, 24, 32])
    assert (record["min"], record["max"]) == (picture(1).min(), picture(1).max())
    assert record["mean"] == pytest.approx(picture(1).mean((0, 1)))


@pytest.mark.parametrize("form", ["{:010d}", "{:05d}_a.jpg"])
def test_a_key_number_is_as_wide_as_the_first(cli, form):
    write_keyed("db", {form.format(index).encode(): encoded(index) for index in range(5)})
    assert cli("inspect", "--json", "--key=3", "db").json["key"] == form.format(3)


def test_one_record_that_is_absent_or_no_datum(cli, database):
    for key in ("1", "00000002_b", "", "x" * 600):
        error = cli("inspect", "--key", key, database, status=1).err
        assert f"has no key '{key}'. Its first is '00000000_a.jpg'." in error
    assert "its count is 4" in cli("inspect", "--index=4", database, status=1).err
    assert "not a Datum" in cli("inspect", "--key=count", database).out
    assert "no picture" in cli("inspect", "--key=count", "--sheet=a.png", database, status=1).err


def test_an_index_far_into_the_database(cli, backend):
    write_database("db", raw_datums(2500, (1, 1, 1)), backend)
    for index in (0, 1000, 2499):
        assert cli("inspect", "--json", "--index", index, "db").json["key"] == f"{index:08d}"
    assert "its count is 2,500" in cli("inspect", "--index", 10**30, "db", status=1).err


def test_one_record_as_a_picture(cli, database):
    cli("inspect", "--index=1", "--sheet=new/one.png", database)
    assert np.array_equal(cv2.imread("new/one.png"), picture(1))


def plain(colour, label):
    return io.image_to_datum(np.full((16, 16, 3), colour, np.uint8), label=label)


def tiles_of(sheet, colour):
    return int((sheet == colour).all(2).sum()) / 96**2


def test_a_sheet_samples_across_sorted_and_unequal_classes(cli, backend):
    blue, green, red = (255, 0, 0), (0, 255, 0), (0, 0, 255)
    datums = [plain(blue, 0)] * 200 + [plain(green, 1)] * 20 + [plain(red, 2)] * 2
    write_database("db", [b"text", *datums], backend)
    cli("inspect", "--sheet=sheet.png", "--sheet_count=12", "db")
    sheet = cv2.imread("sheet.png")
    assert [tiles_of(sheet, colour) for colour in (blue, green, red)] == [5, 5, 2]


def test_a_sheet_is_captioned_with_names_and_keys(cli):
    write_database("db", [encoded(0, label=1), encoded(1, label=0)])
    Path("names.txt").write_text("cat\ndog\n")
    cli("inspect", "--sheet=sheet.png", "--labels_file=names.txt", "db")
    expected = draw_sheet([(picture(1), "0 cat\n00000001"), (picture(0), "1 dog\n00000000")])
    assert np.array_equal(cv2.imread("sheet.png"), expected)
    unnamed = draw_sheet([(picture(1), "0\n00000001"), (picture(0), "1\n00000000")])
    assert not np.array_equal(expected, unnamed)


def test_a_sheet_takes_any_record_and_any_key(cli):
    arrays = [np.full((1, 1, 1), np.nan), np.ones((2, 900, 1)), np.ones((4, 1, 900), np.uint8)]
    datums = [*map(io.array_to_datum, arrays), proto.Datum(data=b"text", encoded=True)]
    keys = [b"\xff\0", b"k" * 511, "猫".encode(), b"a\n" * 200]
    write_keyed("db", dict(zip(keys, datums, strict=True)))
    cli("inspect", "--sheet=sheet.jpg", "db")
    assert max(cv2.imread("sheet.jpg").shape) < 700


def test_floats_are_stretched_from_black_to_white():
    planes = np.array([[[-1, 0, 3, np.nan, np.inf]]], np.float32)
    assert viewable(planes).tolist() == [[0, 64, 255, 0, 255]]


def test_a_report_is_still_printed_when_there_is_nothing_to_draw(cli):
    write_database("db", [b"text"])
    outcome = cli("inspect", "--sheet=sheet.png", "db", status=1)
    assert "no Datum: 1" in outcome.out
    assert "nothing to draw" in outcome.err
    assert not Path("sheet.png").exists()
