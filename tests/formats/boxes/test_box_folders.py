"""Folders for detection as people download them: as sources, and through make_list."""

import shutil
from pathlib import Path

import pytest

import caffetools
from caffetools import FormatError
from caffetools._formats.label_maps import read_label_map
from caffetools.io._records.boxes import parse_annotated
from tests.formats.box_samples import CORNERS, coco, put, voc, yolo
from tests.support import picture, records, turned_jpeg

TABLE = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
NAMES = "names: [cat, dog, fox]\n"
# In each, `a` in train has a cat, a dog and a fox, and `b` in val has a fox.
LAYOUTS = {
    "VOC from CVAT": {
        "JPEGImages/a.jpg": None,
        "JPEGImages/b.jpg": None,
        "SegmentationClass/a.png": None,
        "Annotations/a.xml": voc("cat", "dog", "fox"),
        "Annotations/b.xml": voc("fox"),
        "ImageSets/Main/Train.txt": "a\r\n",
        "ImageSets/Main/Validation.txt": "b.jpg\n".encode("utf-16"),
        "ImageSets/Main/cat_Train.txt": "a  1\n",
    },
    "VOC from Roboflow": {
        "train/a.jpg": None,
        "train/a.xml": voc("cat", "dog", "fox"),
        "valid/b.jpg": None,
        "valid/b.xml": voc("fox"),
    },
    "YOLO from Roboflow": {
        "data.yaml": f"train: ../train/images\nval: ../valid/images\nnc: 3\n{NAMES}",
        "train/images/a.jpg": None,
        "train/labels/a.txt": yolo(0, 1, 2),
        "valid/images/b.jpg": None,
        "valid/labels/b.txt": yolo(2),
    },
    "YOLO from another machine": {
        "pets.yml": "path: C:\\pets\ntrain: [images\\one]\nval: val.txt\ntest:\n"
        "names:\n  0: cat\n  2: fox\n  1: dog\n",
        "hyp.yaml": "lr0: 0.01\n",
        "val.txt": "./images/two/b.jpg\n",
        "images/one/a.jpg": None,
        "labels/one/a.txt": yolo(0, 1, 2),
        "labels/one/classes.txt": "stale\n",
        "images/two/b.jpg": None,
        "labels/two/b.txt": yolo(2),
    },
    "Darknet from CVAT": {
        "obj.data": "classes = 3\ntrain = data/train.txt\nvalid = data/valid.txt\n"
        "names = data/obj.names\n",
        "obj.names": "cat\r\ndog\r\nfox\r\n\r\n",
        "train.txt": "data/obj_train_data/a.jpg\n",
        "valid.txt": "data/obj_valid_data/b.jpg\n",
        "obj_train_data/a.jpg": None,
        "obj_train_data/a.txt": yolo(0, 1, 2),
        "obj_valid_data/b.jpg": None,
        "obj_valid_data/b.txt": yolo(2),
    },
    "COCO from Roboflow": {
        "train/a.jpg": None,
        "train/_annotations.coco.json": coco({1: "cat", 2: "dog", 3: "fox"}, a=[1, 2, 3]),
        "valid/b.jpg": None,
        "valid/_annotations.coco.json": coco({0: "fox"}, b=[0]),
    },
    "COCO's own": {
        "train2017/a.jpg": None,
        "val2017/b.jpg": None,
        "annotations/instances_train2017.json": coco({1: "cat", 5: "dog", 9: "fox"}, a=[1, 5, 9]),
        "annotations/instances_val2017.json": coco({1: "cat", 5: "dog", 9: "fox"}, b=[9]),
        "annotations/person_keypoints_val2017.json": coco({1: "person"}, b=[1]),
    },
    "tables from Roboflow": {
        "train/a.jpg": None,
        "train/_annotations.csv": TABLE
        + "".join(f"a.jpg,32,24,{name},8,6,24,12\n" for name in ("cat", "dog", "fox")),
        "valid/b.jpg": None,
        "valid/_annotations.csv": TABLE + "b.jpg,32,24,fox,8,6,24,12\n",
    },
}


