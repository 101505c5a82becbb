"""The parts of lists, folders and datasets."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest

import caffetools
from caffetools import io
from tests.formats.samples import recordio
from tests.jobs import scenes
from tests.jobs.split.helpers import class_folders, counts, listed_parts, write_image, write_images
from tests.support import picture, raw_datums, records, snapshot, write_database


def test_a_folder_gives_mixed_lists_that_convert_with_the_same_root(cli):
    class_folders(cat=20, dog=10)
    assert cli("split", "photos", "out").out.splitlines() == [
        "Split 30 records into out.",
        "class    train  val",
        "cat         16    4",
        "dog          8    2",
        "records     24    6",
    ]
    assert Path("out/labels.txt").read_text() == "cat\ndog\n"
    labels = [line[-1] for line in Path("out/train.txt").read_text().splitlines()]
    assert labels != sorted(labels)
    caffetools.convert_imageset("photos", "out/val.txt", "val_lmdb")
    assert caffetools.inspect("val_lmdb").labels == {0: 4, 1: 2}


def test_a_list_keeps_its_order_and_its_targets():
    write_images(f"a b/{index}.png" for index in range(10))
    lines = [f"a b/{index}.png {index}.5 1\n" for index in range(10)]
    Path("all.txt").write_text("".join(lines))
    report = caffetools.split("all.txt", "out", root="photos", fractions=(0.6, 0.2, 0.2))
    assert counts(report) == {"train": {}, "val": {}, "test": {}}
    parts = [Path(part.path).read_text().splitlines(keepends=True) for part in report.parts]
    assert list(map(len, parts)) == [6, 2, 2]
    assert all(part == sorted(part) for part in parts)
    assert sorted(line for part in parts for line in part) == lines


def test_a_database_gives_its_records_byte_for_byte(backend):
    unknown_field = b"\xf8\x07\x01"
    values = [datum.SerializeToString() + unknown_field for datum in raw_datums(30)]
    before = snapshot(write_database("db", values, backend))
    report = caffetools.split("db", "out")
    assert counts(report) == {"train": {0: 8, 1: 8, 2: 8}, "val": {0: 2, 1: 2, 2: 2}}
    assert sorted(records("out/train") + records("out/val")) == records("db")
    assert caffetools.inspect("out/val").backend == backend
    assert snapshot("db") == before


@pytest.mark.parametrize("name", ["db", "all.h5", "all.npz", "all.parquet", "all.tar"])
def test_a_dataset_keeps_its_format_and_its_class_names(name):
    class_folders(cat=5, dog=5)
    caffetools.copy("photos", name)
    report = caffetools.split(name, "out")
    assert [part.path for part in report.parts] == [
        f"out/{part}{Path(name).suffix}" for part in ("train", "val")
    ]
    parts = [caffetools.Dataset(part.path) for part in report.parts]
    assert [part.classes for part in parts] == [["cat", "dog"]] * 2
    items = [(label, image.tobytes()) for part in parts for image, label in part]
    assert sorted(items) == sorted((b, a.tobytes()) for a, b in caffetools.Dataset(name))


def test_recordio_gives_its_own_records_with_an_index():
    files = [scenes.jpeg(picture(index)).data for index in range(5)]
    Path("all.rec").write_bytes(recordio((file, 0) for file in files))
    caffetools.split("all.rec", "out")
    pieces = []
    for part in ("train", "val"):
        content = Path(f"out/{part}.rec").read_bytes()
        starts = np.loadtxt(f"out/{part}.idx", int, ndmin=2)[:, 1].tolist()
        pieces += [content[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)]
    whole = Path("all.rec").read_bytes()
    assert len(pieces) == 5
    assert b"".join(sorted(pieces, key=whole.index)) == whole


def test_each_record_is_in_the_val_of_one_fold():
    write_database("db", raw_datums(21))
    caffetools.split("db", "out", folds=3)
    vals = [records(f"out/fold{fold}/val") for fold in range(3)]
    assert list(map(len, vals)) == [7, 7, 7]
    assert sorted(record for val in vals for record in val) == records("db")
    for fold, val in enumerate(vals):
        assert sorted(val + records(f"out/fold{fold}/train")) == records("db")


def test_masks_are_split_in_step_and_rare_classes_reach_both_parts():
    masks = [scenes.mask(0, 1 if i > 1 else 7, 255, height=6, width=4) for i in range(10)]
    write_database("images", raw_datums(10, (3, 6, 4), classes=1))
    write_database("masks", [io.array_to_datum(mask[None]) for mask in masks])
    report = caffetools.split("images", "out", label_db="masks")
    assert counts(report) == {"train": {0: 8, 1: 7, 7: 1}, "val": {0: 2, 1: 1, 7: 1}}
    for part in report.parts:
        expected = [(key, dict(records("masks"))[key]) for key, _ in records(part.path)]
        assert records(part.label_db) == expected

    write_images(f"{index}.png" for index in range(10))
    for index, mask in enumerate(masks):
        write_image(f"masks/{index}.png", mask)
    Path("all.txt").write_text("".join(f"{i}.png masks/{i}.png\n" for i in range(10)))
    assert counts(caffetools.split("all.txt", "lists", root="photos")) == counts(report)


def test_rare_boxes_reach_both_parts_of_a_database_and_of_a_list():
    labels = [[1, 1, 2] if index < 2 else [1] for index in range(10)]
    boxes = [[(label, 0, 0, 1, 1) for label in own] for own in labels]
    write_database("db", [scenes.detection(picture(i), *own) for i, own in enumerate(boxes)])
    expected = {"train": {1: 8, 2: 1}, "val": {1: 2, 2: 1}}
    assert counts(caffetools.split("db", "out")) == expected

    write_images(f"{index}.png" for index in range(10))
    corners = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox>"
    for index, own in enumerate(labels):
        things = "".join(f"<object><name>kind{n}</name>{corners}</object>" for n in own)
        Path(f"photos/{index}.xml").write_text(f"<annotation>{things}</annotation>")
    Path("all.txt").write_text("".join(f"{i}.png {i}.xml\n" for i in range(10)))
    report = caffetools.split("all.txt", "lists", root="photos")
    assert (counts(report), report.class_names) == (expected, {1: "kind1", 2: "kind2"})
    assert all(path.endswith(".png") for path in listed_parts("lists"))

    Path("photos/JPEGImages").mkdir()
    for index in range(10):
        for ending in ("png", "xml"):
            shutil.move(f"photos/{index}.{ending}", "photos/JPEGImages")
    assert counts(caffetools.split("photos", "voc")) == expected
    flags = {"anno_type": "detection", "label_map_file": "voc/labelmap.prototxt"}
    caffetools.convert_annoset("photos", "voc/val.txt", "val_lmdb", **flags)
    assert caffetools.inspect("val_lmdb").boxes.classes == {1: 3, 2: 1}
    caffetools.split("photos", "voc", update=True, labels_file="voc/labelmap.prototxt")


def test_a_group_stays_in_one_part(cli):
    write_images(f"{kind}/{kind}{v}_{f}.png" for kind in "ab" for v in range(5) for f in range(3))
    cli("split", "--group", r"/(\w+)_", "photos", "out")
    parts = listed_parts()
    assert len({(path.partition("_")[0], part) for path, part in parts.items()}) == 10
    assert list(parts.values()).count("val") == 6
    error = cli("split", "--group", r"(a\d)_", "photos", "other", status=1).err
    assert "finds nothing in 'b/b0_0.png'" in error
    assert not Path("other").exists()


@pytest.mark.parametrize("similar", [False, True])
def test_copies_never_leak(similar):
    images = [scenes.scene(seed) for seed in range(10)]
    copies = [
        scenes.jpeg(scenes.halved(image)) if similar else scenes.raw(image) for image in images
    ]
    write_database("db", [*map(scenes.raw, images), *copies])
    caffetools.split("db", "out", similar=similar, fractions=(0.5, 0.5))
    report = caffetools.inspect("out/val", disjoint_from="out/train", similar=similar)
    assert (report.count, report.failures) == (10, [])


def test_look_alikes_that_only_two_parts_alone_reveal_stay_together(monkeypatch):
    monkeypatch.setattr("caffetools._analysis.groups._ORDERS", 1)  # as weak as among a million
    random = np.random.RandomState(0)
    images = [scenes.scene(seed, 48, 48) for seed in range(20)] * 30
    margins = random.randint(0, 7, (600, 4))
    crops = (
        image[a : 48 - b, c : 48 - d] for image, (a, b, c, d) in zip(images, margins, strict=True)
    )
    write_database("db", [scenes.raw(np.ascontiguousarray(crop)) for crop in crops])
    caffetools.split("db", "out", similar=True, fractions=(0.4, 0.3, 0.3))
    for part, other in itertools.combinations(["out/train", "out/val", "out/test"], 2):
        assert caffetools.inspect(part, disjoint_from=other, similar=True).failures == []


def test_a_class_too_small_for_every_part_is_named(cli):
    class_folders(cat=10, yeti=1)
    outcome = cli("split", "photos", "out", "--json")
    assert "'yeti' (not in val)" in outcome.err
    assert outcome.json["small_classes"] == [1]


def test_the_parts_depend_on_the_seed_alone():
    class_folders(cat=20)
    for name, flags in {"a": {"jobs": 1}, "b": {"jobs": 3}, "c": {"seed": 1}}.items():
        caffetools.split("photos", name, **flags)
    assert listed_parts("a") == listed_parts("b") != listed_parts("c")


def test_an_unreadable_image_is_an_error_or_left_out(cli):
    class_folders(cat=10)
    Path("photos/cat/3.png").write_text("no image")
    assert "--max_errors 1 leaves" in cli("split", "photos", "out", status=1).err
    report = cli("split", "photos", "out", "--max_errors=1", "--json").json
    assert report["left_out"] == ["00000003_cat/3.png"]
    assert len(listed_parts()) == 9
    assert "--root names the folder" in cli("split", "out/train.txt", "more", status=1).err


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--fractions=0.8,0.1"], 2, "add up to 1"),
        (["--fractions=80,20"], 2, "add up to 1"),
        (["--fractions=1,0"], 2, "above 0"),
        (["--fractions=0.5,0.5", "--folds=2"], 2, "exclude each other"),
        (["--group=("], 2, "no regular expression"),
        (["--group=cat"], 2, "needs parentheses"),
        (["--group=(cat)"], 1, "val would be empty"),
        (["--folds=6"], 1, "fold5/val would be empty"),
        (["--label_db=photos"], 2, "goes with a database"),
    ],
)
def test_refusals_leave_nothing(cli, flags, status, message):
    class_folders(cat=5)
    assert message in cli("split", "photos", "new/out", *flags, status=status).err
    assert not Path("new").exists()


def test_databases_that_cannot_be_split_alone(cli):
    write_database("same", raw_datums(1) * 9)
    assert "copies stay together" in cli("split", "same", "out", status=1).err
    with caffetools.db.Writer("crnn") as writer:
        writer.put(b"num-samples", b"0")
    assert "cannot be split" in cli("split", "crnn", "out", "--max_errors=9", status=1).err
    write_database("images", raw_datums(9, classes=1))
    assert "pass that as --label_db" in cli("split", "images", "out").err


def test_an_output_never_replaces_the_source(cli):
    write_database("data/train", raw_datums(10))
    before = snapshot("data")
    assert (
        "would replace the input" in cli("split", "data/train", "data", "--overwrite", status=2).err
    )
    cli("split", "data/train", "data/train/parts", status=2)
    assert snapshot("data") == before


def test_the_parts_of_an_archive_are_lists_under_it():
    class_folders(cat=5, dog=5)
    caffetools.split(shutil.make_archive("photos", "zip", "photos"), "out")
    labels = [label for _, label in caffetools.Dataset("out/val.txt", root="photos.zip")]
    assert np.bincount(labels).tolist() == [1, 1]
