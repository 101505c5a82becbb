"""transform --prototxt. Caffe's own reading of modern, V1 and V0 nets is in test_against_caffe."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from caffetools import io
from tests.support import picture, raw_datums, write_database

NET = """
layer { name: "a" type: "Data" top: "data" include { phase: TRAIN }
        transform_param { crop_size: 5 mirror: true mean_value: 1 mean_value: 2 mean_value: 3 } }
layer { name: "b" type: "Data" top: "data" include { phase: TEST }
        transform_param { crop_size: 6 mean_file: "mean" } data_param { source: "x" } }
layer { name: "fork" type: "Normalize" norm_param { across_spatial: false } }
"""


@pytest.fixture
def read(cli):
    write_database("db", raw_datums(2))
    io.write_mean("mean", np.ones((3, 8, 10)))

    def invoke(text, *flags, source="db", status=0):
        Path("net.prototxt").write_bytes(text if isinstance(text, bytes) else text.encode())
        arguments = ["--prototxt", "net.prototxt", "--json", *flags, source, "out.npy"]
        return cli("transform", *arguments, status=status)

    return invoke


def test_the_phase_chooses_the_layer(read):
    test, train = read(NET), read(NET, "--phase", "TRAIN")
    assert test.json["transform_param"] == {"phase": "test", "crop_size": 6, "mean_file": "mean"}
    assert train.json["transform_param"]["mean_value"] == [1, 2, 3]
    assert (test.err, test.json["ignored"]) == ("", [])


def test_flags_override_it_and_replace_its_kind_of_mean(read):
    flags = ["--phase=train", "--crop_size=0", "--no_mirror", "--mean_file=mean"]
    expected = {"phase": "train", "crop_size": 0, "mirror": False, "mean_file": "mean"}
    assert read(NET, *flags).json["transform_param"] == expected


@pytest.mark.parametrize(
    "text",
    [
        b"crop_size: 4",
        b"transform_param { crop_size: 4 }",
        b"\xef\xbb\xbftransform_param: <\r\n crop_size: 4, # \xb2\xc3\xbc\xf4\r\n>",
        b"layers { type: FORK_DATA transform_param { crop_size: 4 } }",
        b'layer { type: "Data" include { stage: "val" } transform_param { crop_size: 4 } }',
        b"""state { level: 2 } layer { type: "Data" include { max_level: 1 } }
            layer { type: "Data" exclude { phase: TRAIN } transform_param { crop_size: 4 } }""",
    ],
)
def test_forms_that_people_write(read, text):
    assert read(text).json["shape"] == [3, 4, 4]


@pytest.mark.parametrize(
    ("text", "ignored"),
    [
        ("scale: 2 crop_sze: 4", "crop_sze"),
        ("transform_param { resize_param { height: 3 } }", "transform_param.resize_param"),
        ('layer { type: "Data" transfrom_param { scale: 2 } }', "transfrom_param"),
        ('layer { type: "Data" data_param { scale: 2 } }', "data_param.scale"),
        ('layer { type: "Data" data_param { rand_skip: 9 } }', "data_param.rand_skip"),
        (
            "layers { type: IMAGE_DATA image_data_param { shuffle: true } }",
            "image_data_param.shuffle",
        ),
    ],
)
def test_a_field_that_is_not_applied_is_named_even_when_quiet(read, text, ignored):
    outcome = read(text, "--quiet")
    assert outcome.json["ignored"] == [ignored]
    assert f"not applied: {ignored}." in outcome.err


def test_an_image_data_layer_resizes_files_but_no_database(read):
    text = 'layer { type: "ImageData" image_data_param { new_height: 12 new_width: 16 } }'
    assert read(text).json["ignored"] == ["new_height", "new_width"]
    cv2.imwrite("a.png", picture(0))
    read(text, "--interpolation=nearest", source="a.png")
    assert np.array_equal(np.load("out.npy")[0], picture(0)[::2, ::2].transpose(2, 0, 1))


def test_root_folder_is_the_default_root_of_a_list(read):
    text = 'layer { type: "ImageData" image_data_param { root_folder: "%s" } }'
    Path("photos").mkdir()
    cv2.imwrite("photos/a.png", picture(0))
    Path("list.txt").write_text("a.png 0\n")
    assert read(text % "photos/", source="list.txt").json["count"] == 1
    assert "root_folder E:/, which does not" in read(text % "E:/", source="list.txt", status=1).err
    assert read(text % "E:/", "--root=photos", source="list.txt").json["count"] == 1
    for source in "db", "photos", "photos/a.png":
        assert read(text % "E:/", source=source).err == ""


def test_of_two_data_layers_the_images_are_taken(read):
    outcome = read("""layer { name: "masks" type: "Data" top: "label" }
        layer { name: "images" type: "Data" top: "data" transform_param { scale: 2 } }""")
    assert outcome.json["transform_param"]["scale"] == 2
    assert "using 'images'" in outcome.err


TWO = """
layer { name: "targets" type: "Data" top: "a" transform_param { scale: 3 } }
layer { name: "pictures" type: "Data" top: "b" transform_param { scale: 2 } }
layer { type: "Flatten" bottom: "a" top: "flat" }
layer { type: "BatchNorm" bottom: "b" top: "normed" }
"""


def test_the_images_are_those_that_reach_weights_or_else_both_layers_are_named(read):
    rest = """layer { type: "Convolution" bottom: "normed" top: "conv" }
        layer { type: "EuclideanLoss" bottom: "flat" bottom: "conv" top: "loss" }"""
    assert read(TWO + rest).json["transform_param"]["scale"] == 2
    assert "either of the data layers 'targets' and 'pictures'" in read(TWO, status=1).err
    assert read(TWO.replace("scale: 3", "scale: 2")).json["transform_param"]["scale"] == 2


@pytest.mark.parametrize(
    "text",
    [
        "crop_h: 6 crop_w: 4",
        "transform_param { crop_width: 4 crop_height: 6 crop_size: 0 }",
        'layer { type: "Data" transform_param { crop_h: 6 crop_w: 4 } }',
        "layers { type: DATA transform_param { crop_height: 6 crop_width: 4 } }",
    ],
)
def test_the_rectangles_of_the_forks(read, text):
    outcome = read(text)
    assert (outcome.json["shape"], outcome.json["ignored"], outcome.err) == ([3, 6, 4], [], "")
    by_text = np.load("out.npy")
    assert read("scale: 1", "--crop_size=6,4").json["transform_param"]["crop_size"] == [6, 4]
    assert np.array_equal(np.load("out.npy"), by_text)


def test_crop_size_wins_over_a_rectangle(read):
    outcome = read("crop_size: 5 crop_h: 6 crop_w: 4")
    assert (outcome.json["shape"], outcome.json["ignored"]) == ([3, 5, 5], ["crop_h", "crop_w"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base_lr: 0.1", "neither layers nor a field of transform_param, only base_lr"),
        ('layer { type: "Input" }', "has no data layer. Use the net's training prototxt"),
        ('layer { type: "Data" include { phase: TRAIN } }', "no data layer in the test phase"),
        ('mean_file: "E:/mean"', "names the mean file E:/mean, which does not exist"),
        ("scale: 1\ncrop_size: big", "net.prototxt:2"),
        ("crop_size: 4\ncrop_size: 5", "net.prototxt:2"),
        ("transform_param { scale: 1", "net.prototxt:1"),
        ("crop_h: 4", "only one of crop_h and crop_w"),
        ("crop_h: 4\ncrop_w: 2.5", "net.prototxt:2: crop_w takes a whole number"),
        ("scale: 0,5", "net.prototxt:1"),
        ("a {" * 99, "nests deeper"),
        ("scale: 2".encode("utf-16"), "UTF-16"),
    ],
)
def test_an_unusable_file_is_explained(read, text, message):
    assert message in read(text, status=1).err
    assert not Path("out.npy").exists()
