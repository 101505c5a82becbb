"""OpenCV 4's Caffe importer, and running a script with no edit."""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from caffetools import FormatError, OptionError
from caffetools.pycaffe import _opencv, readNetFromCaffe
from tests.nets.layer_cases import layer, net, one
from tests.nets.tiny import TinyNet, assert_close, without_gpu

BATCH = np.random.RandomState(0).randint(0, 255, (2, 3, 6, 6), np.uint8)


@pytest.fixture(autouse=True)
def tiny(in_scratch_folder):
    return TinyNet()


def test_forward_by_nothing_by_a_name_and_by_a_list(tiny):
    loaded = readNetFromCaffe(*(Path(file).read_bytes() for file in tiny.files))
    loaded.setInput(BATCH, "data", 0.5, (300, 200, 100))
    batch = (BATCH - np.reshape([300, 200, 100], (3, 1, 1))) / 2
    assert_close(loaded.forward(), tiny(batch))
    assert_close(loaded.forward("fc"), tiny.scores(batch))
    linear, rectified = loaded.forward(["conv", "relu"])
    assert linear.min() < 0
    assert_close(rectified, tiny.hidden(batch))
    assert loaded.getLayerNames() == ("conv", "relu", "fc", "prob")
    assert loaded.getUnconnectedOutLayersNames() == ("prob",)
    assert loaded.getUnconnectedOutLayers().tolist() == [4]
    assert loaded.getPerfProfile()[0] > 0


def test_layers_that_the_caffemodel_lacks_take_blobs_as_in_colourisation():
    factor = layer("Scale", "filler { value: 2.5 }", "a", "x", "rh")
    decoder = layer("Convolution", "num_output: 2 kernel_size: 1", "x", "ab", "ab")
    Path("net.prototxt").write_text(net(factor, decoder, layer("Silence", "", "ab", "")))
    loaded = readNetFromCaffe("net.prototxt", "net.caffemodel")
    loaded.setInput(np.ones((1, 4, 1, 1)))
    with pytest.raises(FormatError, match="the layer 'ab' cannot run"):
        loaded.forward()
    loaded.getLayer(loaded.getLayerId("ab")).blobs = [np.arange(8).reshape(2, 4, 1, 1)]
    assert loaded.forward().ravel().tolist() == [15, 55]
    loaded.getLayer(loaded.getLayerId("rh")).blobs = [np.full([1, 4], 2, "float32")]
    loaded.setParam("ab", 1, [1, 2])
    assert loaded.forward().ravel().tolist() == [13, 46]


class CentreCrop:
    def __init__(self, params, blobs):
        self.window = None

    def getMemoryShapes(self, inputs):
        (height, width), (rows, columns) = (shape[2:] for shape in inputs)
        top, left = (height - rows) // 2, (width - columns) // 2
        self.window = np.s_[:, :, top : top + rows, left : left + columns]
        return [[*inputs[0][:2], rows, columns]]

    def forward(self, inputs):
        return [inputs[0][self.window]]


def test_a_registered_crop_is_followed_and_other_classes_are_refused(tiny, monkeypatch):
    Path("net.prototxt").write_text(one("Crop", b=(2, 1, 1, 1)))
    loaded = readNetFromCaffe("net.prototxt")
    monkeypatch.setitem(_opencv.custom_layers, "Crop", CentreCrop)
    loaded.setInput(BATCH, "a")
    for side, start in ((2, 2), (4, 1), (5, 0)):
        loaded.setInput(np.zeros((2, 1, side, 2)), "b")
        assert_close(loaded.forward(), BATCH[..., start : start + side, 2:4])
    monkeypatch.setitem(_opencv.custom_layers, "ReLU", CentreCrop)
    loaded = readNetFromCaffe(*tiny.files)
    loaded.setInput(BATCH)
    with pytest.raises(OptionError, match="cannot replace ReLU"):
        loaded.forward()


@without_gpu
def test_a_cuda_target_without_a_gpu_warns_and_runs(tiny, caplog):
    loaded = readNetFromCaffe(*tiny.files)
    loaded.setPreferableBackend(cv2.dnn.DNN_BACKEND_CUDA)
    loaded.setPreferableTarget(cv2.dnn.DNN_TARGET_CUDA)
    loaded.setInput(BATCH)
    assert_close(loaded.forward(), tiny(BATCH))
    assert "Running on the CPU" in caplog.text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda loaded: loaded.forward(), "Call setInput"),
        (lambda loaded: loaded.forward("nothing"), "no layer or blob 'nothing'"),
        (lambda loaded: loaded.setInput(BATCH, "image"), "inputs are"),
        (lambda loaded: loaded.getLayer(loaded.getLayerId("nothing")), "no layer -1"),
    ],
)
def test_wrong_use_is_explained(tiny, call, message):
    with pytest.raises(OptionError, match=message):
        call(readNetFromCaffe(*tiny.files))


SCRIPT = """
import sys
import cv2 as cv, numpy as np
import caffe, caffe.io, beside
from caffe.proto import caffe_pb2

if __name__ == "__main__":
    files, blob = sys.argv[1:], np.ones((1, 3, 6, 6), "f")
    results = [caffe.Net(*files, caffe.TEST).forward(data=blob)["prob"]]
    read = cv.dnn.readNet
    for net in (cv.dnn.readNetFromCaffe(*files), read(*files), read(*files[::-1])):
        net.setInput(blob)
        results.append(net.forward())
    np.save("results", results)
    sys.exit(caffe.io.Transformer and caffe_pb2.LabelMap and beside.STATUS)
"""


def test_a_script_runs_unchanged_even_beside_another_caffe(tiny):
    Path("scripts").mkdir()
    Path("scripts/old.py").write_text(SCRIPT)
    Path("scripts/beside.py").write_text("STATUS = 7")
    for folder in (".", "scripts"):
        Path(folder, "caffe.py").write_text("raise ImportError('libcaffe.so')")
    command = [sys.executable, "-m", "caffetools.pycaffe"]
    assert subprocess.run([*command, "scripts/old.py", *tiny.files], check=False).returncode == 7
    assert_close(np.load("results.npy"), [tiny(np.ones((1, 3, 6, 6)))] * 4)
    done = subprocess.run([*command, "gone.py"], capture_output=True, text=True, check=False)
    assert (done.returncode, "gone.py does not exist" in done.stderr) == (2, True)


def test_importing_the_reader_leaves_cv2_alone():
    assert "caffetools" not in repr(getattr(cv2.dnn.readNet, "__module__", ""))
    assert getattr(cv2.dnn, "readNetFromCaffe", None) is not readNetFromCaffe
