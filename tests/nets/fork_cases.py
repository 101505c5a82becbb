"""Small nets of the forks' layers that OpenCV 4 runs too.

`python -m tests.nets.fork_cases` has OpenCV 4 record its results again.
"""

import contextlib
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from caffetools import pycaffe as caffe
from tests.nets.layer_cases import layer, net, one
from tests.support import REFERENCE_TOOLS

RECORDED = Path(__file__).with_name("recorded_by_opencv.npz")

FORWARD = """
import sys, cv2, numpy as np
results = {}
for name in sys.argv[1:]:
    net = cv2.dnn.readNetFromCaffe(name + '.prototxt', name + '.caffemodel')
    for blob, values in np.load(name + '.npz').items():
        net.setInput(values, blob)
    results[name] = net.forward().copy()
np.savez_compressed('results.npz', **results)
"""

IMAGE = (2, 3, 40, 60)
VARIANCES = "variance: [0.1, 0.1, 0.2, 0.2]"


def priors(settings):
    return one("PriorBox", settings, b=IMAGE)


def detector(settings, sets=1, batch=2):
    """90 priors and four classes."""
    boxes = f"min_size: 16 aspect_ratio: 2 clip: false {VARIANCES}"
    return net(
        layer("PriorBox", boxes, "a image", "priors"),
        layer("Sigmoid", "", "conf", "scores"),
        layer("DetectionOutput", f"num_classes: 4 {settings}", "loc scores priors"),
        a=(batch, 1, 5, 6),
        image=(batch, *IMAGE[1:]),
        loc=(batch, 360 * sets),
        conf=(batch, 360),
    )


def regions(kind, settings, channels):
    return net(layer(kind, settings, "a rois"), a=(1, channels, 9, 12), rois=(6, 5))


def proposals(kind, settings, anchors):
    return net(
        layer("Sigmoid", "", "a", "scores"),
        layer("Power", "scale: 0.2", "b", "offsets"),
        layer(kind, settings, "scores offsets im_info"),
        a=(1, 2 * anchors, 5, 6),
        b=(1, 4 * anchors, 5, 6),
        im_info=(1, 3),
    )


NMS = "nms_param { nms_threshold: 0.45 top_k: 20 }"
USUAL = "share_location: true background_label_id: 0 confidence_threshold: 0.6"
CASES = {
    "permute": one("Permute", "order: [0, 2, 3, 1]"),
    "normalize": one("Normalize", "across_spatial: false channel_shared: false"),
    "normalize_whole": one("Normalize", "across_spatial: true channel_shared: true eps: 0.5"),
    "pool_floor": one("Pooling", "pool: MAX kernel_size: 2 stride: 2 ceil_mode: false"),
    "average_floor": one("Pooling", "pool: AVE kernel_size: 3 stride: 2 pad: 1 ceil_mode: false"),
    "depthwise": one("ConvolutionDepthwise", "num_output: 4 group: 4 kernel_size: 3 pad: 1"),
    "shuffle": one("ShuffleChannel", "group: 2", a=(2, 6, 2, 3)),
    "interp": one("Interp", "height: 8 width: 4"),
    "interp_zoom": one("Interp", "zoom_factor: 3"),
    "relu6": net(layer("Power", "scale: 5", "a", "x"), layer("ReLU6", "", "x")),
    "dropout_scales": one("Dropout", "dropout_ratio: 0.25 scale_train: false"),
    "nvcaffe_batch_norm": one("BatchNorm", "scale_bias: true eps: 0.01"),
    "priors": priors(f"min_size: 10.5 max_size: 20 aspect_ratio: [2, 3] clip: false {VARIANCES}"),
    "priors_clipped": priors(
        "min_size: [9, 30] max_size: [12, 40] aspect_ratio: [1, 2] flip: false clip: true "
        "variance: 0.2 step_h: 7 step_w: 9 offset: 0.25"
    ),
    "priors_offsets": priors(
        f"min_size: 9 aspect_ratio: 5 clip: false {VARIANCES} "
        "offset_h: [0.5, 1] offset_w: [0.5, 0.5]"
    ),
    "priors_sizes": priors(f"width: [5, 9] height: [7, 3] step: 8 clip: false {VARIANCES}"),
    "detections": detector(f"{USUAL} {NMS} code_type: CENTER_SIZE keep_top_k: 12"),
    "detections_few": detector(f"{USUAL} {NMS} code_type: CENTER_SIZE keep_top_k: 80 clip: true"),
    "detections_corner": detector(f"{USUAL} {NMS} code_type: CORNER keep_top_k: 30"),
    "detections_unshared": detector(
        "share_location: false background_label_id: 2 code_type: CENTER_SIZE keep_top_k: 30 "
        "nms_param { nms_threshold: 0.2 }",
        sets=4,
    ),
    "detections_none": detector(
        f"{USUAL.replace('0.6', '1')} {NMS} code_type: CORNER keep_top_k: 5"
    ),
    "roi_pooling": regions("ROIPooling", "pooled_h: 2 pooled_w: 3 spatial_scale: 0.25", 2),
    "psroi_pooling": regions("PSROIPooling", "output_dim: 2 group_size: 3 spatial_scale: 0.25", 18),
    "proposal": proposals(
        "Proposal",
        "feat_stride: 16 ratio: [0.5, 1, 2] scale: [1, 3] pre_nms_topn: 90 post_nms_topn: 40 "
        "nms_thresh: 0.6",
        6,
    ),
}


def prepared(name, text):
    """Write NAME.prototxt and NAME.caffemodel with seeded weights. Returns the net and inputs."""
    Path(f"{name}.prototxt").write_text(text)
    loaded, draw = caffe.Net(f"{name}.prototxt", caffe.TEST), np.random.RandomState(2)
    for blobs in loaded.params.values():
        for blob in blobs:
            blob.data[...] = draw.uniform(0.5, 1.5, blob.shape)
    loaded.save(f"{name}.caffemodel")
    inputs = {blob: draw.randn(*loaded.blobs[blob].shape).astype("f") for blob in loaded.inputs}
    if "rois" in inputs:  # some reach beyond the image, and one lies outside it
        corners = np.r_[draw.uniform(0, 30, (5, 2)), [[60, 60]]]
        sizes = draw.uniform(0, 30, (6, 2))
        inputs["rois"] = np.c_[np.zeros(6), corners, corners + sizes].astype("f")
    if "im_info" in inputs:
        inputs["im_info"] = np.float32([[80, 96, 1]])
    return loaded, inputs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for case, prototxt in CASES.items():
            np.savez(case, **prepared(case, prototxt)[1])
        subprocess.run([REFERENCE_TOOLS / "pyopencv4", "-c", FORWARD, *CASES], check=True)
        RECORDED.write_bytes(Path("results.npz").read_bytes())
