"""convert_mnist_data: MNIST's IDX files as Caffe's example stores them."""

import dataclasses
import os
from collections.abc import Iterable

from caffetools._base.options import Options, flag
from caffetools._base.outputs import Outputs
from caffetools._base.reports import Report
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import log
from caffetools._formats.classic import IdxFile, as_chunks, mnist_batches
from caffetools._formats.keys import DIGITS
from caffetools._formats.recognise import open_dataset_sink
from caffetools._formats.sink import Writing, counting, drain
from caffetools._jobs.job import job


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


@job(MnistOptions)
def convert_mnist_data(options: MnistOptions) -> MnistReport:
    """Convert an IDX file of images and one of labels, gzipped or not."""
    with IdxFile(options.images, 3) as images, IdxFile(options.labels, 1) as labels:
        batches = mnist_batches(images, labels)
        backend = write_batches(options, batches, images.count, "lmdb")
    log.info("Processed %d files.", images.count)
    return MnistReport(backend, images.count, [1, *images.shape])


def write_batches(
    options: MnistOptions, batches: Iterable[tuple[Array, Array]], count: int, usual_backend: str
) -> str:
    """The format that was written, which DEST's extension chooses as in copy."""
    with Outputs(options.images, options.labels, overwrite=options.overwrite) as outputs:
        sink = open_dataset_sink(
            outputs, options.destination, Writing(), backend=options.backend, like=usual_backend
        )
        sink.begin(count)
        chunks = as_chunks(batches, os.fspath(options.images), DIGITS)
        drain(chunks, sink, advance=counting(options.progress, count))
        sink.finish()
        outputs.publish()
    return sink.format
