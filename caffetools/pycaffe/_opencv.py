"""`cv2.dnn.readNetFromCaffe` and its net, with OpenCV 4's names and the shapes of its results."""

import functools
import math
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from caffetools import proto
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import log
from caffetools._nets.graph import Dims, Key, OnnxStep, Tensor
from caffetools._nets.layers.shapes import crop
from caffetools._nets.model import Model
from caffetools._nets.runner import Runner
from caffetools._nets.runtime import Session, check_gpu
from caffetools.errors import CaffeToolsError, FormatError, OptionError

_CUDA_TARGETS = (6, 7)  # DNN_TARGET_CUDA and DNN_TARGET_CUDA_FP16

custom_layers: dict[str, Any] = {}  # the classes that a script has registered, by type of layer


def readNetFromCaffe(
    prototxt: StrPath | bytes | Array, caffeModel: StrPath | bytes | Array | None = None
) -> "OpenCVNet":
    """A net from two files, or from their contents."""
    if isinstance(prototxt, str | os.PathLike):
        return OpenCVNet(Model(prototxt, os.fspath(caffeModel or "") or None))  # type: ignore[arg-type]
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("buffer.prototxt", "buffer.caffemodel")]
        for file, content in zip(files, (prototxt, caffeModel), strict=True):
            file.write_bytes(b"" if content is None else bytes(content))  # type: ignore[arg-type]
        return OpenCVNet(Model(files[0], files[1] if files[1].stat().st_size else None))


class _Plan(NamedTuple):
    """What a pass needs, which holds until the names, the shapes, the weights or the GPU change."""

    names: tuple[str, ...]
    session: Session
    outputs: list[tuple[Key, Callable[[Array], Array]]]
    unset_inputs: dict[str, Array]


class OpenCVNet:
    """Layers are numbered from 1, in the prototxt's order."""

    def __init__(self, model: Model) -> None:
        self._runner = Runner(model)
        self._layers = model.net.layers
        self._numbers = [number for number, layer in enumerate(self._layers) if layer.top]
        self._names = tuple(self._layers[number].name for number in self._numbers)
        self._inputs: dict[str, Array] = {}
        self._gpu: int | None = None
        self._plan: _Plan | None = None
        self._has_run = False
        self._ticks = 0

    def empty(self) -> bool:
        return False

    def setInput(
        self,
        blob: ArrayLike,
        name: str = "",
        scalefactor: float = 1.0,
        mean: ArrayLike | None = None,
    ) -> None:
        """`(blob - mean) * scalefactor` becomes the named input, or else the first."""
        model = self._runner.model
        name = name or model.input
        if name not in model.net.inputs:
            raise OptionError(f"The net's inputs are {list(model.net.inputs)}, not '{name}'.")
        values = np.array(blob, np.float32, order="C")
        if mean is not None and np.any(mean):
            means = np.pad(np.ravel(mean), (0, values.shape[1]))[: values.shape[1]]
            values -= means.reshape(-1, *[1] * (values.ndim - 2)).astype(np.float32)
        if scalefactor != 1:
            values *= np.float32(scalefactor)
        if name not in self._inputs or self._inputs[name].shape != values.shape:
            self._plan = None
        self._inputs[name] = values

    def forward(
        self, outputName: str | Sequence[str] = "", *, outBlobNames: Sequence[str] | None = None
    ) -> Any:
        """The last layer's output, a named layer's or blob's, or a tuple for a list of names."""
        asked = outputName if outBlobNames is None else outBlobNames
        names = (asked,) if isinstance(asked, str) else tuple(asked)
        started = cv2.getTickCount()
        if self._plan is None or self._plan.names != names:
            self._plan = self._planned(names)
        plan = self._plan
        results = plan.session.run(plan.unset_inputs | self._inputs)
        arrays = [finish(results[key]) for key, finish in plan.outputs]
        self._ticks = cv2.getTickCount() - started
        return arrays[0] if isinstance(asked, str) else tuple(arrays)

    def getLayerNames(self) -> tuple[str, ...]:
        return self._names

    def getLayerId(self, layer: str) -> int:
        return self._names.index(layer) + 1 if layer in self._names else -1

    def getLayer(self, layerId: int | str) -> "OpenCVLayer":
        index = self.getLayerId(layerId) if isinstance(layerId, str) else int(layerId)
        if not 1 <= index <= len(self._names):
            raise OptionError(f"The net has no layer {layerId!r}.")
        return OpenCVLayer(self, self._layers[self._numbers[index - 1]])

    def getUnconnectedOutLayers(self) -> Array:
        last: dict[str, int] = {}  # the layer that made each blob that none has read since
        for index, number in enumerate(self._numbers, 1):
            for blob in self._layers[number].bottom:
                last.pop(blob, None)
            last.update(dict.fromkeys(self._layers[number].top, index))
        return np.array(sorted(set(last.values()), key=lambda i: self._names[i - 1]), np.int32)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(self._names[index - 1] for index in self.getUnconnectedOutLayers())

    def getParam(self, layer: int | str, numParam: int = 0) -> Array:
        return self.getLayer(layer).blobs[numParam]

    def setParam(self, layer: int | str, numParam: int, blob: ArrayLike) -> None:
        blobs: list[ArrayLike] = list(self.getLayer(layer).blobs)
        blobs[numParam] = blob
        self.getLayer(layer).blobs = blobs

    def getPerfProfile(self) -> tuple[int, Array]:
        """The last pass in ticks of `cv2.getTickFrequency`. Single layers are not timed."""
        return self._ticks, np.zeros(len(self._names))

    def setPreferableBackend(self, backendId: int) -> None:
        """Every back end means ONNX Runtime."""

    def setPreferableTarget(self, targetId: int) -> None:
        """A CUDA target means a GPU. As in OpenCV, the CPU stands in where there is none."""
        self._gpu = self._plan = None
        if targetId in _CUDA_TARGETS:
            try:
                check_gpu()
                self._gpu = 0
            except CaffeToolsError as error:
                log.warning("Running on the CPU. %s", error)

    def enableFusion(self, fusion: bool) -> None:
        """ONNX Runtime makes this choice itself."""

    def enableWinograd(self, useWinograd: bool) -> None:
        """ONNX Runtime makes this choice itself."""

    def _declared_inputs(self) -> dict[str, Dims | None]:
        return self._runner.model.net.inputs

    def _planned(self, names: tuple[str, ...]) -> _Plan:
        model = self._runner.model
        keys = [self._key(name) for name in names or [""]]
        if not self._inputs:
            raise OptionError("The net has no input yet. Call setInput before forward.")
        if not self._has_run:  # a script may register classes until then
            _follow_registered_classes(model)
        self._has_run = True
        shapes = {name: values.shape for name, values in self._inputs.items()}
        if len(shapes) < len(model.net.inputs):
            shapes = model.input_shapes() | shapes
        span = range(max(number for number, _ in keys) + 1)
        graph = self._runner.graph(shapes, span)
        try:
            model.weights.check_set(list(graph.parameters), ", and getLayer's blobs were not set")
        except FormatError as error:
            raise FormatError(f"{model.path}: {error}.") from None
        outputs: list[tuple[Key, Callable[[Array], Array]]] = [
            (key, _finisher(self._layers[key[0]], graph.tensor(key), graph.batch)) for key in keys
        ]
        unset = {name: np.zeros(shapes[name], np.float32) for name in shapes.keys() - self._inputs}
        unset.update((name, dummy.values()) for name, dummy in model.net.dummies.items())
        return _Plan(names, self._runner.session(shapes, span, keys, self._gpu), outputs, unset)

    def _key(self, name: str) -> tuple[int, int]:
        """The number of the layer that makes a named output, and which of its tops that is."""
        if not name:
            return self._numbers[-1], 0
        if name in self._names:
            return self._numbers[self._names.index(name)], 0
        for number in reversed(self._numbers):
            tops = list(self._layers[number].top)
            if name in tops:
                return number, tops.index(name)
        raise OptionError(f"The net has no layer or blob '{name}'.")


