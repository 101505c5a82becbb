"""What inspect says of a solver, a net and a caffemodel, beyond Caffe's verdict."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import caffetools
from caffetools import db, io, proto
from tests.analysis.project import changes
from tests.analysis.project.changes import SHAPE, data, edit, labelled, net
from tests.analysis.project.projects import sound
from tests.jobs.scenes import detection, scene
from tests.nets.tiny import TinyNet
from tests.support import picture, raw_datums, write_database

DEPLOY = 'input: "data" input_dim: [2, 3, 8, 8]' + changes.CONVOLUTION
SSD = """
layer { name: "data" type: "AnnotatedData" top: "data" top: "label"
        transform_param { resize_param { height: 8 width: 8 } distort_param { hue_prob: 0.5 } }
        data_param { source: "boxes" batch_size: 2 backend: LMDB } }
layer { name: "conf" type: "Convolution" bottom: "data" top: "conf"
        convolution_param { num_output: 3 kernel_size: 1 } }
layer { name: "priors" type: "PriorBox" bottom: "conf" bottom: "data" top: "priors"
        prior_box_param { min_size: 2 } }
layer { name: "loss" type: "MultiBoxLoss" bottom: ["conf", "conf", "priors", "label"] top: "loss"
        multibox_loss_param { num_classes: 3 } }
