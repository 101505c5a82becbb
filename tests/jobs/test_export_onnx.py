from pathlib import Path

import numpy as np
import onnx
import pytest

from caffetools import pycaffe as caffe
from caffetools._nets.runtime import _onnxruntime
from tests.nets.fork_cases import prepared
from tests.nets.layer_cases import layer, net, one
from tests.nets.tiny import TinyNet, assert_close


@pytest.fixture(autouse=True)
def tiny(in_scratch_folder):
    return TinyNet(3, 12, 10)


@pytest.mark.parametrize("training", [False, True])
def test_the_file_passes_the_checker_and_runs_any_batch(cli, tiny, training):
    flags = ["--images_dim=12,10"] if training and tiny.for_training() else []
    assert cli("export_onnx", *tiny.files, "net.onnx", "--json", *flags).json == {
        "output": "net.onnx",
        "opset": 13,
        "inputs": {"data": [None, 3, 12, 10]},
        "outputs": {"prob": [None, 7]},
    }
    onnx.checker.check_model("net.onnx", full_check=True)
    session = _onnxruntime().InferenceSession("net.onnx", providers=["CPUExecutionProvider"])
    for count in (1, 9):
        batch = np.random.RandomState(0).uniform(0, 255, (count, 3, 12, 10)).astype(np.float32)
        assert_close(session.run(["prob"], {"data": batch})[0], tiny(batch))


def test_a_batch_that_cannot_be_free_is_mentioned(cli, tiny):
    Path("deploy.prototxt").write_text(one("Softmax", "axis: 0", a=(2, 3)))
    outcome = cli("export_onnx", *tiny.files, "net.onnx")
    assert outcome.out == "Wrote net.onnx: from a 2×3 to out 2×3.\n"
    assert "'Softmaxout' works across the batch, so its size is fixed at 2" in outcome.err


def test_refusals_leave_every_file_as_it_was(cli, tiny):
    weights = Path("net.caffemodel").read_bytes()
    assert "would replace" in cli("export_onnx", *tiny.files, "net.caffemodel", status=2).err
    assert (
        "states its input" in cli("export_onnx", *tiny.files, "x", "--images_dim=9,9", status=2).err
    )
    assert "swapped" in cli("export_onnx", *tiny.files[::-1], "x", status=1).err
    tiny.for_training()
    assert "--images_dim" in cli("export_onnx", *tiny.files, "x", status=1).err
    assert Path("net.caffemodel").read_bytes() == weights
    assert sorted(path.name for path in Path().iterdir()) == list(tiny.files)


DETECTOR = net(
    layer("Pooling", "kernel_size: 3 stride: 2", "a", "small"),
    layer("Convolution", "num_output: 4 kernel_size: 1", "small", "conv"),
    layer("Permute", "order: [0, 2, 3, 1]", "conv", "last"),
    layer("Flatten", "", "last", "flat"),
    layer("PriorBox", "min_size: 3", "small a", "priors"),
    layer("DetectionOutput", "num_classes: 4 code_type: CENTER_SIZE", "flat flat priors"),
    a=(1, 3, 8, 8),
)


def test_a_detector_comes_whole_and_at_any_size(cli):
    prepared("ssd", DETECTOR)
    outcome = cli("export_onnx", "ssd.prototxt", "ssd.caffemodel", "net.onnx", "--free_size")
    assert outcome.out == "Wrote net.onnx: from a N×3×?×? to out 1×1×?×7.\n"
    onnx.checker.check_model("net.onnx", full_check=True)
    session = _onnxruntime().InferenceSession("net.onnx", providers=["CPUExecutionProvider"])
    for shape in ((1, 3, 8, 8), (3, 3, 11, 6)):
        batch = np.random.RandomState(0).randn(*shape).astype(np.float32)
        expected = caffe.Net("ssd.prototxt", "ssd.caffemodel", caffe.TEST).forward(a=batch)["out"]
        assert expected.shape[2] > 5
        assert_close(session.run(None, {"a": batch})[0], expected)


def test_a_size_that_cannot_be_free_is_refused(cli, tiny):
    error = cli("export_onnx", *tiny.files, "x", "--free_size", status=1).err
    assert "needs the size that it states. At twice that, the InnerProduct layer 'fc'" in error
    Path("deploy.prototxt").write_text(one("Slice", "axis: 2", "x y", a=(1, 1, 4, 4)))
    error = cli("export_onnx", *tiny.files, "x", "--free_size", status=1).err
    assert "the layer 'Slicex y' is built for one" in error
