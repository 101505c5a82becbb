"""`caffe.Net`, for forward and backward passes."""

import copy
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from caffetools import proto
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import shape_text
from caffetools._nets.deploy import read_deploy_net
from caffetools._nets.graph import Dims
from caffetools._nets.model import Model
from caffetools._nets.runner import Runner
from caffetools.errors import CaffeToolsError, FormatError, OptionError
from caffetools.pycaffe._backward import Backward
from caffetools.pycaffe._batches import forward_and_backward
from caffetools.pycaffe._blob import Blob, BlobVec
from caffetools.pycaffe._feeding import DummyFeeder, Feeder, can_feed
from caffetools.pycaffe._locks import NetLock, locked
from caffetools.pycaffe._mode import chosen_gpu, random_seed
from caffetools.pycaffe._parameters import Parameters, WeightCheck
from caffetools.pycaffe._passes import Pass, blobs_read_by, check_as_in_test_phase, checked_inputs


class Layer(NamedTuple):
    type: str
    blobs: BlobVec


class Net:
    """`Net(prototxt, caffemodel, TEST)`, or `Net(prototxt, TEST, weights=caffemodel)`.

    Without a caffemodel, the fillers give the weights. Data layers whose sources exist feed the
    net, unless the caller supplies the input for the first pass. Threads take turns at a net.
    """

    def __init__(
        self,
        network_file: StrPath,
        *arguments: StrPath | int,
        phase: int = proto.TEST,
        weights: StrPath | None = None,
        level: int | None = None,
        stages: Iterable[str] | None = None,
    ) -> None:
        for argument in arguments:
            if isinstance(argument, str | os.PathLike):
                weights = argument
            else:
                phase = argument
        self._lock = NetLock()
        self._state = proto.NetState(phase=phase, level=level, stage=stages)
        model = Model(network_file, weights, state=self._state, can_feed=can_feed)
        model.weights.seed = random_seed()
        model.weights.may_come_later = True
        self._weight_check = WeightCheck(needs_all=weights is not None)
        self._feeder: Feeder | None = None
        self._why_not_fed = "its source is not here"
        self._awaits_data = model.net.data_layer is not None
        if model.net.is_fed:
            try:
                self._feeder = Feeder(model.net, phase)
            except (CaffeToolsError, OSError) as error:  # a script may bring its own input
                if phase != proto.TEST or not model.net.outputs:
                    raise
                self._why_not_fed, model = str(error).rstrip("."), self._unfed(model)
        self.blobs: dict[str, Blob] = {}
        self._start(model, self._feeder.shapes if self._feeder else model.input_shapes())
        self._dummies = DummyFeeder(model.net.dummies, self.blobs)

    @locked
    def reshape(self) -> None:
        """Bring the shapes of all blobs into line with those of the inputs."""
        self._take_in_shapes()
        for name, tensor in self._runner.graph(self._shapes, self._whole).blobs.items():
            if name not in self._shapes and self.blobs[name]._shape != tensor.shape:
                self.blobs[name]._defer(tensor.shape, None)

    @locked
    def forward(
        self,
        /,
        blobs: Sequence[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **kwargs: ArrayLike,
    ) -> dict[str, Array]:
        """Run on the input blobs, on arrays by name, or from the blobs that `start` reads.

        Returns the outputs, or the tops of `end`, and `blobs`. Later passes leave these arrays be.
        """
        self._check_names(blobs or ())
        if kwargs:
            for name, array in checked_inputs(kwargs, self.inputs, self.blobs).items():
                self.blobs[name]._store(array.copy())
        if kwargs or self._is_filled_by_caller():
            self._stop_feeding()
        self._take_in_weights()
        if start is None or self._number(start) < 0:
            self._feed(given=kwargs)
        elif self._number(start) == 0:
            self._take_in_shapes()
        first = 0 if start is None else max(0, self._number(start))
        last = len(self._model.net.layers) - 1 if end is None else self._number(end)
        if start is not None and end is not None and last < self._number(start):
            raise OptionError(f"The layer '{end}' comes before '{start}'.")
        names = [*(self.outputs if end is None else self.top_names[end]), *(blobs or ())]
        self._run(range(first, max(first, last + 1)), names)
        return {name: self.blobs[name]._snapshot() for name in names}

    @locked
    def forward_all(
        self, /, blobs: Sequence[str] | None = None, **kwargs: ArrayLike
    ) -> dict[str, Array]:
        """Run on any number of inputs. The blobs are left as the last batch made them."""
        inputs = checked_inputs(kwargs, self.inputs, self.blobs)
        self._stop_feeding()
        self._check_names(blobs or ())
        self._take_in_weights()
        self.reshape()
        for name, array in inputs.items():
            if array.shape[1:] != self.blobs[name].shape[1:]:
                raise FormatError(
                    f"The input '{name}' takes batches of {shape_text(self.blobs[name].shape[1:])}"
                    f", not of {shape_text(array.shape[1:])}."
                )
        names = [*self._model.net.outputs, *(blobs or ())]
        self._check_runs(self._whole)
        session = self._runner.session(self._shapes, self._whole, names, chosen_gpu())
        count = len(next(iter(inputs.values())))
        others = {name: self._repeated(name, count) for name in self._shapes if name not in inputs}
        results = session.run_all(inputs | others)
        # Scripts read features from the blobs after `predict`, so those must be pycaffe's.
        for name, array in inputs.items():
            last = np.zeros(self.blobs[name].shape, np.float32)
            rest = array[(len(array) - 1) // len(last) * len(last) :]
            last[: len(rest)] = rest
            self.blobs[name]._store(last)
        self._run(self._whole, ())
        return {name: results[name] for name in names}

    @locked
    def set_input_arrays(self, data: ArrayLike, labels: ArrayLike) -> None:
        """What a MemoryData layer gives, a batch for each pass."""
        if not self._feeder:
            raise OptionError(
                "set_input_arrays is for a net with a MemoryData layer and no other input."
            )
        self._feeder.set_arrays(data, labels)

    @locked
    def copy_from(self, weights: StrPath) -> None:
        """Take a caffemodel's weights for the layers that have the same name."""
        self._parameters.copy_from(weights)
        self._weight_check.may_lack_some = True

    @locked
    def save(self, filename: StrPath) -> None:
        """Write `params` as a caffemodel."""
        self._parameters.save(filename, self._model)

    @locked
    def backward(
        self,
        /,
        diffs: Sequence[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **kwargs: ArrayLike,
    ) -> dict[str, Array]:
        """Send the diffs, or arrays by name, back through the last forward pass. Needs PyTorch.

        Returns the diffs of the inputs, or of the bottoms of `end`, and `diffs`.
        """
        self._check_names([*(diffs or ()), *kwargs])
        first = len(self._whole) - 1 if start is None else self._number(start)
        last = 0 if end is None else self._number(end)
        if start is not None and end is not None and last > first:
            raise OptionError(f"The layer '{end}' comes after '{start}'.")
        for name, array in kwargs.items():
            self.blobs[name].diff = array
        self._backward.run(self._model.net.layers, range(max(last, 0), first + 1))
        names = self.inputs if end is None else [*self.bottom_names[end], end]
        wanted = [name for name in (*names, *(diffs or ())) if name in self.blobs]
        return {name: self.blobs[name].diff.copy() for name in wanted}

    @locked
    def forward_backward_all(
        self,
        /,
        blobs: Sequence[str] | None = None,
        diffs: Sequence[str] | None = None,
        **kwargs: ArrayLike,
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Both passes over any number of inputs and of the outputs' diffs, all given by name."""
        self._check_names(kwargs)
        return forward_and_backward(self, blobs, diffs, kwargs)

    @locked
    def clear_param_diffs(self) -> None:
        """As in Caffe, each backward pass adds to the diffs of `params`."""
        for blobs in self.params.values():
            for blob in blobs:
                blob.diff = 0

    def _start(self, model: Model, shapes: Mapping[str, Dims]) -> None:
        """List the layers and blobs of a model. What the script already has of them stays."""
        self._model, self._runner = model, Runner(model)
        self._whole = range(len(model.net.layers))
        self._shapes = dict(shapes)
        for top, dummy in model.net.dummies.items():
            self._shapes.setdefault(top, dummy.shape)
        graph = self._runner.graph(self._shapes, self._whole)
        for name in set(self.blobs) - set(graph.blobs):
            del self.blobs[name]
        for name, tensor in graph.blobs.items():
            blob = self.blobs.setdefault(name, Blob(tensor.shape, self._lock))
            if blob._shape != tensor.shape:
                blob._defer(tensor.shape, None)
        if not hasattr(self, "params"):
            self._parameters = Parameters(model, graph.parameters, self._lock)
            self.params = self._parameters.blobs
        self._backward = Backward(self.blobs, self.params)
        declared = [name for name in model.net.inputs if name not in model.net.dummies]
        self.inputs = declared or [model.input]
        self.outputs = list(dict.fromkeys([*model.net.outputs, *model.net.scores]))
        layers = [*model.net.sources, *model.net.dummy_layers, *model.net.layers]
        self._layer_names = [layer.name for layer in layers]
        self._blob_names = list(self.blobs)
        self.layers = [Layer(each.type, self.params.get(each.name, BlobVec())) for each in layers]
        self.layer_dict = dict(zip(self._layer_names, self.layers, strict=True))
        self.top_names = {layer.name: list(layer.top) for layer in layers}
        self.bottom_names = {layer.name: list(layer.bottom) for layer in layers}

    def _source_shapes(self) -> dict[str, Dims]:
        return {name: self.blobs[name].shape for name in self._shapes}

    def _take_in_shapes(self) -> None:
        """Only the layers that run need fit them: a pass may end before an InnerProduct."""
        if self._feeder and self._source_shapes() != self._shapes:
            self._stop_feeding()
        self._shapes = self._source_shapes()

    def _number(self, layer: str) -> int:
        """Below 0 for the Input and data layers."""
        if layer not in self._layer_names:
            raise OptionError(f"The net has no layer '{layer}'.")
        sources = len(self._layer_names) - len(self._whole)
        return self._layer_names.index(layer) - sources

    def _repeated(self, dummy: str, count: int) -> Array:
        """A DummyData top for `count` images, if it has a row for each image of a batch."""
        values = self.blobs[dummy]._snapshot()
        if len(values) != self.blobs[self.inputs[0]].num:
            raise OptionError(f"forward_all cannot repeat the blob '{dummy}'. Call forward.")
        return np.resize(values, (count, *values.shape[1:]))

    def _is_filled_by_caller(self) -> bool:
        is_undecided = self._feeder and not self._feeder.has_started
        return bool(is_undecided and self.blobs[self._model.input]._values().any())

    def _feed(self, given: Collection[str]) -> None:
        self._dummies.draw_noise(but=given)
        if self._feeder:
            for name, array in self._feeder.next().items():
                self.blobs[name]._store(array)
        elif self._awaits_data and not given and not self.blobs[self.inputs[0]]._values().any():
            raise OptionError(
                f"The data layer of {self._model.path} is not run ({self._why_not_fed}), and "
                f"nothing was put in its place. Fill net.blobs['{self._model.input}'].data, or "
                "pass the array to forward by that name."
            )
        self._awaits_data = False
        self._shapes = self._source_shapes()

    def _stop_feeding(self) -> None:
        """The caller has taken over the input, so the labels and what reads them go."""
        if self._feeder:
            model = self._unfed(self._model)
            self._start(model, {model.input: self.blobs[model.input].shape})
            self._feeder, self._awaits_data = None, False

    def _unfed(self, model: Model) -> Model:
        model = copy.copy(model)
        model.net = read_deploy_net(model.path, self._state)
        return model

    def _take_in_weights(self) -> None:
        changes = self._parameters.changes()
        if changes:
            self._model = self._model.with_weights(changes)
            self._runner = Runner(self._model)

    def _run(self, span: range, wanted: Sequence[str]) -> None:
        self._check_runs(span)
        if span.start:
            inputs = blobs_read_by(self._model.net.layers[span.start : span.stop])
        else:
            inputs = list(self._shapes)
        forward = Pass(self._runner, span, self.blobs, inputs)
        forward.run(wanted)
        self._backward.note(self._model, span, forward.graph, forward.inputs)

    def _check_runs(self, span: range) -> None:
        if self._state.phase == proto.TRAIN:
            check_as_in_test_phase(self._model.net.layers[span.start : span.stop])
        self._weight_check.before_pass(self._model, span)

    def _check_names(self, blobs: Iterable[str]) -> None:
        for name in blobs:
            if name not in self.blobs:
                raise OptionError(f"The net has no blob '{name}'.")