def put_in(folder, files):
    put({f"{folder}/{name}": content for name, content in files.items()})


def lines(path):
    return sorted(Path(path).read_text().splitlines())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_keeps_its_splits_and_its_names(layout, cli):
    put_in("pets", LAYOUTS[layout])
    assert "the splits train, val" in cli("copy", "pets", "db", status=2).err
    assert cli("copy", "--split=val", "pets", "db").err == ""
    assert [parse_annotated(value) for _, value in records("db")] == [((3, *CORNERS, False),)]
    packed = shutil.make_archive("packed", "zip", ".", "pets")
    dataset = caffetools.Dataset(packed, split="train", boxes=True)
    assert dataset.classes == ["background", "cat", "dog", "fox"]
    assert dataset[0][1]["labels"].tolist() == [1, 2, 3]

    made = cli("make_list", "--anno_type=detection", "--json", "pets", "lists").json
    assert made["lists"] == {"train.txt": 1, "val.txt": 1}
    assert made["classes"][2] == {"label": 3, "name": "fox", "train": 1, "val": 1}
    flags = ["--label_map_file=lists/labelmap.prototxt", f"--label_type={made['label_type']}"]
    cli(
        "convert_annoset",
        "--anno_type=detection",
        "--encoded",
        *flags,
        "pets",
        "lists/val.txt",
        "b",
    )
    cli("convert_annoset", "--split=val", "--encoded", "pets", "pets", "direct")
    assert records("b") == records("direct") == records("db")


def test_voc_years_keep_their_own_images_and_sets(cli):
    for year in ("kit/2007", "kit/2012"):
        for stem in "ab":
            put(
                {f"{year}/JPEGImages/{stem}.jpg": None, f"{year}/Annotations/{stem}.xml": voc(stem)}
            )
        put_in(f"{year}/ImageSets/Main", {"trainval.txt": "b\n", "night.txt": "a\n"})
    assert cli("make_list", "kit", "lists").err == ""
    pair = "{0}/JPEGImages/{1}.jpg {0}/Annotations/{1}.xml"
    assert lines("lists/trainval.txt") == [pair.format(year, "b") for year in (2007, 2012)]
    assert lines("lists/night.txt") == [pair.format(year, "a") for year in (2007, 2012)]


def test_frames_of_one_name_are_matched_by_their_paths(cli):
    for video in range(1, 4):
        put({f"v/JPEGImages/video{video}/frame_0.jpg": None})
        put({f"v/Annotations/video{video}/frame_0.xml": voc("cat")})
    put({"v/JPEGImages/video1/frame_1.jpg": None, "v/Annotations/video2/frame_1.xml": voc("cat")})
    put_in("v/ImageSets/Main", {"train.txt": "video1/frame_0\nframe_0\n"})
    put_in("v/ImageSets/Main", {"test.txt": "video2\\frame_0\n"})
    warnings = cli("make_list", "--anno_type=detection", "v", "lists").err
    assert lines("lists/train.txt") == [
        "JPEGImages/video1/frame_0.jpg Annotations/video1/frame_0.xml"
    ]
    assert lines("lists/test.txt") == [
        "JPEGImages/video2/frame_0.jpg Annotations/video2/frame_0.xml"
    ]
    assert "several images have that name: frame_0" in warnings
    assert "no images have its name: Annotations/video2/frame_1.xml" in warnings
    assert "none of the splits: JPEGImages/video3/frame_0.jpg" in warnings
    assert caffetools.compute_image_mean("v").count == 2


