"""The forks' layers, against OpenCV 4 or, where it lacks one, against plain NumPy."""

import itertools

import numpy as np
import onnx
import pytest

from caffetools import FormatError, export_onnx
from caffetools import pycaffe as caffe
from caffetools._nets.model import Model
from caffetools._nets.runtime import Session
from tests.nets.fork_cases import (
    CASES,
    IMAGE,
    NMS,
    RECORDED,
    USUAL,
    detector,
    prepared,
    priors,
    proposals,
)
from tests.nets.layer_cases import layer, net, one
from tests.nets.tiny import assert_close


@pytest.fixture(scope="module")
def recorded():
    with np.load(RECORDED) as results:
        return dict(results)


@pytest.mark.parametrize("name", CASES)
def test_each_layer_gives_what_opencv_recorded(name, recorded):
    files, inputs = (f"{name}.prototxt", f"{name}.caffemodel"), prepared(name, CASES[name])[1]
    loaded = caffe.readNetFromCaffe(*files)
    for blob, values in inputs.items():
        loaded.setInput(values, blob)
    assert_close(loaded.forward(), recorded[name])


def run(text):
    """The top `out`, the inputs and the weights. A graph of free size must give the same."""
    loaded, inputs = prepared("net", text)
    out = loaded.forward(**inputs)["out"]
    model = Model("net.prototxt", "net.caffemodel")
    graph = model.graph(model.input_shapes(), free_size=True)
    assert_close(Session(graph, ["out"], threads=1).run(inputs)["out"], out)
    return out, inputs, [blob.data for blobs in loaded.params.values() for blob in blobs]


