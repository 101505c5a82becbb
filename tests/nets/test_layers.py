from pathlib import Path

import numpy as np
import onnx
import pytest

from benchmarks import architectures
from caffetools import pycaffe as caffe
from caffetools._nets.model import Model
from caffetools._nets.onnx_model import declared_inputs, to_onnx
from caffetools._nets.runtime import Session
from tests.nets import layer_cases
from tests.nets.layer_cases import FIXED, RANDOM_WEIGHTS, RECORDED, inputs_for
from tests.support import picture

MIXING = {
    "inner_product_of_all",
    "batch_norm_by_batch",
    "scale_each_image",
    "scale_by_bottom_with_bias",
    "concat_dim",
    "slice_dim",
    "reshape_across_the_batch",
    "reduction_of_all",
}


def translated(name, text, results, **options):
    Path("net.prototxt").write_text(text)
    results[name].tofile("net.caffemodel")
    model = Model("net.prototxt", "net.caffemodel")
    return model.graph(model.input_shapes(), **options)


def assert_as_in_caffe(name, text, results):
    graph = translated(name, text, results)
    expected = {key.split(":")[1]: results[key] for key in results if key.startswith(f"{name}:")}
    assert graph.outputs == sorted(expected), text
    ends = {graph.blobs[blob].name: [None] * len(expected[blob].shape) for blob in expected}
    onnx.checker.check_model(to_onnx(graph, declared_inputs(graph), ends), full_check=True)
    for blob, actual in Session(graph, graph.outputs, threads=1).run(inputs_for(graph)).items():
        assert actual.shape == expected[blob].shape == graph.blobs[blob].shape, text
        # Caffe's average over an empty window is 0/0, and ours is 0.
        wanted = np.nan_to_num(expected[blob]) if "AVE" in text else expected[blob]
        np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-5, err_msg=text)


@pytest.fixture(scope="module")
def recorded():
    with np.load(RECORDED) as results:
        return dict(results)


@pytest.mark.parametrize("name", FIXED)
def test_each_layer_gives_what_caffe_recorded(name, recorded):
    assert_as_in_caffe(name, FIXED[name], recorded)


@pytest.mark.parametrize("name", FIXED)
def test_the_batch_is_free_unless_a_layer_mixes_images(name, recorded):
    graph = translated(name, FIXED[name], recorded)
    assert (graph.fixed_by is not None) == (name in MIXING)
    if name not in MIXING:
        inputs = {blob: np.concatenate([x, x[:1]]) for blob, x in inputs_for(graph).items()}
        for blob, actual in Session(graph, graph.outputs, threads=1).run(inputs).items():
            whole = recorded[f"{name}:{blob}"]
            expected = np.concatenate([whole, whole[: len(whole) // graph.batch]])
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "name", [name for name in FIXED if "shape { dim: [2, 4, 5, 6]" in FIXED[name]]
)
def test_a_graph_of_free_size_gives_the_same(name, recorded):
    graph = translated(name, FIXED[name], recorded, free_size=True)
    for blob, actual in Session(graph, graph.outputs, threads=1).run(inputs_for(graph)).items():
        np.testing.assert_allclose(actual, recorded[f"{name}:{blob}"], rtol=1e-5, atol=1e-5)


def test_pooling_can_round_down_as_in_caffes_last_commit():
    settings = "kernel_size: 2 stride: 2 round_mode: FLOOR"
    Path("net.prototxt").write_text(layer_cases.one("Pooling", settings, a=(1, 1, 3, 5)))
    net = caffe.Net("net.prototxt", caffe.TEST)
    assert net.forward(a=np.arange(15).reshape(1, 1, 3, 5))["out"].tolist() == [[[[6, 8]]]]


@pytest.mark.caffe
def test_varied_windows_against_live_caffe(tmp_path):
    cases = {**FIXED, **layer_cases.varied(40)}
    results = dict(np.load(layer_cases.run_in_caffe(cases, tmp_path)))
    for name, text in cases.items():
        assert_as_in_caffe(name, text, results)


PREDICT = """
import sys, caffe, numpy as np
images = np.load('images.npy')
for name in sys.argv[1:]:
    net = caffe.Classifier(name + '.prototxt', name + '.caffemodel', (256, 256),
                           np.array([4., 5, 6]), 2, 10, (2, 1, 0))
    np.save(name, net.predict(images, name == 'alexnet'))
"""


@pytest.mark.caffe
def test_well_known_architectures_against_live_caffe(reference):
    nets = {
        "alexnet": architectures.alexnet(hidden=256),
        "googlenet": architectures.googlenet(1),
        "resnet": architectures.resnet(1, blocks=(2, 2, 2, 1)),
        "mobilenet": architectures.mobilenet(1),
    }
    for name, text in nets.items():
        Path(f"{name}.prototxt").write_text(text)
    images = np.float32([picture(0, 280, 300)]) / 255
    np.save("images.npy", images)
    reference("pycaffe", RANDOM_WEIGHTS, *(f"{name}.prototxt" for name in nets))
    reference("pycaffe", "-c", PREDICT, *nets)
    for name in nets:
        files = f"{name}.prototxt", f"{name}.caffemodel"
        net = caffe.Classifier(*files, (256, 256), np.array([4.0, 5, 6]), 2, 10, (2, 1, 0))
        actual, expected = net.predict(images, name == "alexnet"), np.load(f"{name}.npy")
        assert actual.shape == expected.shape
        assert expected.max() < 0.999, name  # a saturated net would agree with anything
        assert np.abs(actual - expected).max() < 1e-4, name
        np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=1e-9, err_msg=name)
