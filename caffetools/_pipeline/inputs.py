"""Checking a job's sources before any record is taken from them."""

from caffetools._analysis.targets import check_pairing
from caffetools._base.wording import log
from caffetools._formats.pairs import Paired
from caffetools._formats.source import Source, Stores
from caffetools.errors import FormatError


def paired(images: Source, targets: Source) -> Paired:
    """Images with a database of their targets, which must have as many records."""
    if targets.image_files is not None:
        raise FormatError(
            f"--label_db is a database, but {targets.name} gives image files. A list of "
            "`image mask` lines pairs files."
        )
    check_pairing(images, targets)
    return Paired(images, targets)


def warn_of_caveats(source: Source, stores: Stores) -> None:
    for caveat in source.storage.caveats(stores):
        log.warning("%s", caveat)
