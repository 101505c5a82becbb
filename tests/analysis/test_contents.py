"""What inspect says of boxes, masks, several labels and other people's records."""

import shutil
import zipfile
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import caffetools
from caffetools import io, proto
from caffetools._report.colours import class_colour
from tests.jobs.samples import image_file, write_files, write_keyed
from tests.jobs.scenes import detection, halved, mask, raw, scene
from tests.support import picture, raw_datums, write_database

LABEL_MAP = "".join(
    f'item {{ name: "{label}" label: {label} display_name: "{name}" }}\n'
    for label, name in enumerate(["background", "cat", "dog"])
)
CAT, HARD_DOG = (1, 0.25, 0.25, 0.75, 0.5), (2, 0.5, 0.6, 0.9, 0.9, True)


def test_expect_fingerprint_shows_one_changed_pixel(cli):
    datums = raw_datums(3)
    write_database("db", datums)
    datums[1].data = datums[1].data[:-1] + b"x"
    write_database("changed", datums)
    fingerprint = cli("inspect", "--json", "db").json["fingerprint"]
    cli("inspect", "--expect_fingerprint", fingerprint.upper(), "db")
    error = cli("inspect", "--expect_fingerprint", fingerprint, "changed", status=1).err
    assert f"Expected the fingerprint {fingerprint}, but it is " in error
    for wrong in ("", fingerprint[:12]):
        assert "64 hex" in cli("inspect", "--expect_fingerprint", wrong, "db", status=2).err
    cli("inspect", "--limit=1", "--expect_fingerprint", fingerprint, "db", status=2)
    cv2.imwrite("a.png", picture(0))
    error = cli("inspect", "--expect_fingerprint", fingerprint, "a.png", status=2).err
    assert "Only a database" in error


def test_verify_checks_the_order_of_the_keys(cli):
    write_database("db", raw_datums(3))
    file = Path("db/data.mdb")
    file.write_bytes(file.read_bytes().replace(b"00000001", b"00000009"))
    assert "db" in cli("inspect", "--verify", "db", status=1).err
    cli("clean", "db", "out", status=1)


def test_a_list_of_pairs_in_an_archive(cli):
    with zipfile.ZipFile("photos.zip", "w") as archive:
        for seed, name in enumerate("abc"):
            archive.writestr(f"{name}.png", image_file(seed))
    Path("list.txt").write_text("a b 0\na c 1\na d 0\n")
    flags = ("--root=photos.zip", "--path_suffix=.png", "--stack")
    report = cli("inspect", "--json", *flags, "list.txt").json
    assert (report["repeated"], report["missing"]) == ([], [{"path": "d.png", "line": 3}])


def test_a_folder_names_its_classes(cli):
    write_files("photos", ["cat/old/0.png", "dog/0.png"])
    shutil.make_archive("packed", "zip", ".", "photos")
    for source in ("photos", "packed.zip"):
        assert "1 dog  1 #" in cli("inspect", source).out


def test_several_labels_are_shown(cli):
    datums = [raw(picture(0), 3), raw(picture(1), 1), raw(picture(0), 3)]
    more = [b"\x28\x05\x28\x09", b"\x28\x07\x28\x09", b"\x28\x06\x28\x09"]
    write_database("db", [d.SerializeToString() + m for d, m in zip(datums, more, strict=True)])
    report = cli("inspect", "--json", "--verify", "db").json
    assert report["several_labels"] == [
        {"length": 3, "count": 3, "first": [3, 5, 9], "min": [1, 5, 9], "max": [3, 7, 9]}
    ]
    assert report["identical"][0]["conflicts"]
    assert "reads only the last" in report["problems"][0]
    assert "3 a record (3), first 3 5 9" in cli("inspect", "db").out
    assert "labels    1 7 9" in cli("inspect", "--index=1", "db").out
    assert cli("inspect", "--list", "db").out.split("\t")[1] == "3,5,9"


