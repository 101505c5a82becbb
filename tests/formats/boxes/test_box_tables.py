"""Tables with a box a row, and YOLO's lists, through convert_annoset."""

from pathlib import Path

import pytest

from caffetools._formats.label_maps import read_label_map
from caffetools.io._records.boxes import parse_annotated
from tests.formats.box_samples import CORNERS, coco, put, voc, yolo
from tests.support import records

MAP = "--label_map_file=map.pbtxt"
HEADER = "filename,class,xmin,ymin,xmax,ymax\n"


@pytest.fixture(autouse=True)
def sample():
    put({"map.pbtxt": "item { id: 5 name: 'dog' }\nitem { id: 7 name: 'cat' }\n"})
    put({"r/a.jpg": None, "r/b.jpg": None})


def labels(name="db"):
    """Of each image. Every box is in the same place."""
    boxes = [parse_annotated(value) for _, value in records(name)]
    assert {box[1:5] for own in boxes for box in own} == {CORNERS}
    return [[box.label for box in own] for own in boxes]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("filename,width,height,class,xmin,ymin,xmax,ymax\n", "{},32,24,{},8,6,24,12\n"),
        ("\ufeffBoxes\r\n\r\nImage;Label;x_min;y_min;x_max;y_max\r\n", '"{}";{};8.0;6;24;12\r\n'),
        ("", "{},8,6,24,12,{}\n"),
        ("image_name,label_name,bbox_x,bbox_y,bbox_width,bbox_height\n", "./{},{},8,6,16,6\n"),
        ("ImageID\tLabelName\tXMin\tXMax\tYMin\tYMax\n", "{}\t{}\t.25\t.75\t.25\t.5\n"),
        ("path,name,x_center,y_center,w,h\n", "{},{},0.5,0.375,0.5,0.25\n"),
    ],
)
def test_tables_as_tools_write_them(header, row, cli):
    rows = [("a.jpg", "cat"), ("b.jpg", "dog"), ("a.jpg", "dog")]
    put({"boxes.csv": header + "".join(row.format(*cells) for cells in rows)})
    assert cli("convert_annoset", MAP, "r", "boxes.csv", "db").err == ""
    assert labels() == [[7, 5], [5]]
    assert [key for key, _ in records("db")] == [b"00000000_a.jpg", b"00000001_b.jpg"]


def test_a_table_numbers_its_own_classes_and_an_empty_row_is_an_image_without_boxes(cli):
    put({"boxes.csv": HEADER + "a.jpg,dog,8,6,24,12\na.jpg,cat,8,6,24,12\nb.jpg,,,,,\n"})
    assert "cat to 1, dog to 2" in cli("convert_annoset", "r", "boxes.csv", "db").err
    assert labels() == [[2, 1], []]
    cli("create_label_map", "boxes.csv", "own")
    assert [item.name for item in read_label_map("own").items[1:]] == ["cat", "dog"]


def test_columns_can_be_named_and_one_may_give_the_splits(cli):
    put(
        {"t.csv": "photo,pet,by,x1,y1,x2,y2,split\na,5,me,8,6,24,12,train\nb,7,me,8,6,24,12,test\n"}
    )
    flags = [MAP, "--anno_type=detection", "--path_suffix=.jpg", "r", "t.csv", "db"]
    error = cli("convert_annoset", *flags, status=1).err
    assert "--image_column. It may be 'photo', 'pet', 'by'" in error
    flags += ["--image_column=photo", "--label_column=pet"]
    assert "the splits train, test" in cli("convert_annoset", *flags, status=2).err
    cli("convert_annoset", *flags, "--split=test")
    assert labels() == [[7]]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b.jpg,cat,8,six,24,12", "boxes.csv:3: ymin is 'six', not a number"),
        ("b.jpg,,8,6,24,12", "boxes.csv:3: its 'class' is empty"),
        ("b.jpg,cat,8,6", "boxes.csv:3: it has 4 cells"),
    ],
)
def test_a_bad_row_is_named(row, cause, cli):
    put({"boxes.csv": f"{HEADER}a.jpg,cat,8,6,24,12\n{row}\n"})
    assert cause in cli("convert_annoset", MAP, "r", "boxes.csv", "db", status=1).err
    assert not Path("db").exists()


def test_commands_for_plain_lists_say_what_they_were_given(cli):
    put({"boxes.csv": HEADER + "a.jpg,cat,8,6,24,12\n", "y/data.yaml": "names: [cat]\n"})
    assert "a box a row" in cli("convert_imageset", "r", "boxes.csv", "db", status=1).err
    assert "Give its folder, y," in cli("inspect", "y/data.yaml", status=1).err
    put({"pets.csv": "file,breed,age\na.jpg,pug,3\n"})
    error = cli("convert_imageset", "r", "pets.csv", "db", status=1).err
    assert "--label_column" in error
    assert "'file', 'breed', 'age'" in error


def test_yolos_classes_go_by_name_where_there_are_names(cli):
    put({"y/images/a.jpg": None, "y/labels/a.txt": yolo(0, 1), "y/images/none.jpg": None})
    put({"train.txt": "./images/a.jpg\n./images/none.jpg\n"})
    cli("convert_annoset", "--label_type=yolo", "y", "train.txt", "plain")
    assert labels("plain") == [[1, 2], []]
    put({"y/obj.names": "cat\ndog\n"})
    cli("convert_annoset", "--label_type=yolo", MAP, "y", "train.txt", "db")
    assert labels() == [[7, 5], []]


def test_an_unknown_class_is_blamed_and_can_be_dropped(cli):
    put({"r/a.xml": voc("bird", "cat", "bird"), "list.txt": "a.jpg a.xml\n"})
    flags = ["--anno_type=detection", MAP, "r", "list.txt", "db"]
    error = cli("convert_annoset", *flags, status=1).err
    assert "label map lacks the classes bird (1 image)" in error
    assert "--drop_unknown" in error
    assert "could be read" not in error
    done = cli("convert_annoset", "--drop_unknown", "--json", *flags)
    assert (labels(), done.json["unknown_classes"]) == ([[7]], {"bird": 1})


def test_frames_that_one_coco_image_fits_are_named(cli):
    put({"r/v1/a.jpg": None, "r/v2/a.jpg": None, "r/all.json": coco({1: "cat"}, a=[1])})
    put({"list.txt": "v1/a.jpg all.json\nv2/a.jpg all.json\n"})
    done = cli("convert_annoset", "--anno_type=detection", "r", "list.txt", "db")
    assert "v2/a.jpg gets the same boxes as v1/a.jpg" in done.err
