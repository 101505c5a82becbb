"""Giving `cv2` back its Caffe importer, in a process that asks for that."""

import os
from typing import Any

_CAFFE_SUFFIXES = (".caffemodel", ".prototxt")

custom_layers: dict[str, Any] = {}  # the script's classes, by the type of layer


def add_to_opencv() -> None:
    import cv2

    module: Any = cv2
    their_read, their_register = cv2.dnn.readNet, module.dnn_registerLayer
    their_unregister = module.dnn_unregisterLayer

    def read_net(*arguments: Any, **keywords: Any) -> Any:
        """`readNet(model, config, framework)` in either order, or `readNet("caffe", buffers)`."""
        given = dict(zip(("model", "config", "framework"), arguments, strict=False)) | keywords
        model, config = given.get("model", ""), given.get("config", "")
        if not all(isinstance(value, str | os.PathLike) for value in given.values()):
            buffers = [*arguments, *keywords.values()]
            if str(buffers[0]).lower() == "caffe":
                return _read(*buffers[:0:-1])
        elif str(given.get("framework")).lower() == "caffe" or any(
            str(file).endswith(_CAFFE_SUFFIXES) for file in (model, config)
        ):
            is_swapped = str(model).endswith(".prototxt") or str(config).endswith(".caffemodel")
            return _read(model, config) if is_swapped else _read(config, model)
        return their_read(*arguments, **keywords)

    def register(kind: str, layer_class: Any) -> None:
        custom_layers[kind] = layer_class
        their_register(kind, layer_class)

    def unregister(kind: str) -> None:
        custom_layers.pop(kind, None)
        their_unregister(kind)

    module.dnn.readNetFromCaffe, module.dnn.readNet = _read, read_net
    module.dnn_registerLayer, module.dnn_unregisterLayer = register, unregister
    vars(module.dnn).setdefault("DNN_BACKEND_HALIDE", 1)  # samples list it among their choices


def _read(*arguments: Any, **keywords: Any) -> Any:
    from caffetools.pycaffe._opencv import readNetFromCaffe

    return readNetFromCaffe(*arguments, **keywords)
