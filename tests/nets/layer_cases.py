"""Small nets that exercise each layer, and the way real Caffe runs them.

`python -m tests.nets.layer_cases` has real Caffe record its results for FIXED again.
"""

import random
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.support import PROJECT, REFERENCE_TOOLS

RECORDED = Path(__file__).with_name("recorded_by_caffe.npz")
RANDOM_WEIGHTS = PROJECT / "benchmarks" / "random_weights.py"

FORWARD = """
import sys, caffe, numpy as np
results = {}
for path in sys.argv[1:]:
    net = caffe.Net(path, caffe.TEST, weights=path.replace('.prototxt', '.caffemodel'))
    shapes = [(name, net.blobs[name].data.shape) for name in net.inputs]
    random = np.random.RandomState(1)
    outputs = net.forward(**{name: random.randn(*shape) for name, shape in shapes})
    results.update({path[:-9] + ':' + name: array.copy() for name, array in outputs.items()})
    results[path[:-9]] = np.fromfile(path.replace('.prototxt', '.caffemodel'), np.uint8)
np.savez_compressed('results.npz', **results)
"""


_SETTINGS = {
    **dict.fromkeys(
        ("Deconvolution", "ConvolutionDepthwise", "DepthwiseConvolution"), "convolution"
    ),
    **{kind: kind.lower() for kind in ("ArgMax", "ReLU", "PReLU", "ReLU6")},
    **dict.fromkeys(("SoftmaxWithLoss", "SigmoidCrossEntropyLoss"), "loss"),
    "Normalize": "norm",
    "ROIPooling": "roi_pooling",
    "PSROIPooling": "psroi_pooling",
    "LSTM": "recurrent",
}


def layer(kind, settings="", bottoms="a", tops="out", name=None):
    field = _SETTINGS.get(kind) or re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", kind).lower()
    parts = [f'name: "{name or kind + tops}" type: "{kind}"']
    parts += [f'bottom: "{blob}"' for blob in bottoms.split()]
    parts += [f'top: "{blob}"' for blob in tops.split()]
    parts += [f"{field}_param {{ {settings} }}"] * bool(settings)
    return f"layer {{ {' '.join(parts)} }}\n"


def net(*layers, a=(2, 4, 5, 6), **others):
    inputs = {"a": a, **others}
    shapes = " ".join(f"shape {{ dim: {list(shape)} }}" for shape in inputs.values())
    return layer("Input", shapes, "", " ".join(inputs)) + "".join(layers)


def one(kind, settings="", tops="out", **shapes):
    return net(layer(kind, settings, "a b" if "b" in shapes else "a", tops), **shapes)