def test_files_without_a_partner_are_named(cli):
    put_in("x", {"a.jpg": None, "a.xml": voc(), "lone.png": None, "orphan.xml": voc()})
    done = cli("make_list", "--anno_type=detection", "--json", "x", "lists")
    assert (done.json["train"], done.json["skipped"]) == (1, 2)
    assert "lone.png" in done.err
    assert "orphan.xml" in done.err


def test_class_folders_win_over_the_annotations_in_them():
    put_in("x", {"cat/a.jpg": None, "cat/a.xml": voc("cat"), "dog/b.jpg": None})
    assert caffetools.Dataset("x").targets.tolist() == [0, 1]


def test_yolos_names_stay_text_and_a_missing_file_is_no_object(cli):
    put_in("y", {"data.yaml": "names: [no, 007, a, a]\n", "images/none.jpg": None})
    put_in("y", {"images/a.jpg": None, "labels/a.txt": yolo(3), "labels/gone.txt": yolo(0)})
    dataset = caffetools.Dataset("y", boxes=True)
    assert dataset.classes == ["background", "no", "007", "a", "a (3)"]
    assert [target["labels"].tolist() for _, target in dataset] == [[4], []]
    assert "without an image: labels/gone.txt" in cli("make_list", "y", "lists").err


def test_a_split_that_data_yaml_forgets_is_kept_and_one_that_is_missing_is_named(cli):
    config = "train: train/images\nval: valid/images\n" + NAMES
    put_in("y", {"data.yaml": config, "train/images/a.jpg": None, "train/labels/a.txt": yolo(0)})
    put_in("y", {"test/images/b.jpg": None})
    done = cli("make_list", "--json", "y", "lists")
    assert done.json["lists"] == {"train.txt": 1, "test.txt": 1}
    assert "its val has no images at valid/images" in done.err
    assert "test/labels/ has no label files" in done.err


def test_yolo_without_names_numbers_class_k_as_k_plus_one(cli):
    put_in("y", {"images/a.jpg": None, "labels/a.txt": yolo(1)})
    assert "named by their numbers" in cli("make_list", "y", "lists").err
    assert read_label_map("lists/labelmap.prototxt").items[1:] == [("0", 1, "0"), ("1", 2, "1")]
    put({"names.txt": "cat\ndog\n"})
    named = caffetools.make_list("y", "named", labels_file="names.txt").classes
    assert [(found.name, found.train) for found in named] == [("cat", 0), ("dog", 1)]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("labels/a.txt", "0 .1 .1 .5 .1 .5 .5\n", r"a\.txt: line 1 has 6 coordinates: a polygon"),
        ("labels/a.txt", "0 8 6 24 12\n", r"a\.txt: line 1 holds pixels"),
        ("labels/a.txt", yolo(3), r"a\.txt: its class 3 has no name in data\.yaml"),
        ("data.yaml", "nc: 2\n" + NAMES, "3 names, but its nc is 2"),
        ("data.yaml", "nc: 2\nnames: [cat, dog\n", r"data\.yaml:\d is not sound YAML"),
        ("data.yaml", "names: !!python/tuple [cat]\n", "not sound YAML"),
        ("data.yaml", "names: [[cat]]\n", "must list the classes"),
    ],
)
def test_a_bad_yolo_file_is_named_and_nothing_is_written(name, text, cause):
    put_in("y", {"data.yaml": NAMES, "images/a.jpg": None, "labels/a.txt": yolo(0), name: text})
    with pytest.raises(FormatError, match=cause):
        caffetools.make_list("y", "lists", anno_type="detection")
    assert not Path("lists").exists()


def test_a_turned_photo_is_stored_upright_under_its_boxes(cli):
    put_in("y", {"images/a.jpg": turned_jpeg(picture(0, 32, 24)), "labels/a.txt": yolo(0)})
    cli("copy", "y", "db")
    for source in ("y", "db"):
        image, target = caffetools.Dataset(source, boxes=True)[0]
        assert (image.shape, target["boxes"].tolist()) == ((3, 24, 32), [[8, 6, 24, 12]])
