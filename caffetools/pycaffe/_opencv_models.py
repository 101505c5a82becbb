"""OpenCV 4's `dnn_Model`, `dnn_ClassificationModel` and `dnn_DetectionModel` over a Caffe net."""

from collections.abc import Sequence
from typing import Any, Self

import cv2
import numpy as np

from caffetools._base.types import Array
from caffetools.errors import ImageError, OptionError
from caffetools.pycaffe._opencv import OpenCVNet

_IMAGE_INFO = "im_info"  # the second input of Faster R-CNN and R-FCN
_IMAGE_INFO_SCALE = 1.6  # OpenCV gives this for any picture

Scalar = float | Sequence[float]


class OpenCVModel:
    """A net with the preprocessing of `cv2.dnn.blobFromImage`."""

    def __init__(self, net: OpenCVNet) -> None:
        self._net = net
        self._outputs: Sequence[str] = net.getUnconnectedOutLayersNames()
        self._inputs = net._declared_inputs()
        self._preprocessing: Any = cv2.dnn.Image2BlobParams()
        shape = next(iter(self._inputs.values()))
        if shape is not None and len(shape) == 4:
            self.setInputSize(shape[3], shape[2])

    def setInputParams(
        self,
        scale: float = 1.0,
        size: Sequence[int] = (0, 0),
        mean: Scalar = 0,
        swapRB: bool = False,
        crop: bool = False,
    ) -> None:
        self.setInputScale(scale).setInputSize(size).setInputMean(mean)
        self.setInputSwapRB(swapRB).setInputCrop(crop)

    def setInputSize(
        self, width: Any = None, height: int | None = None, *, size: Sequence[int] | None = None
    ) -> Self:
        """A width and a height, or the two as a pair."""
        if size is None:
            size = width if height is None else (width, height)
        self._preprocessing.size = tuple(size)
        return self

    def setInputMean(self, mean: Scalar) -> Self:
        self._preprocessing.mean = mean
        return self

    def setInputScale(self, scale: Scalar) -> Self:
        factors = np.ravel(scale).tolist()
        self._preprocessing.scalefactor = factors if any(factors[1:]) else factors[:1] * 4
        return self

    def setInputSwapRB(self, swapRB: bool) -> Self:
        self._preprocessing.swapRB = swapRB
        return self

    def setInputCrop(self, crop: bool) -> Self:
        mode = cv2.dnn.DNN_PMODE_CROP_CENTER if crop else cv2.dnn.DNN_PMODE_NULL
        self._preprocessing.paddingmode = mode
        return self

    def setOutputNames(self, outNames: Sequence[str]) -> Self:
        self._outputs = tuple(outNames)
        return self

    def setPreferableBackend(self, backendId: int) -> Self:
        return self

    def setPreferableTarget(self, targetId: int) -> Self:
        self._net.setPreferableTarget(targetId)
        return self

    def enableWinograd(self, useWinograd: bool) -> Self:
        return self

    def predict(self, frame: Array) -> tuple[Array, ...]:
        """The net's outputs for one picture."""
        width, height = self._preprocessing.size
        if not width or not height:
            raise OptionError("The model has no input size. Call setInputSize(width, height).")
        if frame is None:
            raise ImageError("The picture is None, as from cv2.imread of a missing file.")
        self._net.setInput(cv2.dnn.blobFromImageWithParams(frame, self._preprocessing))
        if _IMAGE_INFO in self._inputs:
            self._net.setInput([[height, width, _IMAGE_INFO_SCALE]], _IMAGE_INFO)
        return tuple(self._net.forward(self._outputs))


class ClassificationModel(OpenCVModel):
    _applies_softmax = False

    def setEnableSoftmaxPostProcessing(self, enable: bool) -> Self:
        self._applies_softmax = enable
        return self

    def getEnableSoftmaxPostProcessing(self) -> bool:
        return self._applies_softmax

    def classify(self, frame: Array) -> tuple[int, float]:
        """The best class and its score."""
        if len(self._outputs) != 1:
            raise OptionError(
                f"classify needs one output, but the net has {list(self._outputs)}. Choose one "
                "with setOutputNames."
            )
        scores = self.predict(frame)[0].ravel()
        if self._applies_softmax:
            scores = np.exp(scores - scores.max())
            scores /= scores.sum()
        return int(scores.argmax()), float(scores.max())


class DetectionModel(OpenCVModel):
    _suppresses_across_classes = False

    def setNmsAcrossClasses(self, value: bool) -> Self:
        self._suppresses_across_classes = value
        return self

    def getNmsAcrossClasses(self) -> bool:
        return self._suppresses_across_classes

    def detect(
        self, frame: Array, confThreshold: float = 0.5, nmsThreshold: float = 0.0
    ) -> tuple[Any, Any, Any]:
        """Classes, scores, and boxes as left, top, width and height.

        As in OpenCV, `nmsThreshold` is not used: a DetectionOutput layer has its own.
        """
        last = self._net.getLayer(self._net.getLayerNames()[-1])
        if last.type != "DetectionOutput":
            raise OptionError(
                f"detect needs a net that ends in a DetectionOutput layer, not in the {last.type} "
                f"layer '{last.name}'. Call predict, and decode its outputs."
            )
        rows = np.concatenate([output.reshape(-1, 7) for output in self.predict(frame)])
        rows = rows[rows[:, 2] >= np.float32(confThreshold)]
        if not len(rows):
            return (), (), ()
        size = self._preprocessing.size if _IMAGE_INFO in self._inputs else frame.shape[1::-1]
        boxes = [_box(corners, *size) for corners in rows[:, 3:]]
        return rows[:, 1].astype(np.int32), rows[:, 2].copy(), np.array(boxes, np.int32)


def _box(corners: Array, frame_width: int, frame_height: int) -> tuple[int, int, int, int]:
    """A box within the picture. OpenCV takes tiny corners as shares of its size, not as pixels."""
    left, top, right, bottom = map(int, corners)
    if right - left < 2 or bottom - top < 2:
        size = np.array([frame_width, frame_height] * 2, np.float32)
        left, top, right, bottom = map(int, corners * size)
    width, height = right - left + 1, bottom - top + 1
    left = max(0, min(left, frame_width - 1))
    top = max(0, min(top, frame_height - 1))
    width = max(1, min(width, frame_width - left))
    height = max(1, min(height, frame_height - top))
    return left, top, width, height
