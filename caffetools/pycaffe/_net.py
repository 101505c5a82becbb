"""`caffe.Net`, for forward passes."""

import functools
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from caffetools import proto
from caffetools._nets.graph import Dims
from caffetools._nets.model import Model
from caffetools._nets.runtime import Session
from caffetools._parallel import resolve_jobs
from caffetools._types import Array, StrPath
from caffetools._wording import shape_text
from caffetools.errors import FormatError, OptionError
from caffetools.pycaffe._mode import chosen_gpu


class Blob:
    """An array of a net. A hidden one is computed when its `data` is first asked for."""

    def __init__(self, data: Array) -> None:
        self._data = data
        self._fetch: Callable[[], Array] | None = None

    @property
    def data(self) -> Array:
        if self._fetch:
            self._data, self._fetch = self._fetch(), None
        return self._data

    def reshape(self, *shape: int) -> None:
        """Give an input another shape. The other blobs follow at the next forward pass."""
        if shape != self.shape:
            same_size = math.prod(shape) == self.count
            self._data = self.data.reshape(shape) if same_size else np.zeros(shape, np.float32)
            self._fetch = None

    @property
    def shape(self) -> Dims:
        return self._data.shape

    @property
    def count(self) -> int:
        return self._data.size

    num = property(lambda self: (*self.shape, 1)[0])
    channels = property(lambda self: (*self.shape, 1, 1)[1])
    height = property(lambda self: (*self.shape, 1, 1, 1)[2])
    width = property(lambda self: (*self.shape, 1, 1, 1, 1)[3])


