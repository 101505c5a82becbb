"""Giving `cv2` back its Caffe importer, its old constants, and model classes for Caffe nets."""

import abc
import functools
import os
from typing import Any

import cv2

from caffetools.pycaffe import _opencv, _opencv_models

_CAFFE_SUFFIXES = (".caffemodel", ".prototxt")
_OPENCV_2_CONSTANTS = {
    "CV_AA": cv2.LINE_AA,
    "CV_LOAD_IMAGE_COLOR": cv2.IMREAD_COLOR,
    "CV_LOAD_IMAGE_GRAYSCALE": cv2.IMREAD_GRAYSCALE,
    "CV_LOAD_IMAGE_UNCHANGED": cv2.IMREAD_UNCHANGED,
}
_MODEL_CLASSES = {
    "Model": _opencv_models.OpenCVModel,
    "ClassificationModel": _opencv_models.ClassificationModel,
    "DetectionModel": _opencv_models.DetectionModel,
}


def add_to_opencv() -> None:
    module: Any = cv2
    module.dnn.readNetFromCaffe = _opencv.readNetFromCaffe
    module.dnn.readNet = functools.partial(_read_net, cv2.dnn.readNet)
    module.dnn_registerLayer = functools.partial(_register, module.dnn_registerLayer)
    module.dnn_unregisterLayer = functools.partial(_unregister, module.dnn_unregisterLayer)
    for name, ours in _MODEL_CLASSES.items():
        either = _either_class(getattr(module.dnn, name), ours)
        setattr(module.dnn, name, either)
        setattr(module, f"dnn_{name}", either)
    vars(module.dnn).setdefault("DNN_BACKEND_HALIDE", 1)  # samples list it among their choices
    vars(module).setdefault("cv", _OpenCV2Names())
    for old, value in _OPENCV_2_CONSTANTS.items():
        vars(module).setdefault(old, value)


class _OpenCV2Names:
    """`cv2.cv`, as far as it held constants: `cv2.cv.CV_BGR2GRAY` is `cv2.COLOR_BGR2GRAY`."""

    def __getattr__(self, old: str) -> Any:
        name = old.removeprefix("CV_")
        for new in (old, name, f"COLOR_{name}", f"VideoWriter_{name.lower()}"):
            if old.startswith("CV_") and hasattr(cv2, new):
                return getattr(cv2, new)
        raise AttributeError(f"cv2.cv.{old} belongs to OpenCV 2. Use its successor in cv2.")


def _read_net(read_other: Any, *arguments: Any, **keywords: Any) -> Any:
    return _caffe_net(*arguments, **keywords) or read_other(*arguments, **keywords)


def _caffe_net(*arguments: Any, **keywords: Any) -> _opencv.OpenCVNet | None:
    """The net that the arguments of `readNet` name, or None if it is not Caffe's."""
    given = [*arguments, *keywords.values()]
    if all(isinstance(value, str | os.PathLike | int) for value in given):
        return _from_files(*arguments, **keywords)
    return _from_buffers(*arguments, **keywords)


def _from_files(
    model: Any = "", config: Any = "", framework: str = "", engine: int = 0
) -> _opencv.OpenCVNet | None:
    """OpenCV takes the two files in either order."""
    has_suffix = any(str(file).endswith(_CAFFE_SUFFIXES) for file in (model, config))
    if not has_suffix and framework.lower() != "caffe":
        return None
    if str(model).endswith(".prototxt") or str(config).endswith(".caffemodel"):
        return _opencv.readNetFromCaffe(model, config)
    return _opencv.readNetFromCaffe(config, model)


def _from_buffers(
    framework: Any = "", bufferModel: Any = None, bufferConfig: Any = b"", **others: Any
) -> _opencv.OpenCVNet | None:
    if str(framework).lower() != "caffe":
        return None
    return _opencv.readNetFromCaffe(bufferConfig, bufferModel)


def _either_class(theirs: Any, ours: type[_opencv_models.OpenCVModel]) -> type:
    """It makes our object for a Caffe net, and else OpenCV's, a subclass of which would crash."""

    def new(cls: type, *arguments: Any, **keywords: Any) -> Any:
        first = next(iter([*arguments, *keywords.values()]), None)
        net = _caffe_net(*arguments, **keywords) if isinstance(first, str | os.PathLike) else first
        return ours(net) if isinstance(net, _opencv.OpenCVNet) else theirs(*arguments, **keywords)

    either = abc.ABCMeta(theirs.__name__, (), {"__new__": new})
    either.register(theirs)
    either.register(ours)
    return either


def _register(register_theirs: Any, kind: str, layer_class: Any) -> None:
    _opencv.custom_layers[kind] = layer_class
    register_theirs(kind, layer_class)


def _unregister(unregister_theirs: Any, kind: str) -> None:
    _opencv.custom_layers.pop(kind, None)
    unregister_theirs(kind)
