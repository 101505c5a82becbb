"""Streaming batches through the net into the output."""

import dataclasses
import math
import os
from typing import Any, BinaryIO

from caffetools._base.outputs import Outputs, is_stream, refuse_overlap
from caffetools._base.parallel import map_ordered
from caffetools._base.reports import Report
from caffetools._base.types import Array
from caffetools._base.wording import log
from caffetools._formats.recognise import open_source, recognise, refuse_unused
from caffetools._formats.source import Names
from caffetools._jobs.classify.feed import NetInputs
from caffetools._jobs.classify.images import image_feed
from caffetools._jobs.classify.options import ClassifyOptions
from caffetools._jobs.classify.records import record_feed
from caffetools._jobs.classify.scoring import Scoring
from caffetools._jobs.job import job
from caffetools._nets.graph import Dims, Graph
from caffetools._nets.model import Model
from caffetools._nets.runtime import Session, check_gpu
from caffetools.errors import OptionError
from caffetools.io._images.npy import NPY, write_npy_header

# What classify.py takes. An image whose name does not say so is recognised as a "mean".
_IMAGE_KINDS = ("list", "folder", "image", "npy", "mean")


@dataclasses.dataclass
class ClassifyReport(Report):
    output: str
    blob: str
    count: int
    classes: int
    top1_accuracy: float | None
    top5_accuracy: float | None
    results: list[dict[str, Any]] | None
    _crops: int = 1  # of each input

    _only_if_set = ("results",)


@job(ClassifyOptions)
def classify(options: ClassifyOptions) -> ClassifyReport:
    """Run a trained net, as Caffe's classify.py does."""
    output = _output_name(os.fspath(options.output))
    refuse_overlap([output], options.inputs)
    refuse_unused(options, [options.source])
    kind = recognise(options.source, options.list_encoding)
    if options.gpu:
        check_gpu()
    results: list[dict[str, Any]] = []
    with Outputs(*options.inputs, overwrite=options.overwrite) as outputs:
        model = Model(options.model_def, options.pretrained_model)
        if layer := model.net.data_layer:
            outputs.protect(layer.transform_param.mean_file)
        if kind in _IMAGE_KINDS:
            feed = image_feed(options, kind, model)
        else:
            source = open_source(options.source, options, limit=options.limit)
            feed = record_feed(options, model, outputs.enter_context(source))
        outputs.protect(feed.files_like)
        shape = _row_shape(feed.graph, keep_axes=options.blob is not None)
        on_result = (options.on_row or results.append) if options.print_results else None
        names = _class_names(options, feed.class_names, math.prod(shape))
        scoring = Scoring(math.prod(shape), names, feed.name, on_result)
        file = outputs.open(output, NPY)
        write_npy_header(file, (feed.total, *shape))
        _predict(options, model, feed, file, scoring)
        outputs.publish()
    scoring.warn_of_misfits()
    if feed.crops > 1 and scoring.accuracy(1) is not None:
        log.warning(
            "The accuracy is over ten crops, five of them mirrored. "
            "`caffetools evaluate` gives that of Caffe's TEST phase."
        )
    return ClassifyReport(
        output=output,
        blob=feed.graph.outputs[0],
        count=scoring.done,
        classes=math.prod(shape),
        top1_accuracy=scoring.accuracy(1),
        top5_accuracy=scoring.accuracy(5),
        results=results or None,
        _crops=feed.crops,
    )


def _output_name(name: str) -> str:
    if os.path.basename(name) in ("", ".", ".."):
        raise OptionError(f"OUTPUT is a file, such as scores.npy, but '{name}' names a folder.")
    if is_stream(name) or name.endswith(".npy"):
        return name
    return name + ".npy"  # as numpy.save does for classify.py


def _row_shape(graph: Graph, *, keep_axes: bool) -> Dims:
    """The shape of one input's result."""
    shape = graph.blobs[graph.outputs[0]].shape
    if keep_axes and shape[0] == graph.batch:
        return shape[1:]
    return (math.prod(shape) // graph.batch,)


def _class_names(options: ClassifyOptions, own: Names | None, classes: int) -> Names:
    """The input's own names are taken for the net's only if there is one for each class."""
    labels = set(range(classes))
    given = options.class_names
    if given is None:
        return own if own and own.keys() == labels else {}
    if given.names.keys() != labels:
        log.warning(
            "%s names classes from %d to %d, but the net's are 0 to %d.",
            given.file_name,
            min(given.names),
            max(given.names),
            classes - 1,
        )
    return given.names


def _predict(
    options: ClassifyOptions, model: Model, feed: NetInputs, file: BinaryIO, scoring: Scoring
) -> None:
    (blob,) = feed.graph.outputs
    are_class_scores = blob in model.net.outputs
    # Each worker runs whole passes alone, which is faster than sharing one, and repeatable.
    session = Session(feed.graph, [blob], threads=1, gpu=options.device)

    def predict(task: object) -> tuple[Array, Array | None]:
        data, labels = feed.prepare(task)
        scores = session.run_all({model.input: data})[blob]
        return scores.reshape(len(data) // feed.crops, feed.crops, -1).mean(1), labels

    with map_ordered(predict, feed.tasks, jobs=options.jobs) as batches:
        for scores, labels in batches:
            file.write(scores.astype("<f4").tobytes())
            scoring.add(scores, labels if are_class_scores else None)
            options.progress(scoring.done, feed.total)
