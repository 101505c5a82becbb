"""A net with its preprocessing: from a chunk of records to the values of its output."""

import math
import threading

import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import log, shape_text
from caffetools._formats.chunks import Chunk
from caffetools._formats.source import Source
from caffetools._jobs.evaluate.net_output import net_output
from caffetools._jobs.evaluate.options import EvaluateOptions
from caffetools._jobs.evaluate.sizes import Sizes, framing_for, sizes_of
from caffetools._loader.feeding.graphs import image_graph
from caffetools._loader.feeding.normalisation import normalisation_of
from caffetools._loader.feeding.records import Batch, RecordFeed
from caffetools._nets.graph import Graph
from caffetools._nets.model import Model
from caffetools._nets.runner import Runner
from caffetools._nets.runtime import Session
from caffetools.errors import FormatError, OptionError

_CACHED_VALUES = 400_000


class Predictor:
    """Threads may share it."""

    def __init__(self, model: Model, source: Source, options: EvaluateOptions) -> None:
        self.model = model
        normalisation = normalisation_of(model, options)
        sizes = sizes_of(source, model, normalisation.mean, options)
        self._graph = _graph(model, sizes, options)
        self.output = net_output(model, self._graph)
        shape = self._graph.inputs[model.input].shape[1:]
        framing = framing_for(self.output.task, sizes, shape[1:], model, source)
        if options.images_dim and framing.resize != tuple(options.images_dim):
            raise OptionError(
                f"A detector sees whole images at the size of its input, {shape_text(shape[1:])}. "
                f"Leave out --images_dim, or change that size in {model.path}."
            )
        mean = None
        if normalisation.mean:
            uncropped = framing.resize or sizes.first
            mean = normalisation.mean.fitted(shape, uncropped, options.mean_fit, quiet=True)
            if normalisation.mean.size:  # which fits no other size
                framing = framing._replace(crop=shape[1:])
        self.feed = RecordFeed(
            channels=shape[0],
            framing=framing,
            normalisation=normalisation,
            mean=mean,
            remedy=f"--images_dim {shape[1]},{shape[2]} resizes it.",
            channel_order=_channel_order(options, shape[0]),
            as_gray=options.force_grayscale,
            as_stored=self.output.task != "classes",
        )
        self._first_size = sizes.first
        self._device = options.device
        # Each worker runs whole passes alone, which is faster than sharing one, and repeatable.
        self._session = Session(self._graph, [self.output.key], threads=1, gpu=self._device)
        self._pass_size = _pass_size(self._graph, on_gpu=options.gpu)
        self._other_sizes = Runner(model)
        self._other_sizes_lock = threading.Lock()
        if model.net.data_layer and model.net.data_layer.transform_param.mirror:
            log.warning(
                "The data layer of %s mirrors at random. That is left out, so results repeat.",
                model.path,
            )

    @property
    def records_per_run(self) -> int:
        return 1 if self.feed.framing.crop is None else self._graph.images_per_pass

    def predict(self, chunk: Chunk) -> tuple[Batch, Array]:
        """With the input come N×C scores, N×C×H×W scores, or rows of seven for detections."""
        batch = self.feed.batch(chunk)
        values = self._run(batch.data, chunk)
        if self.output.task == "detections":
            return batch, values.reshape(-1, values.shape[-1])
        if self.output.task == "classes":
            values = values.reshape(len(chunk), -1)
        is_finite = np.isfinite(values).reshape(len(chunk), -1).all(1)
        if not is_finite.all():
            raise FormatError(
                f"{chunk.where(int(is_finite.argmin()))}: the net gives NaN or infinity. "
                "Its training may have diverged, or the input may be scaled wrongly."
            )
        if self.output.is_binary:
            values = np.concatenate([np.zeros_like(values), values], 1)
        return batch, values

    def _run(self, data: Array, chunk: Chunk) -> Array:
        graph, key, name = self._graph, self.output.key, self.model.input
        if data.shape[1:] != graph.inputs[name].shape[1:]:
            return self._run_at_other_size(data, chunk)
        if self.output.task == "detections":  # whose rows number the images of one pass
            if graph.fixed_by is not None:
                data = np.pad(data, [(0, graph.batch - len(data)), (0, 0), (0, 0), (0, 0)])
            return self._session.run({name: data})[key]
        size = self._pass_size
        passes = (data[start : start + size] for start in range(0, len(data), size))
        return np.concatenate([self._session.run_all({name: each})[key] for each in passes])

    def _run_at_other_size(self, data: Array, chunk: Chunk) -> Array:
        layers, key = range(len(self.model.net.layers)), self.output.key
        with self._other_sizes_lock:  # such a pass uses every core itself
            try:
                inputs = {self.model.input: data}
                return self._other_sizes.run(inputs, layers, [key], self._device)[key]
            except FormatError as error:
                raise FormatError(
                    f"{chunk.where(0)} is {shape_text(data.shape[2:])}, which the net cannot "
                    f"take: {error} {self.feed.remedy}"
                ) from None

    def describe(self) -> str:
        """What is done to an image, in a few words."""
        framing, normalisation = self.feed.framing, self.feed.normalisation
        steps = []
        if framing.resize:
            steps.append(f"resized to {shape_text(framing.resize)}")
        if framing.crop and framing.crop != (framing.resize or self._first_size):
            steps.append(f"cropped to the centre {shape_text(framing.crop)}")
        steps = steps or ["whole"]
        if self.feed.as_gray:
            steps.append("gray")
        if order := self.feed.channel_order:
            steps.append("as " + "".join("BGR"[channel] for channel in order))
        if normalisation.stretch != 1:
            steps.append(f"from 0 to {255 * normalisation.stretch:g}")
        if (mean := normalisation.mean) is None:
            steps.append("no mean")
        elif mean.size:
            steps.append(f"minus {mean.name}")
        else:
            steps.append("minus " + ",".join(f"{value:g}" for value in mean.values.ravel()))
        if normalisation.scale != 1:
            steps.append(f"times {normalisation.scale:g}")
        return ", ".join(steps)


def _graph(model: Model, sizes: Sizes, options: EvaluateOptions) -> Graph:
    try:
        return image_graph(model, sizes.uncropped, options.blob, "evaluate")
    except FormatError as error:
        is_images_size = model.input_shapes(sizes.first) != model.input_shapes((1, 1))
        if options.images_dim or not is_images_size:
            raise
        raise FormatError(
            f"{error} The net was given the images' size, {shape_text(sizes.uncropped)}. "
            "If it was trained at another, pass --images_dim H,W."
        ) from None


def _pass_size(graph: Graph, *, on_gpu: bool) -> int:
    """A core is fastest while the blobs fit its cache, unless reading the weights costs more."""
    if on_gpu or graph.fixed_by is not None:
        return graph.images_per_pass
    largest = max(math.prod(tensor.shape) for tensor in graph.blobs.values()) // graph.batch
    weights = sum(array.size for array in graph.constants.values())
    return max(1, max(_CACHED_VALUES, weights) // max(largest, 1))


def _channel_order(options: EvaluateOptions, channels: int) -> list[int] | None:
    """As in classify, --channel_swap reorders RGB. Images are decoded and stored as BGR."""
    if options.channel_swap is None or channels == 1:
        return None
    swap = list(options.channel_swap) or [0, 1, 2]
    if channels != 3 or sorted(swap) != [0, 1, 2]:
        raise OptionError("--channel_swap is an order of 0,1,2, for a net of three channels.")
    return None if swap == [2, 1, 0] else [2 - channel for channel in swap]
