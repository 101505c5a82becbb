import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from caffetools import CaffeToolsError, FormatError, OptionError
from caffetools import pycaffe as caffe
from tests.nets.layer_cases import one
from tests.nets.tiny import TinyNet, assert_close, without_gpu

BATCH = np.random.RandomState(0).uniform(0, 255, (5, 3, 6, 6))


@pytest.fixture
def tiny():
    return TinyNet()


@pytest.fixture
def net(tiny):
    return caffe.Net(tiny.files[0], caffe.TEST, weights=tiny.files[1])


def test_hidden_blobs_follow_each_pass_even_if_the_input_changes_later(net, tiny):
    for batch in (BATCH[:2], BATCH[2:]):
        net.forward(data=batch)
        net.blobs["data"].data[...] = 0
        assert_close(net.blobs["conv"].data, tiny.hidden(batch))
        assert_close(net.blobs["fc"].data, tiny.scores(batch))


def test_forward_returns_the_blobs_that_are_asked_for(net, tiny):
    results = net.forward(["conv"], end="fc", data=BATCH)
    assert set(results) == {"fc", "conv"}
    assert_close(results["fc"], tiny.scores(BATCH))


def test_forward_stops_before_later_layers_that_work_in_place(net, tiny):
    net.forward(data=BATCH)
    for batch in (BATCH - 255, BATCH[::-1] - 255):
        linear = np.einsum("oc,nchw->nohw", tiny.conv[0][..., 0, 0], batch)
        linear += tiny.conv[1][:, None, None]
        assert linear.min() < 0
        assert_close(net.forward(end="conv", data=batch)["conv"], linear)
        assert_close(net.blobs["fc"].data, tiny.scores(BATCH))
        assert_close(net.blobs["conv"].data, linear)
    for batch in (BATCH, BATCH[:2]):
        assert_close(net.forward(end="relu", data=batch)["conv"], tiny.hidden(batch))
    assert_close(net.forward()["prob"], tiny(BATCH[:2]))


def test_a_data_layers_input_must_be_filled(tiny):
    net = caffe.Net(*tiny.for_training("crop_size: 6").files, caffe.TEST)
    with pytest.raises(OptionError, match=r"data layer of deploy\.prototxt is not run"):
        net.forward()
    net.blobs["data"].data[...] = BATCH[:1]
    assert_close(net.forward()["prob"], tiny(BATCH[:1]))
    assert_close(caffe.Net(*tiny.files).forward(data=BATCH * 0)["prob"], tiny(BATCH * 0))


def test_only_pycaffes_names_are_listed():
    assert {"Net", "Transformer"} <= {*dir(caffe), *dir(caffe.io)}
    assert not {"sys", "importlib", "np"} & {*dir(caffe), *dir(caffe.io)}


def test_a_plain_folder_named_caffe_is_no_pycaffe():
    Path("caffe").mkdir()
    script = "from caffetools import pycaffe; import caffe.proto; print(caffe is pycaffe)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"


def test_a_net_of_windows_takes_another_image_size():
    Path("net.prototxt").write_text(one("Pooling", "kernel_size: 2 stride: 2", a=(1, 1, 2, 2)))
    net = caffe.Net("net.prototxt", caffe.TEST)
    assert net.forward(a=np.ones((1, 1, 2, 2)))["out"].shape == (1, 1, 1, 1)
    net.blobs["a"].reshape(1, 1, 1, 5)
    net.blobs["a"].data[...] = range(5)
    assert net.forward()["out"].tolist() == [[[[1, 3, 4]]]]


def test_a_fixed_batch_is_filled_with_zeros():
    Path("net.prototxt").write_text(one("Softmax", "axis: 0", a=(2, 1)))
    results = caffe.Net("net.prototxt", caffe.TEST).forward_all(a=[[1], [1], [np.log(3)]])
    assert_close(results["out"], [[0.5], [0.5], [0.75]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: net.forward(image=BATCH), "inputs are"),
        (lambda net: net.forward(["nothing"]), "no blob 'nothing'"),
        (lambda net: net.forward(["nothing"], end="fc"), "no blob 'nothing'"),
        (lambda net: net.forward(end="nothing"), "no layer 'nothing'"),
        (lambda net: net.forward(start="fc", end="conv"), "comes before"),
        (lambda net: net.forward_all(data=BATCH[..., 1:]), "takes batches of 3×6×6"),
    ],
)
def test_wrong_use_is_explained(net, call, message):
    with pytest.raises((OptionError, FormatError), match=message):
        call(net)


def test_predict_takes_any_iterable_but_an_empty_one(tiny):
    classifier = caffe.Classifier(*tiny.files)
    assert_close(classifier.predict(iter(BATCH.transpose(0, 2, 3, 1)), False), tiny(BATCH))
    with pytest.raises(FormatError, match="at least one image"):
        classifier.predict([])


def test_predict_explains_an_image_of_other_channels():
    classifier = caffe.Classifier(*TinyNet(channels=1).files)
    with pytest.raises(FormatError, match="takes batches of 1×6×6, not of 3×6×6"):
        classifier.predict([np.ones((6, 6, 3))])


@without_gpu
def test_gpu_mode_without_a_gpu_raises_and_leaves_the_cpu_mode(net, tiny):
    with pytest.raises(CaffeToolsError, match=r"(?i)gpu"):
        caffe.set_mode_gpu()
    assert_close(net.forward(data=BATCH)["prob"], tiny(BATCH))
