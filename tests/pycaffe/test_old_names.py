"""DummyData, the TRAIN phase of a deploy net, and pycaffe's submodules."""

from pathlib import Path

import numpy as np
import pytest

from caffetools import FormatError, OptionError, export_onnx
from caffetools import pycaffe as caffe
from tests.nets.layer_cases import layer, net, one
from tests.nets.tiny import BODY, TinyNet, assert_close

BATCH = np.random.RandomState(0).uniform(0, 255, (4, 3, 6, 6))


def load(text, *arguments):
    Path("net.prototxt").write_text(text)
    return caffe.Net("net.prototxt", *(arguments or [caffe.TEST]))


def dummy(settings, tops):
    return layer("DummyData", settings, "", tops)


WITH_LABELS = (
    dummy(
        "shape { dim: [4, 3, 6, 6] } shape { dim: 4 } data_filler { value: 9 } "
        "data_filler { value: 2 }",
        "data label",
    )
    + BODY
    + layer("SoftmaxWithLoss", "", "fc label", "loss")
)


def test_dummy_data_gives_images_and_labels_until_the_script_writes_its_own():
    tiny = TinyNet()
    loaded = load(WITH_LABELS, "net.caffemodel", caffe.TEST)
    assert loaded.layers[0].type == "DummyData"
    assert_close(loaded.forward()["loss"], -np.log(tiny(np.full(BATCH.shape, 9))[0, 2]))
    loaded.blobs["data"].data[...] = BATCH
    assert_close(loaded.forward()["prob"], tiny(BATCH))
    assert_close(loaded.forward(start="fc")["prob"], tiny(BATCH))
    assert_close(loaded.forward_all(data=BATCH[:3])["prob"], tiny(BATCH[:3]))
    assert list(export_onnx("net.prototxt", "net.caffemodel", "net.onnx").inputs) == ["data"]


@pytest.mark.caffe
def test_dummy_data_against_live_pycaffe(reference):
    TinyNet()
    loss = load(WITH_LABELS, "net.caffemodel", caffe.TEST).forward()["loss"]
    code = "import caffe; print(caffe.Net('net.prototxt', 'net.caffemodel', 1).forward()['loss'])"
    assert_close(loss, float(reference("pycaffe", "-c", code).stdout))


def test_a_dummy_constant_beside_a_real_input():
    constant = dummy("num: 1 channels: 2 height: 1 width: 1 data_filler { value: 5 }", "five")
    loaded = load(net(constant, layer("Eltwise", "", "a five"), a=(1, 2, 1, 1)))
    assert loaded.inputs == ["a"]
    assert loaded.forward(a=[[[1]], [[2]]])["out"].ravel().tolist() == [6, 7]
    assert loaded.forward_all(a=np.ones((3, 2, 1, 1)))["out"].ravel().tolist() == [6] * 6
    reader = caffe.readNetFromCaffe("net.prototxt")
    reader.setInput(np.ones((1, 2, 1, 1)))
    assert reader.forward().ravel().tolist() == [6, 6]


def test_dummy_noise_is_new_at_each_pass_and_follows_the_seed(monkeypatch):
    monkeypatch.setattr("caffetools.pycaffe._mode._seed", 1)
    text = dummy('shape { dim: [50, 40] } data_filler { type: "gaussian" std: 3 }', "noise")
    loaded = load(text)
    first, second = loaded.forward()["noise"], loaded.forward()["noise"]
    assert 2.8 < first.std() < 3.2
    assert not np.array_equal(first, second)
    assert np.array_equal(load(text).forward()["noise"], first)


def test_dummy_data_without_a_shape_is_refused():
    with pytest.raises(FormatError, match="needs one shape"):
        load(dummy("num: 1", "a"))


def test_a_deploy_net_in_the_train_phase_reads_and_writes_weights():
    tiny = TinyNet()
    loaded = caffe.Net(tiny.files[0], caffe.TRAIN)
    loaded.copy_from(tiny.files[1])
    assert isinstance(loaded.params["fc"], caffe._caffe.BlobVec)
    loaded.params["fc"][1].data[...] += 1
    tiny.fc[1] += 1
    loaded.save("changed.caffemodel")
    assert_close(loaded.forward(data=BATCH, end="fc")["fc"], tiny.scores(BATCH))
    changed = caffe.Net(tiny.files[0], "changed.caffemodel", caffe.TEST)
    assert_close(changed.params["fc"][1].data, tiny.fc[1])


def test_a_pass_in_the_train_phase_stops_at_a_layer_that_would_act_otherwise():
    with pytest.raises(OptionError, match=r"Make the net with caffe\.TEST"):
        load(one("Dropout"), caffe.TRAIN).forward()
    frozen = load(one("BatchNorm", "use_global_stats: true"), caffe.TRAIN)
    assert frozen.forward()["out"].shape == (2, 4, 5, 6)


def test_the_submodules_hold_the_same_classes():
    from caffe.classifier import Classifier

    assert issubclass(Classifier, caffe.Net)
    assert caffe.classifier.Classifier is caffe.Classifier
    assert caffe.pycaffe.Net is caffe._caffe.Net is caffe.Net


@pytest.mark.parametrize(
    ("use", "remedy"),
    [
        (lambda: caffe.net_spec.NetSpec(), "Write the prototxt as text"),
        (lambda: caffe.net_spec.layers.ReLU, "Write the prototxt as text"),
        (lambda: caffe.get_solver("solver.prototxt"), "caffetools.to_torch"),
        (lambda: caffe._caffe.SGDSolver("solver.prototxt"), "caffetools.to_torch"),
        (lambda: caffe.Detector("a", "b"), "caffe.Classifier"),
        (lambda: caffe.detector.Detector("a", "b"), "caffe.Classifier"),
        (lambda: caffe.draw.draw_net_to_file(None, "net.png"), "Netron"),
    ],
)
def test_what_stays_out_says_what_to_use(use, remedy):
    with pytest.raises(OptionError, match=remedy):
        use()


def test_a_script_can_derive_classes_from_what_stays_out():
    class Finder(caffe.Detector):
        def __init__(self):
            super().__init__("deploy.prototxt", "net.caffemodel")

    with pytest.raises(OptionError, match=r"caffe\.Detector"):
        Finder()
