"""convert_annoset, and the lists that make_list writes for it."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from caffetools import convert_annoset, io, proto
from caffetools._cli import gflags, main
from caffetools._formats.label_maps import read_label_map, serialize_label_map, with_background
from caffetools.io._records.boxes import parse_annotated
from tests.support import datums, picture, records, snapshot, turned_jpeg

DETECTION = ("--anno_type=detection", "--label_map_file=map.prototxt")
# From a database that the fork wrote.
KNOWN_START = bytes.fromhex("08 03 10 ac 02 18 ac 02 22")
KNOWN_END = bytes.fromhex(
    "28 ff ff ff ff ff ff ff ff ff 01 38 01 10 00 1a 3a 08 01"
    "12 1a 08 00 12 16 0d 04 13 fd 3e 15 8b 5a 0d 3f 1d 4f 56 0b 3f 25 eb 1f 17 3f 30 00"
    "12 1a 08 01 12 16 0d f4 77 32 3f 15 a3 56 63 3f 1d 3f bb 40 3f 25 0b b7 6f 3f 30 00"
)


def xml(*objects, size=(24, 32)):
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    items = (
        f"<object><name>{o[0]}</name><bndbox>{box.format(*o[1:])}</bndbox></object>"
        for o in objects
    )
    stated = "<size><height>{}</height><width>{}</width></size>".format(*size)
    return f"<annotation>{stated}{''.join(items)}</annotation>"


def put(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def jpeg(seed=0, *size):
    return cv2.imencode(".jpg", picture(seed, *size))[1].tobytes()


def annotated(name="db"):
    return [proto.AnnotatedDatum.FromString(value) for _, value in records(name)]


def boxes(name="db"):
    return [parse_annotated(value) for _, value in records(name)]


@pytest.fixture(autouse=True)
def sample():
    put({"map.prototxt": serialize_label_map(with_background(["cat", "dog"]))})
    put({"r/a.jpg": jpeg(0), "r/a.xml": xml(("dog", 8, 6, 16, 12), ("cat", 0, 0, 32, 24))})
    put(
        {"r/my b.jpg": jpeg(1), "r/my b.xml": xml(), "list.txt": "a.jpg a.xml\nmy b.jpg my b.xml\n"}
    )


@pytest.fixture
def annoset(cli):
    def invoke(*flags, root="r", listing="list.txt", to="db", status=0):
        return cli("convert_annoset", *flags, root, listing, to, status=status)

    return invoke


def test_the_forks_script_gets_the_forks_bytes():
    objects = ("cat", 346, 217, 381, 232), ("cat", 488, 349, 527, 368)
    put({"r/a.jpg": jpeg(0, 393, 700), "r/a.xml": xml(*objects, size=(393, 700))})
    flags = (
        "--anno_type=detection --label_type=xml --label_map_file=map.prototxt --check_label=True "
        "--min_dim=0 --max_dim=0 --resize_height=300 --resize_width=300 --backend=lmdb "
        "--shuffle=False --check_size=False --encode_type=jpg --encoded=True --gray=False"
    )
    arguments = [*flags.split(), "r/", "list.txt", "db"]
    assert main.run(gflags.front("convert_annoset"), arguments, gflags.GlogConsole(), "x") == 0
    key, value = records("db")[0]
    stored = annotated()[0].datum.data
    assert (
        stored == cv2.imencode(".jpg", cv2.resize(cv2.imread("r/a.jpg"), (300, 300)))[1].tobytes()
    )
    assert key == b"00000000_a.jpg"
    assert value.endswith(stored + KNOWN_END)
    assert value.index(KNOWN_START) in (3, 4)  # after the Datum's tag and length


def test_the_three_types_and_a_whole_coco_file_give_the_same_boxes(annoset):
    assert annoset(*DETECTION, "--encoded").err == ""
    assert boxes() == [((2, 0.25, 0.25, 0.5, 0.5, False), (1, 0, 0, 1, 1, False)), ()]
    assert annotated()[0].datum.data == jpeg(0)
    things = [
        {"category_id": "dog", "bbox": [8, 6, 8, 6]},
        {"category_id": "cat", "bbox": [0, 0, 32, 24]},
    ]
    coco = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(("a.jpg", "my b.jpg"))],
        "categories": [{"id": 17, "name": "cat"}, {"id": 18, "name": "dog"}],
        "annotations": [t | {"image_id": 0, "category_id": 18 - n} for n, t in enumerate(things)],
    }
    put({"r/a.json": json.dumps({"annotation": things}), "r/my b.json": '{"annotation": []}'})
    put({"r/a.txt": "2 8 6 16 12\n1 0 0 32 24\n", "r/my b.txt": "", "r/all.json": json.dumps(coco)})
    for kind in ("json", "txt"):
        put({"list.txt": f"a.jpg a.{kind}\nmy b.jpg my b.{kind}\n"})
        annoset(*DETECTION, "--encoded", "--label_type", kind, to=kind)
    put({"list.txt": "a.jpg all.json\nmy b.jpg all.json\n"})
    annoset(*DETECTION, "--encoded", to="named")
    annoset(DETECTION[0], "--encoded", listing="r/all.json", to="whole")
    shutil.make_archive("r", "tar", "r")
    annoset(
        *DETECTION, "--encoded", "--shards=2", root="r.tar", listing="r.tar/all.json", to="packed"
    )
    annoset(*DETECTION, "--encoded", root="r.tar", to="inside")
    for name in ("json", "txt", "named", "whole", "packed", "inside"):
        assert records(name) == records("db"), name


def test_renumbered_categories_are_named_and_their_map_can_be_had(annoset, cli):
    def coco(*ids):
        fields = {
            "images": [{"id": 0, "file_name": "a.jpg"}],
            "categories": [{"id": number, "name": f"c{number}"} for number in ids],
            "annotations": [{"image_id": 0, "category_id": ids[-1], "bbox": [8, 6, 8, 6]}],
        }
        return json.dumps(fields)

    put({"gaps.json": coco(1, 3, 18), "dense.json": coco(1, 2)})
    assert annoset(DETECTION[0], listing="dense.json", to="dense").err == ""
    assert "renumbered: 3 to 2, 18 to 3." in annoset(DETECTION[0], listing="gaps.json").err
    cli("create_label_map", "gaps.json", "map.prototxt")
    assert read_label_map("map.prototxt").items[2:] == [("3", 2, "c3"), ("18", 3, "c18")]
    assert annoset(*DETECTION, listing="gaps.json", to="mapped").err == ""
    assert records("mapped") == records("db")


def test_an_exported_coco_file_keeps_its_labels_though_a_class_is_absent(annoset, cli):
    put({"r/a.xml": xml(("dog", 8, 6, 16, 12))})
    annoset(*DETECTION, "--encoded")
    cli("export", "db", "out")
    done = annoset(DETECTION[0], "--encoded", root="out", listing="out/annotations.json", to="back")
    assert (boxes("back"), done.err) == (boxes("db"), "")


def test_classification_wraps_the_datum_that_convert_imageset_writes(annoset, cli):
    put({"list.txt": "a.jpg 3\n"})
    annoset("--label_map_file=")
    cli("convert_imageset", "r", "list.txt", "plain")
    assert annotated() == [proto.AnnotatedDatum(datum=datums("plain")[0])]


@pytest.mark.parametrize(
    ("min_dim", "max_dim", "factor"),
    [(37, 0, 37 / 24), (10, 0, 1), (0, 21, 21 / 32), (48, 50, 50 / 32)],
)
def test_min_dim_and_max_dim_scale_by_a_float_and_win(min_dim, max_dim, factor):
    flags = {"anno_type": "detection", "label_map_file": "map.prototxt"}
    sizes = {"min_dim": min_dim, "max_dim": max_dim, "resize_height": 8, "resize_width": 8}
    convert_annoset("r", "list.txt", "db", **flags, **sizes)
    factor = float(np.float32(factor))
    expected = cv2.resize(cv2.imread("r/a.jpg"), None, fx=factor, fy=factor)
    np.testing.assert_array_equal(io.datum_to_image(annotated()[0].datum), expected)
    assert boxes()[0][0] == (2, 0.25, 0.25, 0.5, 0.5, False)


def test_bad_annotations_reject_the_line_and_doubtful_ones_warn(annoset):
    put({"r/bird.xml": xml(("cat", 1, 1, 5, 5), ("bird", 1, 1, 5, 5))})
    put({"r/odd.xml": xml(("cat", 9, 1, 5, 5), ("cat", 1, 1, 1, 5), ("dog", 1.5, 1, 40, 5))})
    put({"r/turned.jpg": turned_jpeg(picture(0))})
    put({"list.txt": "a.jpg absent.xml\na.jpg bird.xml\na.jpg odd.xml\nturned.jpg a.xml\n"})
    done = annoset(*DETECTION, "--encoded", "--rejects=bad", "--max_errors=2", "--json")
    assert [done.json[name] for name in ("count", "skipped", "doubtful")] == [2, 2, 2]
    assert Path("bad").read_text().splitlines() == [
        "1\ta.jpg\tits annotation absent.xml: no such file",
        "2\ta.jpg\tits annotation bird.xml: "
        "object 2 has the class 'bird', which is not in map.prototxt",
    ]
    for warning in (
        "list.txt:3: a.jpg: its annotation odd.xml: object 1 ('cat' at 9, 1, 5, 5) is inverted",
        "object 2 ('cat' at 1, 1, 1, 5) is empty",
        "object 3 ('dog' at 1.5, 1, 40, 5) is outside the image",
        "it states width 32 and height 24, but the image has width 24 and height 32, as if EXIF",
        "turned.jpg: the image is stored without its EXIF rotation",
    ):
        assert warning in done.err
    assert boxes()[0][2][1:4:2] == (1.5 / 32, 1.25)


@pytest.mark.parametrize(
    ("flags", "status", "error"),
    [
        (DETECTION[:1], 2, "needs --label_map_file"),
        ((), 1, "convert_annoset --anno_type detection takes"),
        ((*DETECTION, "--label_type=txt"), 1, "Pass --label_type xml"),
        ((*DETECTION, "--mean_file=map.prototxt"), 2, "would replace the input"),
        (
            (*DETECTION, "--resize_height=8", "--resize_width=8", "--resize_mode=crop"),
            2,
            "misplaced",
        ),
    ],
)
def test_wrong_flags_are_named(annoset, flags, status, error):
    assert error in annoset(*flags, status=status).err


@pytest.mark.parametrize("flags", [(), ("--encoded",), ("--max_dim=16", "--fast_decode")])
def test_new_boxes_or_classes_cost_no_decoding_under_update(annoset, flags):
    put(
        {
            "r/my b.jpg": turned_jpeg(picture(1)),
            "r/my b.xml": xml(("cat", 6, 8, 12, 16), size=(32, 24)),
        }
    )
    annoset(*DETECTION, *flags, "--update")
    for change in (
        {"r/a.xml": xml(("cat", 1, 2, 3, 4))},
        {"map.prototxt": serialize_label_map(with_background(["dog", "cat"]))},
    ):
        put(change)
        assert annoset(*DETECTION, *flags, "--update", "--json").json["reused"] == 2
        annoset(*DETECTION, *flags, "--overwrite", to="fresh")
        assert records("db") == records("fresh")
    assert boxes()[1] == ((2, 0.25, 0.25, 0.5, 0.5, False),)


def test_a_finished_shard_notices_a_changed_annotation(annoset):
    annoset(*DETECTION, "--shards=2")
    put({"r/my b.xml": xml(("cat", 0, 0, 32, 24))})
    assert annoset(*DETECTION, "--shards=2").err.count("converted again") == 1
    assert len(boxes()[1]) == 1


def test_make_list_pairs_images_with_the_xml_files_beside_them(annoset, cli):
    put({"r/lone.jpg": jpeg()})
    done = cli("make_list", DETECTION[0], "--val_fraction=0.5", "--json", "r", "lists")
    assert (done.json["lists"], done.json["skipped"]) == ({"train.txt": 1, "val.txt": 1}, 1)
    lines = Path("lists/train.txt").read_text() + Path("lists/val.txt").read_text()
    assert sorted(lines.splitlines()) == Path("list.txt").read_text().splitlines()
    assert Path("lists/labelmap.prototxt").read_bytes() == Path("map.prototxt").read_bytes()
    put({"names.txt": "__background__\ndog\ncat\nbird\n", "few.txt": "dog\n"})
    cli("make_list", DETECTION[0], "--labels_file=names.txt", "r", "named")
    assert read_label_map("named/labelmap.prototxt").items == with_background(
        ["dog", "cat", "bird"]
    )
    error = cli("make_list", DETECTION[0], "--labels_file=few.txt", "r", "few", status=1).err
    assert "few.txt lacks the classes cat" in error


def test_make_list_keeps_the_splits_of_voc(annoset, cli):
    for n in range(4):
        put({f"v/VOC2007/JPEGImages/{n}.jpg": jpeg(n)})
        put({f"v/VOC2007/Annotations/{n}.xml": xml(("cat", 1, 1, 9, 9))})
    put(
        {
            "v/VOC2007/ImageSets/Main/trainval.txt": "0\n1\n",
            "v/VOC2007/ImageSets/Main/test.txt": "2\n",
        }
    )
    done = cli("make_list", DETECTION[0], "v", "lists")
    assert "in none of the splits: VOC2007/JPEGImages/3.jpg" in done.err
    assert "trainval.txt: 2 images" in done.out
    assert "the splits trainval, test" in cli("copy", "v/VOC2007", "pooled", status=2).err
    line = "VOC2007/JPEGImages/2.jpg VOC2007/Annotations/2.xml\n"
    assert Path("lists/test.txt").read_text() == line
    flags = DETECTION[0], "--label_map_file=lists/labelmap.prototxt"
    cli("make_list", DETECTION[0], shutil.make_archive("v", "gztar", "v"), "packed")
    assert sorted(snapshot("packed").values()) == sorted(snapshot("lists").values())
    annoset(*flags, root="v.tar.gz", listing="lists/trainval.txt")
    assert len(boxes()) == 2
