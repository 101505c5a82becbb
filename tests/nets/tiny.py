"""A small trained net that tests make on the spot, and its arithmetic in plain NumPy."""

import sys
from pathlib import Path

import numpy as np
import pytest

from caffetools import io, proto

CLASSES = 7

without_gpu = pytest.mark.skipif(
    sys.platform != "linux" or any(Path("/dev").glob("nvidia*")) or Path("/dev/dri").exists(),
    reason="this machine may have a GPU",
)

BODY = """
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 2 kernel_size: 1 } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "fc" type: "InnerProduct" bottom: "conv" top: "fc"
        inner_product_param { num_output: 7 } }
"""
SOFTMAX = 'layer { name: "prob" type: "Softmax" bottom: "fc" top: "prob" }\n'
TRAINING = """
layer { name: "train" type: "Data" top: "data" top: "label" include { phase: TRAIN }
        transform_param { crop_size: 2 scale: 9 } data_param { source: "gone" batch_size: 5 } }
layer { name: "val" type: "Data" top: "data" top: "label" include { phase: TEST }
        transform_param { %s } data_param { source: "val_lmdb" backend: LMDB batch_size: 4 } }
%s
layer { name: "accuracy" type: "Accuracy" bottom: "fc" bottom: "label" top: "accuracy" }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
"""


def save_weights(path, layers):
    net = proto.NetParameter()
    for name, arrays in layers.items():
        net.layer.add(name=name, blobs=map(io.array_to_blob, arrays))
    io.write_proto_binary(path, net)


class TinyNet:
    """Writes deploy.prototxt and net.caffemodel. Pixels up to 255 do not saturate it."""

    files = ("deploy.prototxt", "net.caffemodel")
    flags = ("--model_def", files[0], "--pretrained_model", files[1])

    def __init__(self, channels=3, height=6, width=6):
        random = np.random.RandomState(0)
        self.conv = [random.randn(2, channels, 1, 1) / 100, np.array([1.5, 2])]
        self.fc = [random.randn(CLASSES, 2 * height * width) / height, random.randn(CLASSES)]
        save_weights(self.files[1], {"conv": self.conv, "fc": self.fc})
        head = f'input: "data" input_dim: [4, {channels}, {height}, {width}]'
        Path(self.files[0]).write_text(head + BODY + SOFTMAX)

    def for_training(self, transform_param=""):
        Path(self.files[0]).write_text(TRAINING % (transform_param, BODY))
        return self

    def hidden(self, batch):
        mixed = np.einsum("oc,nchw->nohw", self.conv[0][..., 0, 0], batch)
        return (mixed + self.conv[1][:, None, None]).clip(0)

    def scores(self, batch):
        return self.hidden(batch).reshape(len(batch), -1) @ self.fc[0].T + self.fc[1]

    def __call__(self, batch):
        powers = np.exp(self.scores(batch))
        return powers / powers.sum(1, keepdims=True)


def assert_close(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
