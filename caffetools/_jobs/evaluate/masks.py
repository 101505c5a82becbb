"""Judging a net that gives each pixel a class."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from caffetools._analysis.metrics.confusion import Confusion, share
from caffetools._analysis.metrics.figures import ClassFigures, Evaluation, SegmentedClass, mean_of
from caffetools._analysis.metrics.mistakes import Mistake
from caffetools._analysis.metrics.scores import best_classes, probabilities
from caffetools._base.types import Array
from caffetools._base.wording import log, shape_text
from caffetools._formats.source import Source
from caffetools._jobs.evaluate.judge import MOST_CONFUSIONS, Judge
from caffetools._jobs.evaluate.predictor import Predictor
from caffetools._loader.feeding.framing import Framing, resized
from caffetools._loader.feeding.records import Run
from caffetools._report.exhibits import Exhibit, mask_exhibit
from caffetools.errors import FormatError

# An output this many times smaller than the input comes from strides. One that is only a little
# smaller has lost its borders to convolutions without padding, as in U-Net.
_STRIDED = 1.9
_MOST_WEIGHED = 4096  # wrong pixels of an image, whose confidence stands for that of all

TrueMask = Callable[[int], Array]
"""The C×H×W mask of the record at an index."""


class _Pair(NamedTuple):
    """An image's mask and the net's scores, of one height and width."""

    truth: Array
    scores: Array  # C×H×W
    adjustment: str | None  # how they came to have one size


class _Findings(NamedTuple):
    confusion: Confusion
    ignored: int
    adjustment: str | None


class MaskJudge(Judge[list[_Findings]]):
    def __init__(
        self,
        source: Source,
        predictor: Predictor,
        names: Mapping[int, str],
        true_mask: TrueMask,
        ignore_label: int | None,
    ) -> None:
        super().__init__(source, predictor, names)
        self._true_mask, self._ignore_label = true_mask, ignore_label
        self._confusion = Confusion(self.classes)
        self._ignored = 0
        self._has_warned = False

    def examine(self, run: Run) -> tuple[list[_Findings], list[Mistake]]:
        findings, mistakes = [], []
        for row, (truth, scores, adjustment) in enumerate(self._pairs(run)):
            counts = truth != self._ignore_label
            self._check_classes(truth[counts], run.chunk.where(row))
            predicted = best_classes(scores[None])[0]
            confusion = Confusion(self.classes)
            confusion.count(truth[counts], predicted[counts])
            findings.append(_Findings(confusion, truth.size - confusion.total, adjustment))
            wrong = np.flatnonzero(counts & (predicted != truth))
            if len(wrong):
                ((label, guess, _),) = confusion.commonest_errors(1)
                wrong_share = len(wrong) / confusion.total
                confidence = wrong_share * self._mean_confidence(scores, wrong)
                key, detail = bytes(run.chunk.keys[row]), f"{wrong_share:.1%} of its pixels wrong"
                position = run.start + row
                mistakes.append(Mistake(position, key, label, guess, confidence, detail=detail))
        return findings, mistakes

    def _pairs(self, run: Run) -> Iterator[_Pair]:
        batch, scores = self.predictor.predict(run.chunk)
        for row in range(len(run.chunk)):
            try:
                mask = self._true_mask(run.start + row)
                truth = self._framed(mask, batch.sizes[row], scores.shape[2:])
            except FormatError as error:
                raise run.chunk.located(error, row) from None
            yield _aligned(truth, scores[row])

    def _framed(self, mask: Array, image_size: tuple[int, ...], output: tuple[int, ...]) -> Array:
        """The H×W part of a mask that the net has seen of its image."""
        size, framing = mask.shape[1:], self.predictor.feed.framing
        if len(mask) != 1:
            raise FormatError(
                f"its mask is {shape_text(mask.shape)}, but a mask has one channel, of classes. "
                "--mask_map turns colours into classes when converting or copying"
            )
        if size == image_size:
            mask = framing.of_mask(mask)
        elif size != output:  # else it was made for the net's output, as Caffe's losses need
            raise FormatError(
                f"its mask is {shape_text(size)}, but the image is {shape_text(image_size)} "
                f"and the net's output {shape_text(output)}"
            )
        truth: Array = mask[0]
        return truth

    def _check_classes(self, labels: Array, where: str) -> None:
        is_class = (labels >= 0) & (labels < self.classes)
        if labels.dtype.kind == "f":
            is_class &= labels == np.rint(labels)
        if not is_class.all():
            label = f"{labels[is_class.argmin()]:g}"
            raise FormatError(
                f"{where}: its mask {self.foreign_label(label)} --ignore_label {label} leaves "
                "such pixels out, and `copy --mask_map` changes them."
            )

    def _mean_confidence(self, scores: Array, pixels: Array) -> float:
        some = pixels[:: -(-len(pixels) // _MOST_WEIGHED)]
        rows = scores.reshape(len(scores), -1)[:, some].T
        chances = probabilities(rows, are_logits=self.predictor.output.are_logits)
        return float(chances.max(1).mean())

    def add(self, findings: list[_Findings]) -> None:
        for confusion, ignored, adjustment in findings:
            self._confusion.add(confusion)
            self._ignored += ignored
            if adjustment and not self._has_warned:
                self._has_warned = True
                log.warning("%s", adjustment)

    def figures(self) -> Evaluation:
        confusion = self._confusion
        per_class = []
        for label, (true, given, both) in enumerate(confusion.by_class()):
            figures = share(both, given), share(both, true), share(both, true + given - both)
            per_class.append(SegmentedClass(label, self.names.get(label), true, given, *figures))
        if self._ignore_label is not None and 0 <= self._ignore_label < self.classes:
            per_class[self._ignore_label].iou = None
        return Evaluation(
            task="masks",
            pixel_accuracy=confusion.accuracy,
            mean_iou=mean_of(row.iou for row in per_class),
            ignored=self._ignored,
            per_class=list[ClassFigures](per_class),
            confusion=confusion.matrix(),
            _confusions=confusion.commonest_errors(MOST_CONFUSIONS),
        )

    def exhibit(self, mistake: Mistake) -> Exhibit:
        run = self.run_of(mistake)
        (pair,) = self._pairs(run)
        predicted = best_classes(pair.scores[None])[0]
        seen = self.predictor.feed.crop_of(run.chunk, 0).pixels
        if _has_lost_borders(pair.truth.shape, seen.shape[1:]):
            seen = Framing(None, pair.truth.shape).centre(seen)
        return mask_exhibit(mistake, seen, pair.truth, predicted, self._ignore_label)


def _has_lost_borders(output: tuple[int, ...], size: tuple[int, ...]) -> bool:
    return all(side <= whole < _STRIDED * side for side, whole in zip(output, size, strict=True))


def _aligned(truth: Array, scores: Array) -> _Pair:
    size, output = truth.shape, scores.shape[1:]
    if size == output:
        return _Pair(truth, scores, None)
    sentence = f"The net gives {shape_text(output)} for a mask of {shape_text(size)}, so"
    if _has_lost_borders(output, size):
        centre = Framing(None, output).centre(truth)
        return _Pair(centre, scores, f"{sentence} only the mask's centre counts.")
    fitted = resized(scores, size)
    return _Pair(truth, fitted, f"{sentence} its scores are resized bilinearly.")
