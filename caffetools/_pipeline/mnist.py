"""What Caffe's two MNIST converters share: their arguments, and writing batches of digits."""

import dataclasses
import os
from collections.abc import Iterable

from caffetools._base.options import Options, flag
from caffetools._base.outputs import Outputs
from caffetools._base.reports import Report
from caffetools._base.types import Array, StrPath
from caffetools._formats.classic import as_chunks
from caffetools._formats.keys import DIGITS
from caffetools._formats.recognise import open_dataset_sink
from caffetools._formats.sink import Writing
from caffetools._pipeline.loop import write_computed


@dataclasses.dataclass
class MnistOptions(Options):
    images: StrPath
    labels: StrPath
    destination: StrPath
    _: dataclasses.KW_ONLY
    backend: str | None = flag(None, "The database to write.  [default: lmdb]")
    overwrite: bool = False


@dataclasses.dataclass
class MnistReport(Report):
    backend: str
    count: int
    shape: list[int]


def write_batches(
    options: MnistOptions, batches: Iterable[tuple[Array, Array]], count: int, usual_backend: str
) -> str:
    """The format that was written, which DEST's extension chooses as in copy."""
    with Outputs(*options.inputs, overwrite=options.overwrite) as outputs:
        sink = open_dataset_sink(
            outputs, options.destination, Writing(), backend=options.backend, like=usual_backend
        )
        name = os.fspath(options.images)
        write_computed(name, as_chunks(batches, name, DIGITS), count, [sink], options.progress)
        outputs.publish()
    return sink.format
