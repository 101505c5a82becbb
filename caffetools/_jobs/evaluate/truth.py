"""Choosing the judge for what a net gives, and checking that the dataset has the truth for it."""

from typing import BinaryIO

from caffetools._analysis.contents import IGNORED
from caffetools._base.types import Array
from caffetools._base.wording import first_few, log
from caffetools._formats.lists.labels_file import read_class_names
from caffetools._formats.source import Source
from caffetools._jobs.evaluate.classes import ClassJudge
from caffetools._jobs.evaluate.detections import DetectionJudge
from caffetools._jobs.evaluate.judge import AnyJudge
from caffetools._jobs.evaluate.masks import MaskJudge, TrueMask
from caffetools._jobs.evaluate.opening import stated_label_map
from caffetools._jobs.evaluate.options import EvaluateOptions
from caffetools._jobs.evaluate.predictor import Predictor
from caffetools._loader.targets import LabelDatabase
from caffetools._nets.model import Model
from caffetools.errors import FormatError, OptionError
from caffetools.io._images.masks import upright_class_numbers

_VOC_OVERLAP = 0.5
_FLAGS_OF_TASKS = {
    "results": ["detections"],
    "overlap": ["detections"],
    "label_db": ["classes", "masks"],
    "ignore_label": ["classes", "masks"],
}


def judge_for(
    source: Source,
    label_db: LabelDatabase | None,
    predictor: Predictor,
    results: BinaryIO | None,
    options: EvaluateOptions,
) -> AnyJudge:
    task, model = predictor.output.task, predictor.model
    for name, tasks in _FLAGS_OF_TASKS.items():
        if getattr(options, name) is not None and task not in tasks:
            raise OptionError(f"--{name} does not apply, since {model.path} gives {task}.")
    if task != "detections" and _has_boxes(source):
        raise FormatError(
            f"{source.name} has boxes, but {model.path} gives no detections. "
            "Use the net's test or deploy prototxt, which has a DetectionOutput layer."
        )
    names = source.class_names or {}
    if task == "detections":
        if not names and (path := stated_label_map(model)):
            names = read_class_names(path).names
        _check_names(source, predictor, options)
        overlap = options.overlap or _stated_overlap(model)
        return DetectionJudge(source, predictor, names, overlap, results)
    ignore_label = options.ignore_label
    if ignore_label is None:
        ignore_label = _stated_ignore_label(model)
    if task == "classes":
        if label_db is None:
            _check_labels(source, model.path)
            _check_names(source, predictor, options)
        return ClassJudge(source, predictor, names, label_db, ignore_label)
    if ignore_label is None and predictor.output.classes <= IGNORED:
        ignore_label = IGNORED
    return MaskJudge(source, predictor, names, _true_masks(source, label_db, model), ignore_label)


def _has_boxes(source: Source) -> bool:
    chunk = next(source.chunks())
    return chunk.codec.parse(chunk.items[0]).boxes is not None


def _stated_overlap(model: Model) -> float:
    for layer in model.net.judges:
        if layer.type == "DetectionEvaluate":
            return float(layer.detection_evaluate_param.overlap_threshold)
    return _VOC_OVERLAP


def _stated_ignore_label(model: Model) -> int | None:
    """The ignore_label of an Accuracy layer, or else that of a loss."""
    judges = model.net.judges
    for settings in [*(j.accuracy_param for j in judges), *(j.loss_param for j in judges)]:
        if settings.HasField("ignore_label"):
            return int(settings.ignore_label)
    return None


def _check_labels(source: Source, net: str) -> None:
    files = source.image_files
    if files is None:
        return
    if not files.has_labels or not source.storage.has_labels:
        raise FormatError(
            f"{source.name} has no labels to compare with. Give each class a folder, or each line "
            "a label. `caffetools classify` gives the predictions alone."
        )
    if files.masks or files.has_numbers:
        raise FormatError(
            f"{source.name} has masks, fractions or several numbers as its labels, but {net} "
            "gives one class for each image."
        )


def _check_names(source: Source, predictor: Predictor, options: EvaluateOptions) -> None:
    """A wrong numbering would give a figure that looks like a bad net's."""
    background = predictor.output.background
    names = {label: n for label, n in (source.class_names or {}).items() if label != background}
    net, classes = predictor.model.path, predictor.output.classes
    if background is not None and 0 <= background < classes:
        classes -= 1
    if not names or len(names) == classes:
        return
    mismatch = (
        f"{len(names):,} classes ({first_few(list(names.values()))}), but {net} has {classes}"
    )
    if options.labels_file:
        log.warning("%s names %s.", options.labels_file, mismatch)
    elif source.storage.numbers_its_classes:
        raise FormatError(
            f"{source.name} has {mismatch}, so their numbers are not the net's. "
            "Pass --labels_file with the net's classes, in its order."
        )
    else:
        log.warning(
            "%s has %s. If the net numbers them otherwise, pass its classes as --labels_file.",
            source.name,
            mismatch,
        )


def _true_masks(source: Source, label_db: LabelDatabase | None, model: Model) -> TrueMask:
    if label_db is not None:
        return label_db.read
    files = source.image_files
    if files is None or not files.masks:
        raise FormatError(
            f"{model.path} gives a class for each pixel, but {source.name} has no masks. "
            "Pass their database as --label_db, or evaluate a list of `image mask` lines."
        )

    def listed_mask(index: int) -> Array:
        try:
            return upright_class_numbers(files.root.read(files.masks[index]))
        except FormatError as error:
            raise type(error)(f"its mask: {error}") from None

    return listed_mask