"""


def rows(report, *fields, net=0):
    return [[row[field] for field in fields] for row in report["nets"][net]["layers"]]


def test_a_solver_is_described_with_its_nets_data_and_weights(cli):
    flags = sound(changes.weights(fc=None, old_fc=[(9, 48), (9,)])).write()
    assert cli("inspect", "solver.prototxt", *flags).out.splitlines()[:14] == [
        "solver.prototxt: a solver of 2 nets",
        "net.prototxt: the TRAIN net, 6 layers",
        "  layer  type             shape       parameters  multiply-adds",
        "  data   Data             4×3×8×8, 4",
        "  conv   Convolution      4×3×8×8             84          5,184  loaded",
        "  relu   ReLU             4×3×8×8",
        "  pool   Pooling          4×3×4×4",
        "  fc     InnerProduct     4×3                147            144  filler",
        "  loss   SoftmaxWithLoss  1",
        "  total     231 parameters, 5,328 multiply-adds an image",
        "  data      train_db: 12 records, in batches of 4",
        "  weights   loaded: 1 of 2 layers",
        "            left at their fillers: fc",
        "            only in the caffemodel: old_fc",
    ]
    report = cli("inspect", "--json", "net.prototxt").json
    assert [(each["phase"], each["data"][0]["count"]) for each in report["nets"]] == [
        ("train", 12),
        ("test", 8),
    ]


def test_weights_of_another_shape_fail_and_missing_ones_spoil_a_deploy_net(cli):
    tiny = TinyNet()
    edit("deploy.prototxt", 'name: "conv"', 'name: "conv1"')
    edit("deploy.prototxt", "num_output: 7", "num_output: 5")
    report = cli("inspect", "--json", tiny.files[0], "--weights", tiny.files[1], status=1).json
    assert rows(report, "weights") == [[None], ["filler"], [None], ["other shape"], [None]]
    assert report["problem_names"] == ["unloaded_weights"]
    assert "needs weights of 5×72 and 5, but net.caffemodel has 7×72 and 7" in report["failures"][0]


def test_a_caffemodel_gives_its_weights_and_with_its_settings_its_shapes(cli):
    TinyNet()
    os.rename("net.caffemodel", "no_extension")
    report = cli("inspect", "--json", "no_extension").json
    assert rows(report, "name", "parameters", "shapes") == [["conv", 8, []], ["fc", 511, []]]
    Path("deploy.prototxt").write_text(DEPLOY)
    whole = io.read_proto_text("deploy.prototxt", proto.NetParameter)
    whole.layer[0].blobs.extend(map(io.array_to_blob, [np.ones((3, 3, 3, 3)), [1, 2, np.nan]]))
    io.write_proto_binary("whole.caffemodel", whole)
    report = cli("inspect", "--json", "whole.caffemodel").json
    assert rows(report, "shapes", "multiply_adds")[1] == [[[2, 3, 8, 8]], 5184]
    assert report["problem_names"] == ["non_finite_weights"]


def test_paths_that_start_from_another_folder(cli, monkeypatch):
    Path("my project").mkdir()
    monkeypatch.chdir("my project")
    sound(data("train", labelled([0, 1, 2, 7]))).write()
    monkeypatch.chdir("..")
    failures = cli("inspect", "--json", "my project/solver.prototxt", status=1).json["failures"]
    assert [failure for failure in failures if "cd 'my project'" not in failure] == [failures[-1]]
    assert "has the label 7" in failures[-1]  # the check goes on from there


def test_a_path_of_another_machine_is_looked_for_here(cli):
    sound(net("val_db", "/home/someone/caffe/val_db")).write()
    assert "If val_db is meant" in cli("inspect", "solver.prototxt", status=1).err


def test_the_remedy_for_a_snapshot_folder_works(cli):
    sound(changes.solver("snapshots/", "-new folder/")).write()
    remedy = cli("inspect", "solver.prototxt", status=1).err.partition("Make it: ")[2]
    subprocess.run(shlex.split(remedy), check=True)
    cli("inspect", "solver.prototxt")


def test_an_unknown_layer_limits_the_check(cli):
    sound(net('type: "ReLU"', 'type: "Mish" mish_param { beta: 1 }')).write()
    report = cli("inspect", "--json", "--strict", "solver.prototxt").json
    assert "the type Mish is not known, so 'relu' and the shapes" in report["limits"][1]
    assert report["nets"][0]["cannot_run"] == {"relu": "the type Mish is not supported"}
    assert rows(report, "parameters") == [[0], [84], [None], [None], [None], [None]]
    data("train", labelled([0, 1, 2, 3]))()
    assert "has the label 3" in cli("inspect", "solver.prototxt", status=1).err


@pytest.mark.parametrize(
    "option", ["loss_param { class_weighting: 2 }", "loss_param { normalization: PRE_FIXED }"]
)
def test_an_unknown_option_fails_unless_the_net_needs_a_fork(cli, option):
    sound(net('top: "loss"', f'top: "loss" {option}')).write()
    assert "Caffe does not know `loss_param." in cli("inspect", "net.prototxt", status=1).err
    edit("net.prototxt", '"ReLU"', '"ReLU6"')
    assert "a fork's option loss_param." in cli("inspect", "net.prototxt").out


def test_ssds_boxes_must_be_among_its_classes(cli):
    Path("net.prototxt").write_text(SSD)
    write_database("boxes", [detection(scene(n), (n, 0.1, 0.1, 0.5, 0.5)) for n in (1, 3)])
    assert "num_classes: 4" in cli("inspect", "net.prototxt", status=1).err
    edit("net.prototxt", "num_output: 3", "num_output: 4")
    assert "needs a fork of Caffe, for AnnotatedData" in cli("inspect", "net.prototxt").out


def test_verify_finds_a_leak(cli):
    sound(data("val", raw_datums(6, SHAPE, seed=1) + raw_datums(2, SHAPE))).write()
    cli("inspect", "--strict", "solver.prototxt")
    report = cli("inspect", "--json", "--verify", "solver.prototxt").json
    assert report["problem_names"] == ["leak"]
    assert "2 of the records of other_val" in report["problems"][0]
    assert "00000006 = 00000000" in report["problems"][0]
    cli("inspect", "--verify", "--strict", "solver.prototxt", status=1)
    cli("inspect", "--verify", "--strict", "--allow", "leak", "solver.prototxt")


def test_other_class_names(cli):
    sound(net("_db", "_named")).write()
    for part, classes in (("train", ["ant", "bee", "cat"]), ("val", ["ant", "cat"])):
        for number, name in enumerate(classes):
            Path(part, name).mkdir(parents=True)
            cv2.imwrite(f"{part}/{name}/0.png", picture(number, 8, 8))
        caffetools.copy(part, f"{part}_named")
    report = cli("inspect", "--json", "solver.prototxt").json
    assert report["problem_names"] == ["other_class_names"]
    assert "1 is 'cat' here and 'bee' there" in report["problems"][0]


def test_masks_that_are_cropped_or_ordered_apart(cli):
    sound(changes.segmenter(), changes.transform("crop_size: 6"), net("_db", "_named")).write()
    for name, channels, order in (("train_named", 3, "abcd"), ("masks_named", 1, "acbd")):
        value = io.array_to_datum(np.zeros((channels, 8, 8), np.uint8)).SerializeToString()
        with db.Writer(name) as writer:
            for number, stem in enumerate(order):
                writer.put(f"{number:08}_{name}/{stem}.png".encode(), value)
    report = cli("inspect", "--json", "net.prototxt").json
    assert report["problem_names"] == ["unpaired_keys", "transformed_apart", "transformed_apart"]
    assert "its crop at random" in report["problems"][1]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("map.prototxt", b'item { name: "cat" label: 1 }', "is a label map"),
        ("net.prototxt", DEPLOY.encode("utf-16"), "Save it as UTF-8"),
        ("net.prototxt", b"", "an empty file"),
        ("net.caffemodel", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("net.solverstate", b"\x08\x10\x12\x0cn.caffemodel\x1a\x00", "a solver's state"),
    ],
)
def test_other_files_are_called_what_they_are(cli, name, content, words):
    Path(name).write_bytes(content)
    assert words in cli("inspect", name, status=1).err


def test_an_onnx_file_is_called_one(cli):
    caffetools.export_onnx(*TinyNet().files, "net.onnx")
    assert "net.onnx is an ONNX model" in cli("inspect", "net.onnx", status=1).err


def test_flags_that_do_not_apply(cli):
    sound().write()
    assert "not apply to a solver" in cli("inspect", "--list", "solver.prototxt", status=2).err
    assert "not apply to a dataset" in cli("inspect", "--weights=w", "train_db", status=2).err


@pytest.mark.slow
def test_a_large_net_needs_no_runtime_and_no_memory():
    huge = 'layer { name: "fc" type: "InnerProduct" bottom: "conv" top: "fc" %s }'
    Path("net.prototxt").write_text(DEPLOY + huge % "inner_product_param { num_output: 10000000 }")
    script = (
        "import sys, tracemalloc, caffetools; sys.modules['onnxruntime'] = None\n"
        "tracemalloc.start(); (net,) = caffetools.inspect('net.prototxt').nets\n"
        "print(net.parameters, tracemalloc.get_traced_memory()[1] < 100e6)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "1930000084 True\n", done.stderr
