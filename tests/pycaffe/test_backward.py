import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from caffetools import CaffeToolsError, FormatError, OptionError
from caffetools import pycaffe as caffe
from tests.nets.fork_cases import CASES, prepared
from tests.nets.layer_cases import RANDOM_WEIGHTS, layer, net
from tests.nets.pytorch.cases import with_fields
from tests.nets.tiny import TinyNet, assert_close
from tests.support import raw_datums, write_database

SCRIPT = Path(__file__).with_name("gradient_script.py")

BODY = [
    layer("Convolution", "num_output: 4 kernel_size: 3", "a", "conv", "conv"),
    layer("BatchNorm", "", "conv", "conv", "bn"),
    layer("Scale", "bias_term: true", "conv", "conv", "scale"),
    layer("ReLU", "", "conv", "conv", "relu"),
    layer("Convolution", "num_output: 2 kernel_size: 1", "conv", "left", "left"),
    layer("LRN", "local_size: 3 alpha: 0.5", "conv", "right", "right"),
    layer("Concat", "", "left right", "mixed", "mixed"),
    layer("Pooling", "kernel_size: 3 stride: 2", "mixed", "pool", "pool"),
    layer("InnerProduct", "num_output: 5", "pool", "fc", "fc"),
]
SECOND_HEAD = layer("InnerProduct", "num_output: 1", "pool", "one", "one")
FED = [
    """layer { name: "in" type: "Data" top: "a" top: "label" transform_param { scale: 0.01 }
               data_param { source: "db" backend: LMDB batch_size: 3 } }""",
    *BODY,
    with_fields(layer("SoftmaxWithLoss", "ignore_label: 1", "fc label", "loss"), "loss_weight: 2"),
    SECOND_HEAD,
    layer("SigmoidCrossEntropyLoss", "", "one label", "sigmoid"),
    layer("EuclideanLoss", "", "one label", "squares"),
    with_fields(layer("Reduction", "operation: SUMSQ", "left", "decay"), "loss_weight: 0.01"),
    layer("Accuracy", "", "fc label", "accuracy"),
]


@pytest.mark.torch
@pytest.mark.caffe
def test_a_script_gets_the_diffs_that_caffe_gives(reference, monkeypatch):
    deploy = net(*BODY, layer("Softmax", "", "fc", "prob", "prob"), a=(2, 3, 8, 8))
    Path("deploy.prototxt").write_text(f"force_backward: true\n{deploy}")
    Path("fed.prototxt").write_text("".join(FED))
    write_database("db", raw_datums(6, (3, 8, 8)))
    Path("both.prototxt").write_text(deploy + SECOND_HEAD)
    reference("pycaffe", RANDOM_WEIGHTS, "both.prototxt")
    Path("both.caffemodel").rename("deploy.caffemodel")
    reference("pycaffe", SCRIPT, "theirs")
    monkeypatch.setitem(sys.modules, "caffe", caffe)
    monkeypatch.setattr(sys, "argv", ["script", "ours"])
    runpy.run_path(str(SCRIPT))
    ours, theirs = np.load("ours.npz"), np.load("theirs.npz")
    assert list(ours) == list(theirs)
    for name, expected in theirs.items():
        assert ours[name].shape == expected.shape, name
        assert np.abs(ours[name] - expected).max() <= 1e-4 * np.abs(expected).max(), name
        assert expected.any() or name.startswith("cam conv"), name


@pytest.mark.torch
def test_a_saliency_map_against_plain_numpy():
    tiny = TinyNet()
    loaded = caffe.Net(*tiny.files, caffe.TEST)
    batch = np.random.RandomState(0).uniform(-255, 255, (2, 3, 6, 6))
    loaded.forward(data=batch)
    held, seed = loaded.blobs["data"].diff, np.eye(7)[[1, 5]]
    result = loaded.backward(start="fc", fc=seed)
    at_conv = (seed @ tiny.fc[0]).reshape(2, 2, 6, 6) * (tiny.hidden(batch) > 0)
    assert_close(result["data"], np.einsum("oc,nohw->nchw", tiny.conv[0][..., 0, 0], at_conv))
    assert_close(held, result["data"])
    assert_close(loaded.params["fc"][0].diff, seed.T @ tiny.hidden(batch).reshape(2, -1))

    loaded.params["conv"][0].data[...] *= 2
    loaded.params["conv"][1].data[...] *= 2
    loaded.forward()
    assert_close(loaded.backward(start="fc")["data"], 2 * result["data"])


@pytest.mark.torch
def test_a_backward_pass_that_cannot_work_says_why(caplog):
    loaded = caffe.Net(*TinyNet().files, caffe.TEST)
    with pytest.raises(OptionError, match="Call forward first"):
        loaded.backward()
    loaded.forward(end="relu")
    with pytest.raises(OptionError, match="reached the layer 'prob'"):
        loaded.backward()
    loaded.forward()
    assert not loaded.backward()["data"].any()
    assert "only zeros" in caplog.text
    with pytest.raises(FormatError, match=r"4×7 cannot take a diff of \(3, 2\)"):
        loaded.backward(prob=np.ones((3, 2)))
    with pytest.raises(OptionError, match="'fc' comes after 'conv'"):
        loaded.backward(start="conv", end="fc")
    loaded.blobs["data"].reshape(1, 3, 6, 6)
    with pytest.raises(OptionError, match="'data' has changed its shape"):
        loaded.backward(fc=1, start="fc")


@pytest.mark.torch
def test_a_detector_goes_backward_from_before_its_last_layer():
    loaded, inputs = prepared("net", CASES["detections"])
    scores = loaded.forward(["scores"], **inputs)["scores"]
    assert_close(loaded.backward(scores=1)["conf"], scores * (1 - scores))
    with pytest.raises(OptionError, match=r"DetectionOutput layer .* has no gradient"):
        loaded.backward(out=1)


def test_without_pytorch_diffs_are_zeros_and_backward_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    loaded = caffe.Net(*TinyNet().files, caffe.TEST)
    loaded.forward()
    assert loaded.blobs["fc"].diff.tolist() == [[0] * 7] * 4
    with pytest.raises(CaffeToolsError, match="the extra 'torch'"):
        loaded.backward()
