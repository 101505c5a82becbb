"""How annotations meet a label map."""

import json

import pytest

from caffetools import FormatError
from caffetools._formats.boxes.annotations import parse_annotation, to_boxes
from caffetools._formats.boxes.coco import CocoFile
from caffetools._formats.boxes.path_index import PathIndex
from caffetools._formats.label_maps import LabelItem, LabelMap, parse_label_map


def label_map(*names):
    """Classes from 1, each as `name` or `name=display_name`."""
    pairs = ((text.split("=")[0], text.split("=")[-1]) for text in names)
    return LabelMap((LabelItem(name, n, shown) for n, (name, shown) in enumerate(pairs, 1)), "map")


def labels(categories, used, classes, drop_unknown=False):
    fields = {
        "images": [{"id": 0, "file_name": "a.jpg"}],
        "categories": [{"id": number, "name": name} for number, name in categories.items()],
        "annotations": [{"image_id": 0, "category_id": n, "bbox": [1, 1, 2, 2]} for n in used],
    }
    annotation = CocoFile("a.json", json.dumps(fields).encode()).annotation(b"a.jpg")
    return [box.label for box in to_boxes(annotation, classes, (9, 9), drop_unknown)[0]]


@pytest.mark.parametrize(
    ("categories", "classes"),
    [
        ({0: "bird", 1: "cat", 2: "dog"}, ["0=cat", "1=dog", "2=fox"]),
        ({0: "bird", 1: "cat", 2: "dog"}, ["cat", "dog"]),
        ({1: "cat", 2: "dog"}, ["cat=dog", "dog=cat"]),
        ({1: "cat", 2: "dog"}, ["1", "2"]),
        ({1: "Hot_dog", 2: "2"}, ["1=hot dog", "2=cat"]),
        ({1: "0", 2: "1"}, ["1=0", "2=1"]),
        ({1: "2", 2: "1"}, ["2", "1"]),
        ({1: "crane", 2: "crane"}, ["1=crane", "2=crane"]),
        ({}, ["1=cat", "2=dog"]),
    ],
)
def test_categories_go_by_name_and_by_id_only_where_no_name_contradicts(categories, classes):
    assert labels(categories, [1, 2], label_map(*classes)) == [1, 2]


def test_an_id_of_another_name_is_an_unknown_class_which_can_be_dropped():
    case = {1: "bird", 2: "dog"}, [1, 2], label_map("1=cat", "2=dog")
    with pytest.raises(FormatError, match="the class 'bird', which is not in map"):
        labels(*case)
    assert labels(*case, drop_unknown=True) == [2]


def test_a_display_name_serves_any_annotation_unless_it_is_ambiguous():
    annotation = parse_annotation(b"dog 1 1 5 5", "txt")
    assert to_boxes(annotation, label_map("17=cat", "18=dog"), (9, 9))[0][0].label == 2
    with pytest.raises(FormatError, match="'dog' may be class 1 or 2 of map"):
        to_boxes(annotation, label_map("17=dog", "18=dog"), (9, 9))


def test_tensorflows_label_map_is_read():
    text = """item {\r\n  id: 1\r\n  name: 'id: card'  # id: 9\r\n}
        item { name: "/m/01" id: 3 display_name: "face" keypoints { id: 0 label: "nose" } }"""
    assert parse_label_map(text, "map").items == [("id: card", 1, "id: card"), ("/m/01", 3, "face")]


def test_a_number_of_thousands_of_digits_is_refused():
    text = '{"images": [{"id": 1, "file_name": "a.jpg"}], "image": {"width": %s}}' % ("9" * 5000)
    with pytest.raises(FormatError, match=r"a\.json is not sound JSON.*digits"):
        CocoFile("a.json", text.encode())
    with pytest.raises(FormatError, match="digits"):
        parse_annotation(text.encode(), "json")


def test_a_coco_file_of_test_images_has_no_boxes(caplog):
    coco = CocoFile("a.json", b'{"images": [{"id": 1, "file_name": "a.jpg"}]}')
    assert coco.annotation(b"a.jpg").things == []
    assert "no `annotations`" in caplog.text


def test_paths_are_matched_by_their_folders():
    index = PathIndex(
        [b"video1/0.jpg", b"video2\\0.jpg", b"0.jpg", b"all/video3/1.jpg", b"x/1.jpg"]
    )
    listed = [b"images/video2/0.jpg", b"./0.jpg", b"video3/1.jpg", b"video4/1.jpg", b"1.jpg"]
    assert [sorted(index.find(path)) for path in listed] == [[1], [2], [3], [], [3, 4]]
