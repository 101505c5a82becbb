"""Detection records through export, copy and diff."""

import shlex
from pathlib import Path

import pytest
from pycocotools.coco import COCO

import caffetools
from caffetools.io._records.wire import parse_record
from tests.jobs.samples import annotated_with, image_file
from tests.support import picture, raw_datums, records, turned_jpeg, write_database

BOXES = [[(2, 0.25, 0.5, 0.5, 1, True), (2, 0, 0, 1 / 3, 0.1), (1, 0.5, 0, 1, 0.5)], []]


@pytest.fixture(autouse=True)
def ssd(in_scratch_folder):
    write_database("ssd", [annotated_with(boxes, image_file(1, "jpg")) for boxes in BOXES])


def parsed(database):
    return [parse_record(value) for _, value in records(database)]


def test_export_writes_what_pycocotools_loads(cli):
    Path("names.txt").write_text("background\ncat\ndog\n")
    done = cli("export", "--json", "--labels_file=names.txt", "ssd", "out")
    assert (done.json["boxes"], done.err) == (3, "")
    coco = COCO("out/annotations.json")
    assert [Path("out", i["file_name"]).is_file() for i in coco.imgs.values()] == [True, True]
    first = coco.loadAnns(coco.getAnnIds(imgIds=1))[0]
    assert (first["bbox"], first["iscrowd"]) == ([8, 12, 8, 12], 1)
    assert coco.cats[first["category_id"]]["name"] == "dog"


@pytest.mark.parametrize("flags", [[], ["--raw"]])
def test_the_printed_command_rebuilds_the_same_records(cli, flags):
    write_database("odd", [annotated_with([(7, 0.1, 0.2, 0.3, 1.25)], image_file(2, "jpg"))])
    cli("copy", *flags, "ssd", "odd", "both")
    cli(*shlex.split(cli("export", "--json", "both", "my out").json["rebuild"])[1:], "--jobs=1")
    assert [v for _, v in records("my out_rebuilt")] == [v for _, v in records("both")]


def test_an_export_is_replaced_unless_its_boxes_were_edited_or_added(cli):
    write_database("plain", raw_datums(1))
    for source in ("ssd", "ssd", "plain"):
        cli("export", "--overwrite", source, "out")
    Path("out/annotations.json").write_text("{}")
    assert "also holds annotations.json" in cli("export", "--overwrite", "ssd", "out", status=1).err
    cli("export", "ssd", "other")
    Path("other/annotations.json").write_text("{}")
    assert "was edited" in cli("export", "--overwrite", "ssd", "other", status=1).err


@pytest.mark.parametrize("flags", [{"raw": True}, {"resize_short": 12}, {"encode_type": "png"}])
def test_recoding_keeps_boxes(caplog, flags):
    caffetools.copy("ssd", "new", **flags)
    assert [r.boxes for r in parsed("new")] == [r.boxes for r in parsed("ssd")]
    assert records("new") != records("ssd")
    assert not caplog.text


def test_recoding_never_misplaces_boxes(cli):
    size = ["--resize_height=8", "--resize_width=8"]
    for mode in ("crop", "pad"):
        assert "misplace" in cli("copy", *size, "--resize_mode", mode, "ssd", "new", status=1).err
    write_database("turned", [annotated_with(BOXES[0], turned_jpeg(picture(0)))])
    assert "EXIF" in cli("copy", "--raw", "turned", "new").err
    assert parsed("new")[0].pixels.shape == (3, 24, 32)


def test_inspect_names_boxes_on_an_image_that_exif_turns():
    write_database("turned", [annotated_with(BOXES[0], turned_jpeg(picture(0)))])
    assert "EXIF rotation: 1." in " ".join(caffetools.inspect("turned").problems)
    assert "EXIF" not in " ".join(caffetools.inspect("ssd").problems)


def test_diff_compares_boxes_and_all_labels(cli):
    write_database("fewer", [annotated_with(b[1:], image_file(1, "jpg")) for b in BOXES])
    assert "boxes differ: 1 only in A, 0 only in B" in cli("diff", "ssd", "fewer", status=1).out
    cli("copy", "ssd", "a.tar")
    (change,) = cli("diff", "--json", "ssd", "a.tar", status=1).json["differences"]
    assert list(map(len, change["boxes"])) == [3, 0]
    for name, first in (("a", b"\1"), ("b", b"\2")):
        write_database(name, [raw_datums(1)[0].SerializeToString() + b"\x28%b\x28\7" % first])
    assert "label 0 1 7 -> 0 2 7" in cli("diff", "a", "b", status=1).out


def test_relabel_merges_and_drops_boxes(cli):
    write_database("marked", [value + b"\x50\1" for _, value in records("ssd")])
    for rules, boxes in (("1 5\n2 5", [(5, *b[1:]) for b in BOXES[0]]), ("2 -", BOXES[0][2:])):
        Path("rules.txt").write_text(rules)
        assert not cli("copy", "--overwrite", "--relabel=rules.txt", "marked", "new").err
        expected = [annotated_with(own, image_file(1, "jpg")) + b"\x50\1" for own in (boxes, [])]
        assert [value for _, value in records("new")] == expected


def test_slips_with_the_classes_of_boxes_are_named(cli):
    Path("rules.txt").write_text("1 0")
    assert "background" in cli("copy", "--relabel=rules.txt", "ssd", "new").err
    assert "--relabel" in cli("copy", "--labels=1", "ssd", "none", status=1).err
