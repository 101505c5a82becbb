"""The files of Caffe's MNIST example, with random weights and random digits."""

import numpy as np

from tests.nets.layer_cases import layer
from tests.nets.tiny import save_weights
from tests.support import raw_datums, write_database

_POOLING = "kernel_size: 2 stride: 2"
_LAYERS = [
    layer("Input", "shape { dim: [64, 1, 28, 28] }", "", "data", "data"),
    layer("Convolution", "num_output: 20 kernel_size: 5", "data", "conv1", "conv1"),
    layer("Pooling", _POOLING, "conv1", "pool1", "pool1"),
    layer("Convolution", "num_output: 50 kernel_size: 5", "pool1", "conv2", "conv2"),
    layer("Pooling", _POOLING, "conv2", "pool2", "pool2"),
    layer("InnerProduct", "num_output: 500", "pool2", "ip1", "ip1"),
    layer("ReLU", "", "ip1", "ip1", "relu1"),
    layer("InnerProduct", "num_output: 10", "ip1", "ip2", "ip2"),
    layer("Softmax", "", "ip2", "prob", "prob"),
]
_WEIGHTS = {"conv1": (20, 1, 5, 5), "conv2": (50, 20, 5, 5), "ip1": (500, 800), "ip2": (10, 500)}


def write_lenet(folder):
    (folder / "lenet.prototxt").write_text("".join(_LAYERS))
    random = np.random.RandomState(0)
    weights = {
        name: [random.randn(*shape) / 50, np.zeros(shape[0])] for name, shape in _WEIGHTS.items()
    }
    save_weights(folder / "lenet.caffemodel", weights)
    for part in ("train", "test"):
        write_database(folder / f"mnist_{part}_lmdb", raw_datums(20, (1, 28, 28), classes=10))
