from pathlib import Path

import numpy as np
import onnx
import pytest

from caffetools._nets.runtime import _onnxruntime
from tests.nets.layer_cases import one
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