class OpenCVLayer:
    def __init__(self, net: OpenCVNet, layer: proto.LayerParameter) -> None:
        self._net = net
        self.name: str = layer.name
        self.type: str = layer.type

    @property
    def blobs(self) -> tuple[Array, ...]:
        """Copies, as in OpenCV: assign the whole list to change the weights."""
        stored = self._net._runner.model.weights.stored
        return tuple(array.copy() for array in stored.get(self.name, ()))

    @blobs.setter
    def blobs(self, arrays: Sequence[ArrayLike]) -> None:
        blobs = [np.array(array, np.float32, order="C") for array in arrays]
        model = self._net._runner.model
        layer = next(layer for layer in model.net.layers if layer.name == self.name)
        is_dense = self.type == "InnerProduct"
        settings = layer.inner_product_param if is_dense else layer.convolution_param
        if len(blobs) == 1 and settings.num_output and settings.bias_term:
            blobs.append(np.zeros(settings.num_output, np.float32))  # there, a bias can be left out
        self._net._runner, self._net._plan = Runner(model.with_weights({self.name: blobs})), None


def _finisher(layer: proto.LayerParameter, top: Tensor, batch: int) -> Callable[[Array], Array]:
    """What gives a result OpenCV's form, which has at least two axes."""
    if layer.type == "DetectionOutput":
        return functools.partial(_detections, layer.detection_output_param.keep_top_k * batch)
    if len(top.shape) < 2:
        return lambda values: values.reshape(-1, 1)
    return np.asarray


def _detections(room: int, values: Array) -> Array:
    """Each image's rows by their score, and then rows of zeros."""
    rows = values[0, 0, values[0, 0, :, 1] >= 0]
    result = np.zeros((1, 1, max(room, len(rows), 1), 7), np.float32)
    result[0, 0, : len(rows)] = rows[np.lexsort((-rows[:, 2], rows[:, 0]))]
    return result


def _follow_registered_classes(model: Model) -> None:
    for kind in {layer.type for layer in model.net.layers}.intersection(custom_layers):
        if kind != "Crop":
            raise OptionError(f"A registered class cannot replace {kind} layers.")
        model.replaced[kind] = functools.partial(_custom_crop, custom_layers[kind])


def _custom_crop(layer_class: Any, step: OnnxStep) -> list[Tensor]:
    """Edge detection scripts register a Crop that centres. A trial shows where theirs cuts."""
    shapes = [bottom.shape for bottom in step.take(2)]
    places = np.arange(math.prod(shapes[0])).reshape(shapes[0])
    layer = layer_class({}, [])
    layer.getMemoryShapes([list(shape) for shape in shapes])
    (part,) = layer.forward([places, np.zeros(shapes[1], np.float32)])
    corner = [int(at) for at in np.unravel_index(int(part.flat[0]), shapes[0])]
    window = np.s_[:, :, corner[2] : corner[2] + shapes[1][2], corner[3] : corner[3] + shapes[1][3]]
    if not np.array_equal(part, places[window]):
        raise FormatError("the registered class does more than cut out a window")
    return crop(step, corner[step.axis(step.layer.crop_param.axis) :])
