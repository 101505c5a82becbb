"""Nets whose data layers feed them."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from caffetools import CaffeToolsError, OptionError, io
from caffetools import pycaffe as caffe
from caffetools.pycaffe import _mode
from tests.nets.tiny import BODY, SOFTMAX, TinyNet, assert_close
from tests.support import picture, raw_datums, write_database

DATUMS = raw_datums(6, (3, 6, 6))
PIXELS = np.float32([io.datum_to_array(datum) for datum in DATUMS])
DATA = """layer { name: "d" type: "Data" top: "data" top: "label" transform_param { %s }
                  data_param { source: "val_lmdb" backend: LMDB batch_size: %d } }"""


@pytest.fixture(autouse=True)
def tiny(in_scratch_folder, monkeypatch):
    monkeypatch.setattr(_mode, "_seed", None)
    write_database("val_lmdb", DATUMS)
    return TinyNet().for_training()


def load(text, phase=caffe.TEST):
    Path("net.prototxt").write_text(text)
    return caffe.Net("net.prototxt", "net.caffemodel", phase)


@pytest.mark.parametrize("size", [1, 4, 15])
def test_a_data_layer_alone_wraps_around(size):
    net = load(DATA % ("scale: 2", size), caffe.TRAIN)
    labels = net.blobs["label"].data
    for indices in np.arange(8 * size).reshape(8, size) % 6:
        assert_close(net.forward()["data"], PIXELS[indices] * 2)
        assert_close(labels, indices % 3)


def test_a_training_net_gives_its_accuracy_and_loss(tiny):
    net = caffe.Net(*tiny.files, caffe.TEST)
    for indices in ([0, 1, 2, 3], [4, 5, 0, 1]):
        results, expected, labels = net.forward(), tiny(PIXELS[indices]), np.mod(indices, 3)
        assert_close(results["prob"], expected)
        assert_close(results["loss"], -np.log(expected[range(4), labels]).mean())
        assert_close(net.blobs["accuracy"].data, np.mean(expected.argmax(1) == labels))
    net.blobs["data"].data[...] = PIXELS[:4]
    assert_close(net.forward(start="conv")["prob"], tiny(PIXELS[:4]))
    assert_close(net.forward(end="val")["data"], PIXELS[2:])


@pytest.mark.parametrize("how", ["by name", "written", "reshaped"])
def test_a_caller_can_take_the_data_layers_place(tiny, how):
    net, batch = caffe.Net(*tiny.files, caffe.TEST), PIXELS[: 4 if how == "written" else 1] / 2
    if how == "by name":
        net.forward(data=batch)
    else:
        net.blobs["data"].reshape(*batch.shape)
        net.reshape()
        net.blobs["data"].data[...] = batch
    for _ in range(2):
        assert_close(net.forward()["prob"], tiny(batch))
    assert net.outputs == ["prob"]


def test_records_of_several_sizes_come_one_at_a_time():
    write_database("mixed", [*raw_datums(1, (1, 2, 3)), *raw_datums(1, (1, 4, 4))])
    net = load(DATA.replace("val_lmdb", "mixed") % ("", 1))
    assert [net.forward()["data"].shape[2:] for _ in range(3)] == [(2, 3), (4, 4), (2, 3)]


def test_a_data_layer_that_cannot_run_says_why(tiny):
    net = caffe.Net(*tiny.for_training('mean_file: "gone.binaryproto"').files, caffe.TEST)
    with pytest.raises(OptionError, match=r"is not run \(.*gone\.binaryproto"):
        net.forward()
    with pytest.raises(CaffeToolsError, match="crop_size 9 is larger"):
        load(DATA % ("crop_size: 9", 1))


def test_the_train_phase_stops_at_a_layer_that_trains():
    dropout = 'layer { name: "drop" type: "Dropout" bottom: "data" top: "out" }'
    net = load(DATA % ("", 2) + dropout, caffe.TRAIN)
    assert_close(net.forward(end="d")["data"], PIXELS[:2])
    with pytest.raises(OptionError, match="'drop' in the TRAIN phase belongs to training"):
        net.forward()


def test_memory_data(tiny):
    head = """layer { name: "m" type: "MemoryData" top: "data" top: "label"
              memory_data_param { batch_size: 3 channels: 3 height: 6 width: 6 } }"""
    net = load(head + BODY + SOFTMAX)
    with pytest.raises(OptionError, match="set_input_arrays"):
        net.forward()
    with pytest.raises(OptionError, match="a multiple of 3 images"):
        net.set_input_arrays(PIXELS[:4], np.arange(4))
    net.set_input_arrays(PIXELS, np.arange(6))
    for start in (0, 3, 0):
        assert_close(net.forward()["prob"], tiny(PIXELS[start : start + 3]))
        assert net.blobs["label"].data.ravel().tolist() == [start, start + 1, start + 2]


SCORES = """
layer { name: "a" type: "Accuracy" bottom: "fc" bottom: "label" top: "a" top: "by_class"
        accuracy_param { top_k: 4 ignore_label: 1 } }
layer { name: "s" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "s"
        loss_param { ignore_label: 2 } }
layer { name: "n" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "n"
        loss_param { ignore_label: 2 normalize: false } }
layer { name: "r" type: "Reduction" bottom: "fc" top: "r" reduction_param { axis: 1 } }
layer { name: "e" type: "EuclideanLoss" bottom: "r" bottom: "label" top: "e" }
layer { name: "x" type: "SigmoidCrossEntropyLoss" bottom: "r" bottom: "label" top: "x" }
"""
IMAGES = """layer { name: "d" type: "ImageData" top: "data" top: "label"
    transform_param { crop_size: 6 mirror: true }
    image_data_param { source: "list.txt" batch_size: 2 new_height: 9 new_width: 8 } }"""
PASSES = """
import numpy as np
results = {}
for name, blobs in (('data', 'data label a by_class s n e x'), ('images', 'data label')):
    caffe.set_random_seed(7)
    net = caffe.Net(name + '.prototxt', caffe.TRAIN)
    net.copy_from('net.caffemodel')
    for step in range(5):
        net.forward()
        results.update({name + blob + str(step): net.blobs[blob].data.copy()
                        for blob in blobs.split()})
np.savez(caffe.__name__, **results)
"""


@pytest.mark.caffe
def test_random_draws_and_scores_against_live_caffe(reference):
    write_database("large", raw_datums(7, (3, 9, 10)))
    head = DATA.replace("val_lmdb", "large") % ("crop_size: 6 mirror: true mean_value: 9", 4)
    Path("data.prototxt").write_text(head + BODY + SCORES)
    Path("images.prototxt").write_text(IMAGES)
    for index in range(3):
        Image.fromarray(picture(index)).save(f"{index}.png")
    Path("list.txt").write_text("".join(f"{index}.png {index}\n" for index in range(3)))
    Path("passes.py").write_text(PASSES)
    reference("pycaffe", "-c", f"import caffe{PASSES}")
    runpy.run_path("passes.py", {"caffe": caffe})
    with np.load("caffe.npz") as expected, np.load("caffetools.pycaffe.npz") as actual:
        for name, wanted in expected.items():
            assert_close(actual[name], wanted)
