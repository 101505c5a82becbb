"""Streaming batches through the net into the output."""

import dataclasses
import math
import os
from typing import Any

from caffetools._base.outputs import Outputs, is_stream, refuse_overlap
from caffetools._base.parallel import map_ordered
from caffetools._base.reports import Report
from caffetools._base.types import Array
from caffetools._formats.recognise import recognise, refuse_unused
from caffetools._jobs.classify.images import image_feed
from caffetools._jobs.classify.options import ClassifyOptions
from caffetools._jobs.classify.records import record_feed
from caffetools._jobs.classify.tally import Scoring
from caffetools._jobs.job import job
from caffetools._nets.model import Model
from caffetools._nets.runtime import Session, check_gpu
from caffetools.errors import OptionError
from caffetools.io._images.npy import NPY, write_npy_header


@dataclasses.dataclass
class ClassifyReport(Report):
    output: str
    blob: str
    count: int
    classes: int
    top1_accuracy: float | None
    top5_accuracy: float | None
    results: list[dict[str, Any]] | None

    _only_if_set = ("results",)


@job(ClassifyOptions)
def classify(options: ClassifyOptions) -> ClassifyReport:
    """Run a trained net, as Caffe's classify.py does."""
    output, results = os.fspath(options.output), list[dict[str, Any]]()
    if os.path.basename(output) in ("", ".", ".."):
        raise OptionError(f"OUTPUT is a file, such as scores.npy, but '{output}' names a folder.")
    if not is_stream(output) and not output.endswith(".npy"):
        output += ".npy"  # as numpy.save does for classify.py
    files = options.model_def, options.pretrained_model, options.mean_file, options.labels_file
    refuse_overlap([output], [options.source, *files])
    refuse_unused(options, [options.source], but=["labels_file"])
    kind = recognise(options.source, options.list_encoding)
    if options.gpu:
        check_gpu()
    names = options.class_names
    with Outputs(overwrite=options.overwrite) as outputs:
        model = Model(options.model_def, options.pretrained_model)
        if layer := model.net.data_layer:
            outputs.protect(layer.transform_param.mean_file)
        if kind in ("list", "folder", "image", "npy", "mean"):  # the last: an image by another name
            feed = image_feed(options, kind, model)
        else:
            feed = outputs.enter_context(record_feed(options, model))
        blob = feed.graph.outputs[0]
        rows, *shape = feed.graph.blobs[blob].shape
        classes = rows * math.prod(shape) // feed.graph.batch
        keeps_shape = options.blob is not None and rows == feed.graph.batch
        are_scores = options.blob is None or blob in model.net.outputs
        on_result = (options.on_row or results.append) if options.print_results else None
        tally = Scoring(classes, names, feed.name, on_result)
        file = outputs.open(output, NPY)
        # Each worker runs whole passes alone, which is faster than sharing one, and repeatable.
        session = Session(feed.graph, [blob], threads=1, gpu=0 if options.gpu else None)

        def predict(task: object) -> tuple[Array, Array | None]:
            batch, labels = feed.prepare(task)
            scores = session.run_all({model.input: batch})[blob]
            return scores.reshape(-1, feed.crops, classes).mean(1), labels

        write_npy_header(file, (feed.total, *(shape if keeps_shape else [classes])))
        batches = outputs.enter_context(map_ordered(predict, feed.tasks, jobs=options.jobs))
        for scores, labels in batches:
            file.write(scores.astype("<f4").tobytes())
            tally.add(scores, labels if are_scores else None)
            options.progress(tally.done, feed.total)
        outputs.publish()
    return ClassifyReport(output, blob, **tally.report(), results=results or None)
