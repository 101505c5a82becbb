"""An SSD that finds one box in the middle of any picture, with a score of 0.9."""

from pathlib import Path

import numpy as np

from tests.nets.layer_cases import layer, net
from tests.nets.tiny import save_weights


def write_detector(stem, side, box_side, channels):
    """Its output has the name that WeChat's QR decoder asks for."""
    filters = "num_output: {} kernel_size: 1".format
    text = net(
        layer("Pooling", "pool: AVE global_pooling: true", "a", "cell"),
        layer("Convolution", filters(4), "cell", "offsets", "offsets"),
        layer("Convolution", filters(2), "cell", "scores", "scores"),
        layer("Flatten", "", "offsets", "loc"),
        layer("Flatten", "", "scores", "conf"),
        layer("PriorBox", f"min_size: {box_side} clip: true variance: 0.1", "cell a", "priors"),
        layer(
            "DetectionOutput",
            "num_classes: 2 share_location: true background_label_id: 0 code_type: CENTER_SIZE "
            "nms_param { nms_threshold: 0.45 top_k: 5 } keep_top_k: 5 confidence_threshold: 0.2",
            "loc conf priors",
            "detection_output",
        ),
        a=(1, channels, side, side),
    )
    Path(f"{stem}.prototxt").write_text(text.replace('"a"', '"data"'))
    weights = {
        "offsets": [np.zeros((4, channels, 1, 1)), np.zeros(4)],
        "scores": [np.zeros((2, channels, 1, 1)), np.array([0.1, 0.9])],
    }
    save_weights(f"{stem}.caffemodel", weights)