def test_foreign_records_are_named_and_do_not_verify(cli):
    unflagged = proto.Datum(channels=3, height=24, width=32, data=image_file(1, "jpg"))
    write_database(
        "db", [image_file(0), unflagged, raw(picture(2)).SerializeToString() + b"\x78\1"]
    )
    report = cli("inspect", "--json", "db").json
    assert report["more"] == {"fields that Caffe does not know": 1}
    assert "Records that Caffe cannot read: 1, each a bare image file." in report["problems"]
    assert "without the `encoded` flag, which Caffe" in cli("inspect", "--index=1", "db").out
    assert "cannot read: 2 of 3" in cli("inspect", "--verify", "db", status=1).err


def test_a_gif_does_not_verify_in_a_database(cli):
    file = BytesIO()
    Image.fromarray(picture(0)).save(file, "GIF")
    write_database("db", [proto.Datum(data=file.getvalue(), encoded=True)])
    assert "Caffe cannot decode GIF files" in cli("inspect", "db").out
    assert "00000000: encoded as GIF" in cli("inspect", "--verify", "db", status=1).out


@pytest.mark.parametrize(
    ("shape", "is_suspect"),
    [((24, 32, 3), True), ((28, 28, 1), True), ((512, 3, 3), False), ((4096, 1, 1), False)],
)
def test_images_stored_height_first(shape, is_suspect):
    write_database("db", raw_datums(3, shape))
    assert ["H×W×C" in problem for problem in caffetools.inspect("db").problems] == (
        [True] if is_suspect else []
    )


@pytest.mark.parametrize("pattern", [b"%d", b"img_%d.jpg", b"%d_a.jpg"])
def test_keys_without_leading_zeros(cli, pattern, backend):
    write_keyed("db", dict(sorted((pattern % i, d) for i, d in enumerate(raw_datums(12)))), backend)
    text = cli("inspect", "db").out
    assert "out of order" in text
    assert "copy --numeric_order" in text
    cli("copy", "--numeric_order", "db", "sorted")
    assert caffetools.inspect("sorted").problems == []


def test_the_classes_of_masks_are_counted(cli):
    write_database("masks", [raw(mask(0, 1)), raw(mask(0, 2, 255)), raw(mask(0))])
    report = cli("inspect", "--json", "--expect_classes=3", "masks").json
    assert {label: tuple(row.values()) for label, row in report["mask_classes"].items()} == {
        "0": (176 * 128, 3),
        "1": (48 * 128, 1),
        "2": (32 * 128, 1),
        "255": (32 * 128, 1),
    }
    assert report["problems"] == []
    assert "masks     3 classes" in cli("inspect", "masks").out
    write_database("levels", [raw(mask(0, 38, 75))])
    assert "may be gray levels" in cli("inspect", "levels").out
    write_database("gray", [raw(mask(0, 1)), raw(scene(0)[..., 0])])
    assert caffetools.inspect("gray").mask_classes is None


def test_masks_come_from_a_label_database_or_a_list(cli):
    for seed in range(2):
        cv2.imwrite(f"{seed}.png", scene(seed))
        cv2.imwrite(f"m{seed}.png", mask(0, seed + 1))
    Path("list.txt").write_text("0.png m0.png\n1.png m1.png\n")
    cli("convert_imageset", "--label_db=masks", ".", "list.txt", "db")
    for arguments in (["--label_db=masks", "db"], ["--root=.", "list.txt"]):
        report = cli("inspect", "--json", "--verify", "--sheet=s.png", *arguments).json
        assert (list(report["mask_classes"]), report["problems"]) == (["0", "1", "2"], [])
        tinted = scene(0)[60, 0] // 2 + np.array(class_colour(1)[::-1]) // 2
        assert cv2.imread("s.png")[6 + 2 * 60, 6].tolist() == tinted.tolist()
    cli("copy", "--limit=1", "masks", "fewer")
    assert "do not pair up" in cli("inspect", "--label_db=fewer", "db", status=1).err
    cli("copy", "--shuffle", "--seed=0", "masks", "mixed")
    assert "pairs them by their order" in cli("inspect", "--label_db=mixed", "db").out


