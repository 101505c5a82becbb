"""Nets for the PyTorch tests, and ways to run a module on arrays."""

import runpy
from pathlib import Path

from tests.nets import fork_cases
from tests.nets.layer_cases import layer, net, one

_POOLING = layer("Pooling", "kernel_size: 2 stride: 2", "a", "x mask")
_PYTHON_PROPOSAL = """module: "rpn.proposal_layer" layer: "ProposalLayer"
                      param_str: "'feat_stride': 16 \\n'scales': !!python/tuple [1, 2]" """

# What `fork_cases` lacks, since OpenCV cannot run it.
MORE_FORK_CASES = {
    "clip": one("Clip", "min: -0.5 max: 0.2"),
    "swish": one("Swish", "beta: 2"),
    "leaky_relu6": one("ReLU6", "negative_slope: 0.1"),
    "crop_center": one("CropCenter", "crop_size: [0, 0, 1, 2]"),
    "upsample": one("Upsample", "scale_h: 3 scale_w: 2"),
    "upsample_to_a_size": one("Upsample", "upsample_h: 8 upsample_w: 13"),
    "unpool": net(_POOLING, layer("Upsample", "scale: 2 pad_out_h: true", "x mask")),
    "interp_factors": one("Interp", "shrink_factor: 2 zoom_factor: 4 pad_end: -1"),
    "interp_to_a_bottom": one("Interp", b=(2, 1, 7, 3)),
    "segnet_folded": one("BN", "bn_mode: INFERENCE"),
    "segnet_by_batch": one("BN", "scale_filler { value: 1 }"),
    "pspnet": one("BN", "eps: 0.1"),
    "axpy": net(layer("Axpy", "", "f a b"), f=(2, 4, 1, 1), b=(2, 4, 5, 6)),
    "darknet": net(
        layer("Pooling", "kernel_size: 2 stride: 1", "a", "x"), layer("Concat", "", "x a")
    ),
    "priors_of_a_stated_size": fork_cases.priors("min_size: 10 img_size: 100 step: 20"),
    "python_proposal": fork_cases.proposals("Python", _PYTHON_PROPOSAL, 6),
    "lstm": net(
        layer("ContinuationIndicator", "time_step: 3 batch_size: 2", "", "cont"),
        layer("LSTM", "num_output: 4", "a cont"),
        a=(3, 2, 5),
    ),
}
FORK_CASES = {
    **{name: text for name, text in fork_cases.CASES.items() if "detections" not in name},
    **MORE_FORK_CASES,
}


def with_fields(text, fields):
    """A layer from `layer`, with further fields of its own."""
    return text.replace(" type:", f" {fields} type:", 1)


FILLED = 'weight_filler { type: "xavier" } bias_filler { type: "gaussian" }'
BLOCK = net(
    layer("Convolution", f"num_output: 3 kernel_size: 3 {FILLED}", "a", "conv", "conv"),
    layer("BatchNorm", "moving_average_fraction: 0.9", "conv", "conv", "bn"),
    layer("Scale", "bias_term: true", "conv", "conv", "scale"),
    layer("ReLU", "", "conv", "conv", "relu"),
    layer("InnerProduct", f"num_output: 5 {FILLED}", "conv", "fc", "fc"),
    layer("Softmax", "", "fc", "prob", "prob"),
)


def written(text, name="net"):
    Path(f"{name}.prototxt").write_text(text)
    return f"{name}.prototxt"


def run(module, inputs, outputs):
    """The module's results as arrays, by name."""
    import torch

    with torch.no_grad():
        results = module(*map(torch.from_numpy, inputs))
    results = results if len(outputs) > 1 else {outputs[0]: results}
    assert list(results) == list(outputs)
    return {name: tensor.numpy() for name, tensor in results.items()}


def exported(folder):
    return runpy.run_path(f"{folder}/model.py")["load"]()
