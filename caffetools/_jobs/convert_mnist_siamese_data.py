"""convert_mnist_siamese_data: random pairs of digits, labelled by whether they are the same."""

import dataclasses

import numpy as np

from caffetools._base.options import flag
from caffetools._base.shuffling import new_seed
from caffetools._formats.classic import IdxFile, mnist_batches
from caffetools._jobs.job import job
from caffetools._pipeline.mnist import MnistOptions, MnistReport, write_batches

_PAIRS_AT_ONCE = 512


@dataclasses.dataclass(kw_only=True)
class SiameseOptions(MnistOptions):
    backend: str | None = flag(None, "The database to write.  [default: leveldb]")
    seed: int | None = None


@dataclasses.dataclass
class SiameseReport(MnistReport):
    same: int  # pairs of one class, which have the label 1
    seed: int


@job(SiameseOptions)
def convert_mnist_siamese_data(options: SiameseOptions) -> SiameseReport:
    """Make as many random pairs as there are images, each a record of two channels."""
    with IdxFile(options.images, 3) as images, IdxFile(options.labels, 1) as labels:
        pixels, classes = map(np.concatenate, zip(*mnist_batches(images, labels), strict=True))
    seed = new_seed() if options.seed is None else options.seed
    pairs = np.random.RandomState(seed).randint(images.count, size=(images.count, 2), dtype="i8")
    same = (classes[pairs[:, 0]] == classes[pairs[:, 1]]).astype(np.uint8)
    spans = (slice(n, n + _PAIRS_AT_ONCE) for n in range(0, images.count, _PAIRS_AT_ONCE))
    batches = ((pixels[pairs[span], 0], same[span]) for span in spans)
    backend = write_batches(options, batches, images.count, "leveldb")
    return SiameseReport(backend, images.count, [2, *images.shape], int(same.sum()), seed)