def test_boxes_are_counted_by_class(cli):
    Path("map.prototxt").write_text(LABEL_MAP)
    images = list(map(scene, range(3)))
    records = [detection(images[0], CAT, CAT, HARD_DOG), detection(images[1])]
    write_database("db", [*records, detection(images[2], CAT)])
    named = ("--labels_file=map.prototxt", "db")
    report = cli("inspect", "--json", "--expect_classes=3", *named).json
    assert report["boxes"] == {
        "images": 3,
        "classes": {"1": 3, "2": 1},
        "images_without": 1,
        "difficult": 1,
        "bad_count": 0,
        "bad": [],
    }
    assert report["problems"] == []
    text = cli("inspect", *named).out
    assert "4 in 3 images; 1 difficult; 1 image without" in text
    assert "1 cat  3 ###" in text
    record = cli("inspect", "--index=0", "--sheet=one.png", *named).out
    assert "2 dog: x 0.500 to 0.900, y 0.600 to 0.900, difficult" in record
    assert tuple(cv2.imread("one.png")[36, 32][::-1]) == class_colour(1)
    cli("inspect", "--sheet=all.png", *named)
    assert (cv2.imread("all.png")[..., ::-1] == class_colour(2)).all(2).any()


def test_bad_boxes_are_problems_and_can_be_drawn(cli):
    boxes = [
        (1, 0.5, 0.1, 0.2, 0.3),
        (1, 0.1, 0.1, 0.1, 0.3),
        (1, 0, 0, 9, 1),
        (0, np.nan, 0, 1, 1),
    ]
    write_database("db", [detection(scene(seed), box) for seed, box in enumerate(boxes)])
    report = caffetools.inspect("db", sheet="s.png", html="r.html")
    causes = ["inverted", "empty", "outside the image", "not made of finite numbers"]
    assert [box.cause for box in report.boxes.bad] == causes
    assert report.problems[0].startswith("Bad boxes: 4 (00000000: inverted, 00000001: empty")
    assert "0 is background" in report.problems[1]
    assert "inverted" in cli("inspect", "--key=0", "db").out


def test_copies_are_compared_by_their_boxes():
    a, b, rounded = scene(0), scene(1), (1, 0.255, 0.25, 0.745, 0.5)
    agreeing = [detection(a, CAT, HARD_DOG), detection(halved(a), HARD_DOG, rounded)]
    write_database("db", [*agreeing, detection(b, CAT), detection(b, HARD_DOG)])
    groups = caffetools.inspect("db", similar=True).similar
    assert [(int(group.keys[0]), group.conflicts) for group in groups] == [(2, True), (0, False)]


def test_a_float_database_of_one_channel_is_no_mask():
    depth = np.linspace(0, 1, 64, dtype="f").reshape(1, 8, 8)
    write_database("db", [io.array_to_datum(depth, label=0)])
    assert caffetools.inspect("db").mask_classes is None


def test_floats_beside_the_pixels_are_shown_and_the_label_stays(cli):
    datums = [raw(picture(0), 0), raw(picture(1), 1)]
    datums[0].float_data.extend([0.1, 7])
    datums[1].float_data.extend([0.5, -2])
    write_database("db", datums)
    report = cli("inspect", "--json", "db").json
    assert report["labels"] == {"0": 1, "1": 1}
    assert report["floats"] == [
        {"length": 2, "count": 2, "first": [0.1, 7], "min": [0.1, -2], "max": [0.5, 7]}
    ]
    assert "by place: 0.1 to 0.5, -2 to 7" in cli("inspect", "db").out
    assert "floats    0.5 -2.0" in cli("inspect", "--index=1", "db").out