SAME = (2, 4, 5, 6)
FIXED = {
    "convolution": one("Convolution", "num_output: 2 kernel_size: 3 pad: 1 stride: 2 group: 2"),
    "convolution_hw": one(
        "Convolution", "num_output: 2 kernel_h: 1 kernel_w: 3 pad_w: 1 dilation: 2 bias_term: false"
    ),
    "convolution_1d": one("Convolution", "num_output: 2 kernel_size: 2", a=(2, 3, 5)),
    "convolution_3d": one("Convolution", "num_output: 2 kernel_size: [1,2,3]", a=(2, 1, 3, 4, 4)),
    "convolution_twice": one("Convolution", "num_output: 1 kernel_size: 3", "x y", b=SAME),
    "deconvolution": one("Deconvolution", "num_output: 2 kernel_size: 2 stride: 2 pad: 1 group: 2"),
    "deconvolution_by_channel": one("Deconvolution", "num_output: 4 kernel_size: 2 group: 4"),
    "max_rounds_up": one("Pooling", "kernel_size: 3 stride: 2"),
    "max_drops_a_window_in_the_pad": one("Pooling", "kernel_size: 2 stride: 2 pad: 1"),
    "max_with_an_empty_window": one("Pooling", "kernel_size: 1 stride: 2"),
    "max_wider_than_the_image": one("Pooling", "kernel_size: 6 stride: 2"),
    "average_rounds_up": one("Pooling", "pool: AVE kernel_size: 3 stride: 2"),
    "average_counts_its_pad": one("Pooling", "pool: AVE kernel_size: 3 stride: 2 pad: 1"),
    "global_max": one("Pooling", "global_pooling: true"),
    "global_average": one("Pooling", "pool: AVE global_pooling: true"),
    "inner_product": one("InnerProduct", "num_output: 3"),
    "inner_product_axis": one("InnerProduct", "num_output: 3 axis: -1 transpose: true"),
    "inner_product_of_all": one("InnerProduct", "num_output: 2 axis: 0 bias_term: false"),
    "relu": one("ReLU"),
    "leaky_relu": one("ReLU", "negative_slope: 0.1"),
    "prelu": one("PReLU"),
    "prelu_shared": one("PReLU", "channel_shared: true", a=(2, 5)),
    "elu": one("ELU", "alpha: 0.5"),
    "sigmoid": one("Sigmoid"),
    "tanh": one("TanH"),
    "absval": one("AbsVal"),
    "power": one("Power", "power: 2 scale: 0.5 shift: -1"),
    "power_of_nothing": one("Power", "power: 1"),
    "lrn": one("LRN", "local_size: 3 alpha: 0.5 k: 2"),
    "lrn_within": one("LRN", "local_size: 3 alpha: 2 beta: 0.6 k: 9 norm_region: WITHIN_CHANNEL"),
    "batch_norm": one("BatchNorm", "eps: 0.01"),
    "batch_norm_of_vectors": one("BatchNorm", a=(3, 5)),
    "batch_norm_by_batch": one("BatchNorm", "use_global_stats: false"),
    "scale": one("Scale", "bias_term: true"),
    "scale_to_the_end": one("Scale", "axis: 2 num_axes: -1"),
    "scale_by_scalar": one("Scale", "num_axes: 0 bias_term: true"),
    "scale_each_image": one("Scale", "axis: 0"),
    "scale_by_bottom": one("Scale", "axis: 0", b=(2, 4)),
    "scale_by_bottom_with_bias": one("Scale", "bias_term: true", b=(4, 5)),
    "bias": one("Bias", "axis: -1"),
    "bias_by_bottom": one("Bias", "axis: 0", b=(2, 4, 5)),
    "sum": one("Eltwise", "coeff: [1, -0.5]", b=SAME),
    "product": one("Eltwise", "operation: PROD", b=SAME),
    "maximum": one("Eltwise", "operation: MAX", b=SAME),
    "concat": one("Concat", b=(2, 1, 5, 6)),
    "concat_dim": one("Concat", "concat_dim: 0", b=SAME),
    "concat_last": one("Concat", "axis: -1", b=(2, 4, 5, 1)),
    "slice": one("Slice", "", "x y"),
    "slice_points": one("Slice", "axis: 3 slice_point: [1, 4]", "x y z"),
    "slice_dim": one("Slice", "slice_dim: 0", "x y"),
    "split": one("Split", "", "x y"),
    "flatten": one("Flatten"),
    "flatten_middle": one("Flatten", "axis: 1 end_axis: -2"),
    "reshape": one("Reshape", "shape { dim: [0, -1, 3] }"),
    "reshape_into_the_batch": one("Reshape", "shape { dim: [-1, 10] }"),
    "reshape_across_the_batch": one("Reshape", "shape { dim: [3, -1] }"),
    "reshape_part": one("Reshape", "shape { dim: [2, 2] } axis: 1 num_axes: 1"),
    "reshape_appends": one("Reshape", "shape { dim: 1 } axis: -1"),
    "dropout": one("Dropout", "dropout_ratio: 0.9"),
    "softmax": one("Softmax"),
    "softmax_last": one("Softmax", "axis: -1"),
    "max_with_a_mask": one("Pooling", "kernel_size: 3 stride: 2 pad: 1", "x y"),
    "global_max_with_a_mask": one("Pooling", "global_pooling: true", "x y"),
    "crop": one("Crop", "offset: [2, 1]", b=(2, 1, 3, 4)),
    "crop_channels": one("Crop", "axis: -3 offset: 1", b=(2, 2, 3, 4)),
    "argmax": one("ArgMax"),
    "argmax_with_values": one("ArgMax", "top_k: 3 out_max_val: true", a=(2, 7)),
    "argmax_axis": one("ArgMax", "axis: 1 top_k: 2"),
    "argmax_axis_values": one("ArgMax", "axis: -1 out_max_val: true"),
    "argmax_of_ties": net(
        layer("Threshold", "", "a", "t"),
        layer("ArgMax", "axis: 1", "t", "x"),
        layer("ArgMax", "axis: 2 top_k: 3", "t", "y"),
    ),
    "reduction_of_all": one("Reduction", "operation: MEAN coeff: 2"),
    "reduction_sum": one("Reduction", "axis: 2"),
    "reduction_asum": one("Reduction", "operation: ASUM axis: 1"),
    "reduction_sumsq": one("Reduction", "operation: SUMSQ axis: -1"),
    "mvn": one("MVN", "eps: 0.1"),
    "mvn_across": one("MVN", "across_channels: true normalize_variance: false"),
    "exp": one("Exp", "base: 2 scale: 0.5 shift: 1"),
    "log": net(layer("Exp", "", "a", "x"), layer("Log", "base: 10 scale: 2 shift: 3", "x")),
    "bnll": net(layer("Power", "scale: 60", "a", "x"), layer("BNLL", "", "x")),
    "threshold": one("Threshold", "threshold: 0.3"),
    "tile": one("Tile", "axis: 2 tiles: 3"),
    "silence": net(layer("Slice", "", "a", "x y"), layer("Silence", "", "y", "")),
    "scale_after_batch_norm": net(
        layer("BatchNorm", "", "a", "x"), layer("Scale", "bias_term: true", "x", "x")
    ),
    "shared_weights": net(
        *(
            layer("InnerProduct", "num_output: 2", "a", top).replace(
                "bottom", 'param { name: "w" } bottom'
            )
            for top in "xy"
        )
    ),
    "in_place": net(
        layer("Power", "shift: 1", "a", "a"),
        layer("TanH", "", "a", "x"),
        layer("Dropout", "", "x", "x"),
        layer("ReLU", "", "x", "x"),
        layer("Eltwise", "", "x a"),
    ),
    "phases": net(
        layer("TanH", "", "a", "x").replace(" }", " include { phase: TRAIN } }"),
        layer("Sigmoid", "", "a", "x").replace(" }", " exclude { phase: TRAIN } }"),
        layer("AbsVal", "", "a", "y").replace(" }", ' include { stage: "other" } }'),
    ),
    "v1": """input: "a" input_dim: [2, 4, 5, 6]
        layers { name: "c" type: CONVOLUTION bottom: "a" top: "c" blobs_lr: [1, 2]
                 convolution_param { num_output: 2 kernel_size: 3 } }
        layers { name: "r" type: RELU bottom: "c" top: "c" }
        layers { name: "n" type: LRN bottom: "c" top: "n" }
        layers { name: "i" type: INNER_PRODUCT bottom: "n" top: "i"
                 inner_product_param { num_output: 3 } }
        layers { name: "t" type: TANH bottom: "i" top: "t" }
        layers { name: "v" type: ABSVAL bottom: "t" top: "v" }""",
}


