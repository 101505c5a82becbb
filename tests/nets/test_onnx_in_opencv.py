"""Exported ONNX in OpenCV 5, which is how C++, Java and C# programs keep their Caffe nets."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from caffetools import export_onnx
from tests.nets import fork_cases, layer_cases
from tests.nets.layer_cases import one
from tests.nets.tiny import assert_close, save_weights
from tests.nets.tiny_detector import write_detector

BEYOND_OPENCV = {
    "bnll": "its Softplus overflows above 88",
    "detections_corner": "it suppresses inside-out boxes in another way",
    "detections_unshared": "it needs a confidence threshold",
    "proposal": "it needs a confidence threshold",
    "roi_pooling": "it lacks MaxRoiPool",
}
CASES = {
    name: text
    for name, text in (layer_cases.FIXED | fork_cases.CASES).items()
    if name not in BEYOND_OPENCV
}


@pytest.mark.skipif(cv2.__version__.startswith("4."), reason="needs OpenCV 5's ONNX engine")
@pytest.mark.parametrize("name", CASES)
def test_each_layer_gives_in_opencv_what_it_gives_here(name):
    loaded, inputs = fork_cases.prepared("net", CASES[name])
    expected = loaded.forward(**inputs)
    export_onnx("net.prototxt", "net.caffemodel", "net.onnx")
    theirs = cv2.dnn.readNetFromONNX("net.onnx")
    for blob, values in inputs.items():
        theirs.setInput(values, blob)
    for actual, wanted in zip(theirs.forward(list(expected)), expected.values(), strict=True):
        assert_close(actual, wanted)


DECODE = """
import cv2, numpy as np
code = cv2.QRCodeEncoder_create().encode("caffetools")
code = cv2.resize(code, None, fx=3, fy=3, interpolation=cv2.INTER_NEAREST)
decoder = cv2.wechat_qrcode_WeChatQRCode("detect.onnx", "sr.onnx")
for margin in ((10, 10), (20, 40)):
    print(decoder.detectAndDecode(np.pad(code, margin, constant_values=255))[0])
"""


@pytest.mark.opencv_contrib
def test_wechats_decoder_takes_a_detector_and_an_enlarger_of_free_size(reference):
    write_detector("detect", side=384, box_side=400, channels=1)
    enlarger = one("Deconvolution", "num_output: 1 kernel_size: 2 stride: 2", a=(1, 1, 224, 224))
    Path("sr.prototxt").write_text(enlarger)
    save_weights("sr.caffemodel", {"Deconvolutionout": [np.ones((1, 1, 2, 2)), np.zeros(1)]})
    for stem in ("detect", "sr"):
        export_onnx(f"{stem}.prototxt", f"{stem}.caffemodel", f"{stem}.onnx", free_size=True)
    assert reference("pyopencv_contrib", "-c", DECODE).stdout == "('caffetools',)\n" * 2
