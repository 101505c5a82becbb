import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from caffetools import io
from tests.pipeline.recording import FLAG_SETS, FOLDER, hashes, list_for, outputs
from tests.support import PROGRAMS, REFERENCE_TOOLS, picture

BY_CAFFE = json.loads((FOLDER / "by_caffe.json").read_text())

_FIRST_BATCH = """
import sys, caffe, numpy
net = caffe.Net(sys.argv[1], caffe.TEST)
numpy.savez(sys.argv[2], **net.forward())
"""
_CLASSIFIER = """
layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc"
        inner_product_param { num_output: 12 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" }
"""


def data_layer(tops, source, backend, transform=""):
    return f"""layer {{
        name: "{source}" type: "Data" {" ".join(f'top: "{top}"' for top in tops)}
        data_param {{ source: "{source}" backend: {backend.upper()} batch_size: 12 }}
        transform_param {{ {transform} }} }}"""


@pytest.fixture
def first_batch(reference):
    def forward(*layers):
        Path("net.prototxt").write_text("\n".join(layers))
        reference("pycaffe", "-c", _FIRST_BATCH, "net.prototxt", "batch.npz")
        return np.load("batch.npz")

    return forward


@pytest.mark.parametrize("flags", FLAG_SETS)
def test_keys_values_and_mean_equal_the_recording(cli, convert, flags, backend):
    Path("list.txt").write_text(list_for(flags), newline="")
    same_pass = ["--mean_file=same_pass"] if "resize" in flags else []
    convert(*flags.split(), *same_pass, "--backend", backend, root=FOLDER)
    if same_pass:
        cli("compute_image_mean", "db", "mean")
        assert Path("same_pass").read_bytes() == Path("mean").read_bytes()
    assert hashes("db", "mean") == BY_CAFFE[flags]


def test_the_executables_equal_the_recording():
    assert outputs(PROGRAMS, FLAG_SETS[3], "leveldb", ".") == BY_CAFFE[FLAG_SETS[3]]


@pytest.mark.caffe
@pytest.mark.parametrize("flags", FLAG_SETS)
def test_the_recording_is_what_caffe_writes(flags, backend):
    assert outputs(REFERENCE_TOOLS, flags, backend, ".") == BY_CAFFE[flags]


@pytest.mark.caffe
@pytest.mark.parametrize("flags", [[], ["--encoded"]])
def test_caffe_reads_our_database_and_mean(images, convert, first_batch, backend, flags):
    convert("--backend", backend, "--mean_file", "mean", *flags)
    batch = first_batch(data_layer(["data", "label"], "db", backend, 'mean_file: "mean"'))
    pixels = np.array([picture(index).transpose(2, 0, 1) for index in range(12)])
    assert np.array_equal(batch["data"], pixels - io.read_mean("mean"))
    assert batch["label"].tolist() == list(range(12))


@pytest.mark.caffe
def test_caffe_trains_from_our_database(images, convert, reference, backend):
    convert("--backend", backend, "--mean_file", "mean", "--shuffle")
    data = data_layer(["data", "label"], "db", backend, 'mean_file: "mean" scale: 0.01')
    Path("net").write_text(data + _CLASSIFIER)
    Path("solver").write_text(
        'net: "net" base_lr: 0.01 lr_policy: "fixed" max_iter: 50 display: 50 solver_mode: CPU '
        "snapshot_after_train: false"
    )
    log = reference("caffe", "train", "--solver", "solver").stderr
    assert float(log.rpartition("loss = ")[2].split()[0]) < 0.5


@pytest.mark.caffe
def test_two_data_layers_pair_images_with_float_labels(images, convert, first_batch, backend):
    Path("list.txt").write_text("".join(f"{i}.png {i} {i / 4}\n" for i in range(12)))
    convert("--backend", backend, "--label_db", "labels", "--shuffle")
    batch = first_batch(data_layer(["x"], "db", backend), data_layer(["y"], "labels", backend))
    assert batch["y"].shape == (12, 2, 1, 1)
    for pixels, (index, quarter) in zip(batch["x"], batch["y"].reshape(12, 2), strict=True):
        assert np.array_equal(pixels, picture(int(index)).transpose(2, 0, 1))
        assert quarter == index / 4


@pytest.mark.caffe
def test_two_data_layers_pair_images_with_masks(images, convert, first_batch):
    mask = np.random.RandomState(0).choice(np.uint8([0, 1, 15]), (24, 32))
    palette = Image.fromarray(mask)
    palette.putpalette(np.random.RandomState(1).randint(256, size=768, dtype=np.uint8).tobytes())
    palette.save("images/mask.png")
    Path("list.txt").write_text("0.png mask.png\n")
    convert("--label_db", "masks", "--resize_height", 48, "--resize_width", 64)
    batch = first_batch(data_layer(["x"], "db", "lmdb"), data_layer(["y"], "masks", "lmdb"))
    assert np.array_equal(batch["x"][0], cv2.resize(picture(0), (64, 48)).transpose(2, 0, 1))
    assert np.array_equal(batch["y"][0, 0], mask.repeat(2, 0).repeat(2, 1))
