"""convert_mnist_data: MNIST's IDX files as Caffe's example stores them."""

from caffetools._base.wording import log
from caffetools._formats.classic import IdxFile, mnist_batches
from caffetools._jobs.job import job
from caffetools._pipeline.mnist import MnistOptions, MnistReport, write_batches


@job(MnistOptions)
def convert_mnist_data(options: MnistOptions) -> MnistReport:
    """Convert an IDX file of images and one of labels, gzipped or not."""
    with IdxFile(options.images, 3) as images, IdxFile(options.labels, 1) as labels:
        batches = mnist_batches(images, labels)
        backend = write_batches(options, batches, images.count, "lmdb")
    log.info("Processed %d files.", images.count)
    return MnistReport(backend, images.count, [1, *images.shape])