def varied(count, seed=0):
    """Sliding-window layers of random sizes, strides and pads, `count` of each kind."""
    draw, cases = random.Random(seed), {}
    for index in range(count):
        groups = draw.choice([1, 1, 2, 8])
        shape = (2, groups * draw.choice([1, 2, 3, 16]), draw.randint(9, 16), draw.randint(9, 16))
        kernel = [draw.randint(1, 5) for _ in "hw"]
        window = " ".join(
            f"kernel_{side}: {size} stride_{side}: {draw.randint(1, 4)} "
            f"pad_{side}: {draw.choice([0, draw.randrange(size)])}"
            for side, size in zip("hw", kernel, strict=True)
        )
        filters = (
            f"{window} num_output: {groups * draw.choice([1, 3, 16])} group: {groups} "
            f"dilation: {draw.randint(1, 2)}"
        )
        lrn = (
            f"local_size: {draw.choice([1, 3, 5, 9])} alpha: {draw.random()} k: 1.5 "
            f"beta: {draw.choice([0.75, 0.5])} norm_region: {index % 2}"
        )
        for name, kind, settings in (
            ("convolution", "Convolution", filters),
            ("deconvolution", "Deconvolution", filters),
            ("max", "Pooling", window),
            ("average", "Pooling", f"pool: AVE {window}"),
            ("lrn", "LRN", lrn),
        ):
            cases[f"{name}_{index}"] = one(kind, settings, a=shape)
    return cases


def run_in_caffe(cases, folder):
    """An .npz file of each net's caffemodel, under NAME, and its outputs, under NAME:BLOB."""
    for name, text in cases.items():
        Path(folder, f"{name}.prototxt").write_text(text)
    files = [f"{name}.prototxt" for name in cases]
    for program in ([RANDOM_WEIGHTS], ["-c", FORWARD]):
        command = [REFERENCE_TOOLS / "pycaffe", *program, *files]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr[-3000:]
    return Path(folder, "results.npz")


def inputs_for(graph):
    draw = np.random.RandomState(1)
    return {name: draw.randn(*blob.shape).astype("f") for name, blob in graph.inputs.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        RECORDED.write_bytes(run_in_caffe(FIXED, scratch).read_bytes())
