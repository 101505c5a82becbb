import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caffetools import FormatError
from caffetools._formats.boxes.annotations import parse_annotation, to_boxes
from caffetools._formats.boxes.coco import CocoFile, CocoWriter, is_whole_coco
from caffetools._formats.label_maps import LabelMap, with_background
from caffetools.io._records.boxes import parse_annotated
from caffetools.io._records.record import Box
from caffetools.io._records.serializing import serialize_annotated

CLASSES = LabelMap(with_background(["cat", "猫"]), "map")
SIZE = "<size><width>700</width><height>393</height></size>"


def thing(corners=(346, 217, 381, 232), name="cat", more=""):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
    return f"<object><name>{name}</name><bndbox>{box}</bndbox>{more}</object>"


def voc(*things, size=SIZE):
    return f"<annotation>{size}{''.join(things)}</annotation>"


def read(text, label_type="xml", size=(393, 700)):
    file = text if isinstance(text, bytes) else text.encode()
    return to_boxes(parse_annotation(file, label_type), CLASSES, size)


def test_the_bytes_are_those_of_a_published_database():
    boxes, warnings = read(voc(thing(), thing((488, 349, 527, 368))))
    value = serialize_annotated(b"JPEG", (3, 300, 300), boxes)
    start, end = value.split(b"JPEG")
    assert start[2:] == bytes.fromhex("0803 10ac02 18ac02 2204")
    assert end == bytes.fromhex(
        "28ffffffffffffffffff01 3801 1000 1a3a 0801"
        "121a 0800 1216 0d0413fd3e 158b5a0d3f 1d4f560b3f 25eb1f173f 3000"
        "121a 0801 1216 0df477323f 15a356633f 1d3fbb403f 250bb76f3f 3000"
    )
    assert (parse_annotated(value), warnings) == (tuple(boxes), [])


def test_no_boxes_differ_from_a_classification_record():
    pixels = np.zeros((1, 2, 2), np.uint8)
    assert parse_annotated(serialize_annotated(pixels, pixels.shape, [])) == ()
    assert parse_annotated(serialize_annotated(pixels, pixels.shape, None, 3)) is None


def test_the_three_types_agree():
    entry = {"category_id": "cat", "bbox": [346, 217, 35, 15], "iscrowd": 0}
    one = json.dumps({"image": {"height": 393, "width": 700}, "annotation": [entry]})
    assert read(one, "json") == read("1 346 217 381 232\r\n", "txt") == read(voc(thing()))


def test_what_ssd_loses_is_kept():
    part = "<part>" + thing((1, 1, 2, 2))[8:-9] + "</part>"
    (box,), _ = read(voc(thing((48.5, 0, 70, 9), more=f"{part}<difficult>1</difficult>")))
    assert (box.xmin, box.difficult) == (np.float32(48.5) / 700, True)


@pytest.mark.parametrize(
    ("head", "encoding"),
    [
        ("", "utf-8-sig"),
        ('<?xml version="1.0" encoding="utf-16"?>', "utf-16"),
        ('\r\n<?xml version="1.0" encoding="utf-16"?>', "utf-8"),
        ("<?xml version='1.0' encoding='gb2312'?>\r\n", "gbk"),
    ],
)
def test_xml_as_editors_save_it(head, encoding):
    text = voc(thing(name="\r\n\t猫 "))
    assert read((head + text).encode(encoding)) == read(voc(thing(name="猫")))


@pytest.mark.parametrize(
    ("text", "size", "warning"),
    [
        (voc(thing((9, 9, 5, 20))), (393, 700), "object 1 ('cat' at 9, 9, 5, 20) is inverted"),
        (
            voc(thing(), thing((9, 9, 9, 20))),
            (393, 700),
            "object 2 ('cat' at 9, 9, 9, 20) is empty",
        ),
        (voc(thing((9, 9, 701, 20))), (393, 700), "is outside the image"),
        (voc(thing()), (700, 393), "but the image has width 393 and height 700, as if EXIF"),
        (voc(thing(), size=SIZE.replace("700", "0")), (393, 700), "the image's own is used"),
    ],
)
def test_doubtful_boxes_are_named_and_kept(text, size, warning):
    boxes, (found,) = read(text, size=size)
    assert warning in found
    assert len(boxes) == text.count("<object>")


@pytest.mark.parametrize(
    ("text", "label_type", "cause"),
    [
        (voc(thing(name="dog")), "xml", "object 1 has the class 'dog', which is not in map"),
        (voc(thing(("1,5", 1, 2, 2))), "xml", "<xmin> is '1,5', not a number"),
        (voc(thing())[:-5], "xml", "not well-formed"),
        ('<!DOCTYPE a [<!ENTITY b SYSTEM "c">]>' + voc(), "xml", "entities"),
        (voc(f"<objects>{thing()}</objects>"), "xml", "not directly under"),
        (voc(thing()), "json", "Pass --label_type xml"),
        ('{"annotation": [{"category_id": 1}]}', "json", "needs a category_id, and a bbox"),
        ("1 0.5 0.5 0.2 0.1", "txt", "YOLO"),
        ("7 1 1 5 5", "txt", "label 7"),
    ],
)
def test_bad_annotations_name_their_cause(text, label_type, cause):
    with pytest.raises(FormatError, match=cause):
        read(text, label_type)


shares = st.floats(0, 1, width=32, allow_subnormal=False).map(lambda x: x if x > 1e-6 else 0.0)


@given(st.lists(st.builds(Box, st.integers(1, 3), shares, shares, shares, shares, st.booleans())))
def test_a_written_coco_file_gives_the_same_boxes_back(tmp_path_factory, boxes):
    path, content = tmp_path_factory.mktemp("coco") / "all.json", io.BytesIO()
    writer = CocoWriter(content, {1: "2", 2: "cat"})
    writer.add("a/1.jpg", 393, 700, boxes)
    writer.add("b/1.jpg", 5, 5, [])
    writer.finish()
    path.write_bytes(content.getvalue())
    coco, label_map = CocoFile(path), LabelMap(writer.label_items(), "map")
    assert is_whole_coco(path.read_bytes())
    assert to_boxes(coco.annotation(b"images/a/1.jpg"), label_map, (393, 700))[0] == boxes
    with pytest.raises(FormatError, match="several images of this name"):
        coco.annotation(b"1.jpg")


@pytest.mark.parametrize("name", ["a\0.jpg", "\ud800.jpg"])
def test_a_coco_name_that_is_not_text_is_refused(name):
    fields = {"images": [{"id": 1, "file_name": name}], "annotations": []}
    with pytest.raises(FormatError, match="which is not text"):
        CocoFile("a.json", json.dumps(fields).encode())


def test_an_impossible_encoding_or_size_is_named():
    with pytest.raises(FormatError, match="idna"):
        parse_annotation(b'<?xml version="1.0" encoding="idna"?><annotation/>', "xml")
    tiny = parse_annotation(b'{"image": {"height": 1e-300, "width": 5}}', "json")
    assert "the image's own is used" in to_boxes(tiny, None, (4, 5))[1][0]