@pytest.mark.parametrize("name", CASES)
def test_each_layer_is_valid_onnx_and_the_same_at_a_free_size(name):
    run(CASES[name])
    export_onnx("net.prototxt", "net.caffemodel", "net.onnx")
    onnx.checker.check_model("net.onnx", full_check=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def standard(x, epsilon):
    return (x - x.mean((0, 2, 3), keepdims=True)) / np.sqrt(
        x.var((0, 2, 3), keepdims=True) + epsilon
    )


def bilinear(x, *sizes):
    for axis, size in enumerate(sizes, 2):
        old = np.arange(x.shape[axis])
        places = np.linspace(0, old[-1], size)
        x = np.apply_along_axis(lambda row, at=places, old=old: np.interp(at, old, row), axis, x)
    return x


PLAIN = [
    (one("Permute", "order: [2, 0]"), lambda a, w: a.transpose(2, 0, 1, 3)),
    (one("Clip", "min: -0.5 max: 0.2"), lambda a, w: a.clip(-0.5, 0.2)),
    (one("Swish", "beta: 2"), lambda a, w: a * sigmoid(2 * a)),
    (one("ReLU6", "negative_slope: 0.1"), lambda a, w: np.where(a > 0, a, a / 10)),
    (one("CropCenter", "crop_size: [0, 0, 1, 2]"), lambda a, w: a[:, :, 1:-1, 2:-2]),
    (one("Upsample", "scale: 3"), lambda a, w: a.repeat(3, 2).repeat(3, 3)),
    (one("Upsample", "scale_h: 2 scale_w: 1"), lambda a, w: a.repeat(2, 2)),
    (one("Interp", "shrink_factor: 2"), lambda a, w: bilinear(a, 3, 3)),
    (one("Interp", "shrink_factor: 2 zoom_factor: 4"), lambda a, w: bilinear(a, 9, 9)),
    (one("Interp", "zoom_factor: 2 pad_end: -1"), lambda a, w: bilinear(a[..., :-1, :-1], 7, 9)),
    (one("Interp", b=(2, 1, 7, 3)), lambda a, w: bilinear(a, 7, 3)),
    (one("BN", "bn_mode: INFERENCE"), lambda a, w: a * w[0] + w[1]),
    (one("BN", "scale_filler { value: 1 }"), lambda a, w: standard(a, 1e-9) * w[0] + w[1]),
    (one("BN", "eps: 0.1"), lambda a, w: (a - w[2]) / np.sqrt(w[3] + 0.1) * w[0] + w[1]),
    (
        one("DepthwiseConvolution", "kernel_size: 1"),
        lambda a, w: a * w[0][:, 0] + w[1][:, None, None],
    ),
    (
        priors("min_size: 10 img_size: 100 step: 20"),
        lambda a, w: np.reshape(
            [
                [(x, y, x + 0.1, y + 0.1) for y, x in np.mgrid[:5, :6].reshape(2, -1).T / 5 + 0.05],
                np.full((30, 4), 0.1),
            ],
            (1, 2, -1),
        ),
    ),
]


@pytest.mark.parametrize(("text", "statement"), PLAIN, ids=range(len(PLAIN)))
def test_a_layer_against_its_plain_statement(text, statement):
    out, inputs, weights = run(text)
    assert_close(out, statement(inputs["a"], weights))


@pytest.mark.parametrize("settings", ["upsample_h: 5 upsample_w: 6", "scale: 2 pad_out_h: true"])
def test_unpooling_puts_each_maximum_back(settings):
    pooling = layer("Pooling", "kernel_size: 2 stride: 2", "a", "x mask")
    out, inputs, _ = run(net(pooling, layer("Upsample", settings, "x mask")))
    expected = np.zeros_like(a := inputs["a"])
    for row, column in itertools.product((0, 2, 4), repeat=2):
        window = np.s_[..., row : row + 2, column : column + 2]
        expected[window] = a[window] * (a[window] == a[window].max((2, 3), keepdims=True))
    assert_close(out, expected)


def test_axpy_scales_its_second_bottom():
    """OpenCV 4.14 scales the third, unlike SENet's own layer."""
    out, inputs, _ = run(net(layer("Axpy", "", "f a b"), f=(2, 4, 1, 1), b=(2, 4, 5, 6)))
    assert_close(out, inputs["f"] * inputs["a"] + inputs["b"])


def test_a_tiny_yolos_pooling_keeps_the_size_only_if_the_net_needs_that():
    pooling = layer("Pooling", "kernel_size: 2 stride: 1", "a", "x")
    out, inputs, _ = run(net(pooling, layer("Concat", "", "x a")))
    padded = np.pad(inputs["a"], [(0, 0), (0, 0), (0, 1), (0, 1)], "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2, 2), (2, 3))
    assert_close(out[:, :4], windows.max((4, 5)))
    assert run(net(pooling, layer("Concat", "", "x x")))[0].shape == (2, 8, 4, 5)


def test_faceboxes_has_21_priors_where_its_net_predicts_as_many():
    boxes = layer("PriorBox", "min_size: [32, 64, 128] step: 32", "a b")
    offsets = layer("Convolution", "num_output: 84 kernel_size: 1", "a", "loc")
    corners = (
        run(net(offsets, boxes, a=(1, 1, 1, 1), b=(1, 3, 32, 32)))[0][0, 0].reshape(-1, 4) * 32
    )
    assert_close(corners[:, 2] - corners[:, 0], [31] * 16 + [63] * 4 + [127])
    centres = (corners[:, :2] + corners[:, 2:]) / 2
    assert_close(
        centres[[0, 1, 15, 16, 19, 20]], [[0, 0], [8, 0], [24, 24], [0, 0], [16, 16], [16, 16]]
    )
    assert run(net(boxes, a=(1, 1, 1, 1), b=(1, 3, 32, 32)))[0].shape == (1, 2, 12)


def overlap(first, second):
    common = np.prod(
        (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).clip(0)
    )
    return common / (np.prod(first[2:] - first[:2]) + np.prod(second[2:] - second[:2]) - common)


def survivors(rows, threshold, corners):
    kept = []
    for row in rows:
        if all(overlap(corners(row), corners(other)) <= threshold for other in kept):
            kept.append(row)
    return kept


def test_ssd_without_a_detection_gives_a_blank_row_for_each_image():
    out = run(CASES["detections_none"])[0]
    assert out.tolist() == [[[[0, *[-1] * 6], [1, *[-1] * 6]]]]


@pytest.mark.parametrize("encoded", [0, 1])
def test_ssd_offsets_as_parts_of_the_priors_size(encoded):
    settings = "code_type: CORNER_SIZE nms_param { nms_threshold: 1 top_k: 1 }"
    settings += f" variance_encoded_in_target: {encoded}"
    loaded, inputs = prepared("net", detector(settings, batch=1))
    (rows,), (boxes, variances) = loaded.forward(**inputs)["out"][0], loaded.blobs["priors"].data[0]
    sizes = np.tile(np.diff(boxes.reshape(-1, 2, 2), axis=1)[:, 0], 2)
    moved = (boxes + inputs["loc"][0] * (encoded or variances) * sizes.ravel()).reshape(-1, 4)
    assert_close(rows[:, 3:], moved[inputs["conf"].reshape(-1, 4).argmax(0)[1:]])


def test_yolov3_detections():
    settings = (
        "num_classes: 3 num_box: 2 confidence_threshold: 0.4 nms_threshold: 0.3 "
        "biases: [8, 9, 14, 12, 20, 30, 40, 25] mask: [2, 3, 0, 1] anchors_scale: [32, 16]"
    )
    out, inputs, _ = run(one("Yolov3DetectionOutput", settings, a=(2, 16, 2, 3), b=(2, 16, 4, 6)))
    expected = []
    for image in range(2):
        rows = []
        for blob, scale, sizes in (("a", 32, [20, 30, 40, 25]), ("b", 16, [8, 9, 14, 12])):
            values = inputs[blob][image].reshape(2, 8, *inputs[blob].shape[2:])
            cells = np.array(values.shape[:1:-1])
            for box, y, x, label in np.ndindex(2, *values.shape[2:], 3):
                own = values[box, :, y, x]
                centre = (sigmoid(own[:2]) + np.array([x, y])) / cells
                half = np.exp(own[2:4]) * sizes[2 * box : 2 * box + 2] / (cells * scale) / 2
                if (score := sigmoid(own[4]) * sigmoid(own[5 + label])) > 0.4:
                    rows.append(np.r_[image, label + 1, score, centre - half, centre + half])
        expected += survivors(sorted(rows, key=lambda row: -row[2]), 0.3, lambda row: row[3:])
    assert len(expected) > 20
    assert_close(out, [[expected]])


def test_the_python_proposal_layer():
    script = """module: "rpn.proposal_layer" layer: "ProposalLayer"
                param_str: "'feat_stride': 16 \\n'scales': !!python/tuple [1, 2]" """
    out, inputs, _ = run(proposals("Python", script, 6))
    sizes = [(w * scale, h * scale) for w, h in ((23, 12), (16, 16), (11, 22)) for scale in (1, 2)]
    rows = []
    for y, x, anchor in np.ndindex(5, 6, 6):
        offsets = inputs["b"][0, 4 * anchor : 4 * anchor + 4, y, x] * 0.2
        centre = offsets[:2] * sizes[anchor] + np.array([x, y]) * 16 + 8
        half = np.exp(offsets[2:]) * sizes[anchor] / 2
        box = np.r_[centre - half, centre + half].clip(0, [95, 79, 95, 79])
        if (box[2:] - box[:2] + 1).min() >= 16:
            rows.append(np.r_[inputs["a"][0, 6 + anchor, y, x], box])
    pixel = np.array([0, 0, 1, 1])
    kept = survivors(sorted(rows, key=lambda row: -row[0]), 0.7, lambda row: row[1:] + pixel)
    assert 20 < len(kept) < len(rows) < 180
    assert_close(out, np.array(kept) * [0, 1, 1, 1, 1])


def test_layers_after_the_proposals_take_any_number_of_regions():
    head = proposals("Proposal", "scale: 2", 3).replace('"out"', '"rois"')
    pooling = layer("ROIPooling", "pooled_h: 2 pooled_w: 2 spatial_scale: 0.0625", "b rois", "x")
    rest = layer("InnerProduct", "num_output: 4", "x", "y") + layer(
        "Reshape", "shape { dim: [-1, 2, 2] }", "y"
    )
    loaded, inputs = prepared("net", head + pooling + rest)
    out = loaded.forward(**inputs)["out"]
    assert len(out) == loaded.blobs["rois"].num == loaded.blobs["x"].shape[0] > 5
    weights, bias = (blob.data for blob in loaded.params["InnerProducty"])
    assert_close(
        out.reshape(-1, 4), loaded.blobs["x"].data.reshape(len(out), -1) @ weights.T + bias
    )


def test_lstm_after_a_continuation_indicator():
    indicator = layer("ContinuationIndicator", "time_step: 3 batch_size: 2", "", "cont")
    out, inputs, (from_input, bias, from_state) = run(
        net(indicator, layer("LSTM", "num_output: 4", "a cont"), a=(3, 2, 5))
    )
    state = cell = np.zeros((2, 4))
    for step, values in enumerate(inputs["a"]):
        into, keep, show, new = np.split(values @ from_input.T + bias + state @ from_state.T, 4, 1)
        cell = sigmoid(keep) * cell + sigmoid(into) * np.tanh(new)
        state = sigmoid(show) * np.tanh(cell)
        assert_close(out[step], state)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (detector(f"{USUAL} {NMS.replace('top_k: 20', 'eta: 0.9')}"), "eta"),
        (detector(USUAL, sets=2), "90 priors and 4 classes do not fit 720 offsets"),
        (detector("nms_param { nms_threshold: 2 }"), "from 0 to 1"),
        (priors("max_size: 3"), "needs min_size"),
        (priors("min_size: 3 aspect_ratio: 0"), "above 0"),
        (one("Dropout", "sample_weights_test: true"), "at random"),
        (one("Crop", "offset: 3", b=(2, 4, 3, 3)), "cannot be cut from"),
        (one("Permute", "order: [1, 1]"), "does not fit the axes"),
        (one("Upsample", "scale: 1.5"), "whole number"),
        (one("Interp"), "needs a factor"),
        (one("ArgMax", "top_k: 9 axis: 1"), "from 1 to 4"),
        (one("ShuffleChannel", "group: 3"), "cannot form 3 groups"),
        (one("Yolov3DetectionOutput", b=IMAGE), "masks a bottom"),
        (one("LSTM", "num_output: 2", b=(2, 4)), "only after a ContinuationIndicator"),
        (proposals("Proposal", "", 2), "its 9 anchors take"),
        (
            proposals(
                "Python", 'module: "proposal_layer" layer: "ProposalLayer" param_str: "n: 2"', 9
            ),
            "param_str has 'n: 2'",
        ),
    ],
    ids=lambda value: value[:12],
)
def test_settings_that_cannot_run_are_refused(text, message):
    with pytest.raises(FormatError, match=message):
        prepared("net", text)
