"""Streaming batches through the net into the output."""

import contextlib
import math
import os
from typing import Any

import numpy as np

from caffetools._jobs.classify.images import image_feed
from caffetools._jobs.classify.options import ClassifyOptions
from caffetools._jobs.classify.records import record_feed
from caffetools._jobs.classify.tally import OnResult, Tally
from caffetools._nets.model import Model
from caffetools._nets.runtime import Session, check_gpu
from caffetools._parallel import Progress, map_ordered, no_progress
from caffetools._staging import is_stream, refuse_overlap, staged_file
from caffetools.db._detect import is_database
from caffetools.errors import CaffeToolsError, OptionError
from caffetools.io._class_names import read_class_names
from caffetools.io._codec_log import capturing_codec_messages
from caffetools.io._wire import Array


def classify(
    options: ClassifyOptions,
    *,
    on_result: OnResult | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """`on_result` is told each input's best classes, in the order of the output's rows."""
    output = options.output
    if os.path.basename(output) in ("", ".", ".."):
        raise OptionError(f"OUTPUT is a file, such as scores.npy, but '{output}' names a folder.")
    if not is_stream(output) and not output.endswith(".npy"):
        output += ".npy"  # as numpy.save does for classify.py
    files = options.model_def, options.pretrained_model, options.mean_file, options.labels_file
    refuse_overlap([output], [options.source, *files])
    if not os.path.exists(options.source):
        raise CaffeToolsError(f"{options.source} does not exist.")
    if options.gpu:
        check_gpu()
    labels_file = options.labels_file
    names = read_class_names(labels_file, options.list_encoding) if labels_file else None
    with contextlib.ExitStack() as cleanup:
        model = Model(options.model_def, options.pretrained_model)
        if layer := model.net.data_layer:
            refuse_overlap([output], [layer.transform_param.mean_file])
        if is_database(options.source):
            feed = cleanup.enter_context(record_feed(options, model))
        else:
            feed = image_feed(options, model)
        blob = feed.graph.outputs[0]
        classes = math.prod(feed.graph.blobs[blob].shape) // feed.graph.batch
        tally = Tally(classes, names, feed.name, on_result)
        file = cleanup.enter_context(staged_file(output))
        # Each worker runs whole passes alone, which is faster than sharing one, and repeatable.
        session = Session(feed.graph, [blob], threads=1, gpu=0 if options.gpu else None)

        def predict(task: object) -> tuple[Array, Array | None]:
            batch, labels = feed.prepare(task)
            scores = session.run_all({model.input: batch})[blob]
            return scores.reshape(-1, feed.crops, classes).mean(1), labels

        header = {"descr": "<f4", "fortran_order": False, "shape": (feed.total, classes)}
        np.lib.format.write_array_header_1_0(file, header)
        cleanup.enter_context(capturing_codec_messages())
        batches = cleanup.enter_context(map_ordered(predict, feed.tasks, jobs=options.jobs))
        for scores, labels in batches:
            file.write(scores.astype("<f4").tobytes())
            tally.add(scores, labels)
            progress(tally.done, feed.total)
    return {"output": output, "blob": blob, **tally.report()}
