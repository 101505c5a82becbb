"""The table of a net's mistakes, whose keys `clean --exclude` and `copy --select` take."""

import os
from collections.abc import Iterable
from typing import BinaryIO

from caffetools._analysis.metrics.mistakes import Mistake
from caffetools._base.outputs import file_kind
from caffetools._formats.source import Names
from caffetools._pipeline.key_files import write_rows

_COLUMNS = (
    *("key", "label", "label_name", "predicted", "predicted_name"),
    *("confidence", "label_confidence", "detail"),
)
MISTAKES = file_kind("no table of mistakes", ",".join(_COLUMNS).encode() + rb"\r?\n")


def write_mistakes(file: BinaryIO, mistakes: Iterable[Mistake], names: Names) -> None:
    def with_name(label: int | None) -> tuple[int | None, str | None]:
        return label, None if label is None else names.get(label)

    def rounded(confidence: float | None) -> float | None:
        return None if confidence is None else float(f"{confidence:.6g}")

    write_rows(file, [_COLUMNS])
    for mistake in mistakes:
        classes = (*with_name(mistake.label), *with_name(mistake.predicted))
        confidences = rounded(mistake.confidence), rounded(mistake.label_confidence)
        write_rows(file, [(os.fsdecode(mistake.key), *classes, *confidences, mistake.detail)])