class Net:
    """`Net(prototxt, caffemodel, TEST)`, or `Net(prototxt, TEST, weights=caffemodel)`."""

    def __init__(
        self,
        network_file: StrPath,
        *arguments: StrPath | int,
        phase: int = proto.TEST,
        weights: StrPath | None = None,
    ) -> None:
        for argument in arguments:
            if isinstance(argument, str | os.PathLike):
                weights = argument
            else:
                phase = argument
        if phase != proto.TEST:
            raise OptionError("A net runs in the TEST phase only.")
        self._model = Model(network_file, weights)
        shapes = self._model.input_shapes()
        self.inputs = list(shapes)
        self.outputs = list(self._model.net.outputs)
        self.blobs: dict[str, Blob] = {}
        self._wanted = dict.fromkeys(self.outputs)
        self._session: Session | None = None
        self._partial: tuple[str, Session] | None = None  # the latest `end`, and its session
        self._awaits_data = self._model.net.data_layer is not None
        self._translate(shapes)
        self.params = {
            layer: [Blob(_read_only(array)) for array in arrays]
            for layer, arrays in self._graph.parameters.items()
        }
        layers = self._model.net.layers
        self.top_names = {layer.name: list(layer.top) for layer in layers}
        self.bottom_names = {layer.name: list(layer.bottom) for layer in layers}
        self._layer_names = [layer.name for layer in layers]

    def reshape(self) -> None:
        """Bring the shapes of all blobs into line with those of the inputs."""
        shapes = {name: self.blobs[name].shape for name in self.inputs}
        if any(tensor.shape != shapes[name] for name, tensor in self._graph.inputs.items()):
            self._translate(shapes)

    def forward(
        self,
        blobs: Sequence[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **kwargs: ArrayLike,
    ) -> dict[str, Array]:
        """Run on the input blobs, or on arrays by name. Returns the outputs and `blobs`."""
        if start not in (None, self._layer_names[0]):
            raise OptionError("A forward pass can start only at the first layer.")
        if end not in (None, *self._layer_names):
            raise OptionError(f"The net has no layer '{end}'.")
        if kwargs:
            for name, array in self._checked(kwargs).items():
                self.blobs[name].reshape(*array.shape)
                self.blobs[name].data[...] = array
        elif self._awaits_data and not self.blobs[self._model.input].data.any():
            raise OptionError(
                f"The data layer of {self._model.path} is not run, and nothing was put in its "
                f"place. Fill net.blobs['{self._model.input}'].data, or pass the array to forward "
                "by that name. caffetools.Loader reads batches from a database."
            )
        self._awaits_data = False
        self.reshape()
        inputs = {name: self.blobs[name].data.copy() for name in self.inputs}
        if end is not None:
            return self._forward_to(end, inputs, blobs or ())
        names = [*self.outputs, *(blobs or ())]
        results = self._session_for(names).run(inputs)
        for name, blob in self.blobs.items():
            if name in self.inputs:
                continue
            blob._fetch = functools.partial(self._fetch, name, inputs)
            if name in results:
                blob._data, blob._fetch = results[name], None
        return {name: self.blobs[name].data for name in names}

    def forward_all(
        self, blobs: Sequence[str] | None = None, **kwargs: ArrayLike
    ) -> dict[str, Array]:
        """Run on any number of inputs. The blobs are left as the last batch made them."""
        self.reshape()
        inputs = self._checked(kwargs)
        for name, array in inputs.items():
            if array.shape[1:] != self.blobs[name].shape[1:]:
                raise FormatError(
                    f"The input '{name}' takes batches of {shape_text(self.blobs[name].shape[1:])}"
                    f", not of {shape_text(array.shape[1:])}."
                )
        names = [*self.outputs, *(blobs or ())]
        results = self._session_for(names).run_all(inputs)
        self._leave_last_batch(inputs)
        return {name: results[name] for name in names}

    def _forward_to(
        self, end: str, inputs: Mapping[str, Array], blobs: Sequence[str]
    ) -> dict[str, Array]:
        """Later layers may work in place, so this takes a graph without them. Their blobs stay."""
        self._check_names(blobs)
        if not self._partial or (self._partial[0], self._partial[1].gpu) != (end, chosen_gpu()):
            shapes = {name: array.shape for name, array in inputs.items()}
            graph = self._model.graph(shapes, self._layer_names.index(end) + 1)
            session = Session(
                graph, list(graph.blobs), threads=resolve_jobs(None), gpu=chosen_gpu()
            )
            self._partial = end, session
        results = self._partial[1].run(inputs)
        for name, array in results.items():
            if name not in inputs:
                self.blobs[name]._data, self.blobs[name]._fetch = array, None
        names = [*self.top_names[end], *blobs]
        return {name: results[name] if name in results else self.blobs[name].data for name in names}

    def _check_names(self, blobs: Iterable[str]) -> None:
        if unknown := [name for name in blobs if name not in self.blobs]:
            raise OptionError(f"The net has no blob '{unknown[0]}'.")

    def _leave_last_batch(self, inputs: Mapping[str, Array]) -> None:
        """Scripts read features from the blobs after `predict`, so those must be pycaffe's."""
        last = {}
        for name, array in inputs.items():
            data = self.blobs[name].data
            rest = array[(len(array) - 1) // len(data) * len(data) :]
            data[: len(rest)], data[len(rest) :] = rest, 0
            last[name] = data.copy()
        for name, blob in self.blobs.items():
            if name not in last:
                blob._fetch = functools.partial(self._fetch, name, last)

    def _checked(self, arrays: Mapping[str, ArrayLike]) -> dict[str, Array]:
        if set(arrays) != set(self.inputs):
            raise OptionError(f"The net's inputs are {self.inputs}, not {list(arrays)}.")
        checked = {}
        for name, given in arrays.items():
            array, rank = np.ascontiguousarray(given, np.float32), len(self.blobs[name].shape)
            if array.ndim > rank or not array.size:
                raise FormatError(f"The input '{name}' cannot take an array of {array.shape}.")
            checked[name] = array.reshape((1,) * (rank - array.ndim) + array.shape)
        return checked

    def _translate(self, shapes: Mapping[str, Dims]) -> None:
        self._graph, self._partial = self._model.graph(shapes), None
        if self._session and not self._session.fits(self._graph):
            self._session = None
        for name, tensor in self._graph.blobs.items():
            blob = self.blobs.setdefault(name, Blob(np.zeros(tensor.shape, np.float32)))
            if name not in shapes:
                blob._fetch = None
                blob.reshape(*tensor.shape)

    def _session_for(self, names: Iterable[str]) -> Session:
        """Hidden blobs cost time and memory, so only those that were ever asked for are kept."""
        new = [name for name in names if name not in self._wanted]
        self._check_names(new)
        self._wanted.update(dict.fromkeys(new))
        if new or not self._session or self._session.gpu != chosen_gpu():
            self._session = Session(
                self._graph, list(self._wanted), threads=resolve_jobs(None), gpu=chosen_gpu()
            )
        return self._session

    def _fetch(self, name: str, inputs: Mapping[str, Array]) -> Array:
        if name not in self._wanted and len(self._wanted) >= len(self.outputs) + 2:
            names = list(self.blobs)  # the script is going through them all
        else:
            names = [name]
        results = self._session_for(names).run(inputs)
        for other, array in results.items():
            if self.blobs[other]._fetch:
                self.blobs[other]._data, self.blobs[other]._fetch = array, None
        return results[name]


def _read_only(array: Array) -> Array:
    """A change to the weights would not reach the running net, so it must not pass unnoticed."""
    view = array.view()
    view.flags.writeable = False
    return view
