"""`cv2.dnn_DetectionModel` and `cv2.dnn_ClassificationModel` on Caffe nets."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from caffetools import OptionError, export_onnx
from caffetools.pycaffe import readNetFromCaffe
from caffetools.pycaffe._opencv_models import ClassificationModel, DetectionModel
from tests.nets.tiny import TinyNet, assert_close
from tests.nets.tiny_detector import write_detector
from tests.support import picture

SCRIPT = """
import cv2, numpy as np
frame = np.load("frame.npy")
detector = cv2.dnn_DetectionModel("ssd.prototxt", "ssd.caffemodel")
print([part.tolist() for part in detector.detect(frame)[::2]], detector.detect(frame, 0.99))
classifier = cv2.dnn.ClassificationModel(cv2.dnn.readNet("net.caffemodel", "deploy.prototxt"))
for model in (classifier, cv2.dnn_ClassificationModel("net.onnx")):
    model.setInputParams(0.02, (6, 6), (90, 20, 50), swapRB=True, crop=True)
    print("%d %.3f" % model.classify(frame))
"""
PRINTED_BY_OPENCV_4 = """\
[[1], [[16, 9, 58, 32]]] ((), (), ())
1 0.999
1 0.999
"""


def prepare():
    export_onnx(*TinyNet().files, "net.onnx")
    write_detector("ssd", side=32, box_side=20, channels=3)
    np.save("frame.npy", picture(0, 50, 90))
    Path("script.py").write_text(SCRIPT)


def test_the_wrappers_give_what_opencv_4_gave():
    prepare()
    command = [sys.executable, "-m", "caffetools.pycaffe", "script.py"]
    assert subprocess.check_output(command, text=True) == PRINTED_BY_OPENCV_4


def test_softmax_can_follow_a_chosen_output():
    tiny, frame = TinyNet(), picture(0, 6, 6)
    model = ClassificationModel(readNetFromCaffe(*tiny.files))
    model.setOutputNames(["fc"]).setEnableSoftmaxPostProcessing(True).setInputScale(2)
    expected = tiny(frame.transpose(2, 0, 1)[None] * 2.0)
    assert_close(np.array(model.classify(frame)), [expected.argmax(), expected.max()])


def test_detect_refuses_a_net_that_is_no_detector():
    with pytest.raises(OptionError, match="not in the Softmax layer 'prob'"):
        DetectionModel(readNetFromCaffe(*TinyNet().files)).detect(picture(0))
