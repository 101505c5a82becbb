"""What a copy tells of its result."""

import dataclasses

from caffetools._pipeline.notices import Noticed
from caffetools.io._images.recode import NOTICES


@dataclasses.dataclass
class CopyReport(Noticed):
    backend: str
    copied: int
    count: int  # in the destination, with the records that it had before an append
    renumbered: bool
    seed: int | None
    skipped: int | None = None  # under --max_errors
    files: list[str] | None = None  # of a DEST that may take several
    reused: int | None = None  # under --resume, the records that were taken over

    _only_if_set = ("skipped", "files", "reused")
    _only_if_any = tuple(NOTICES)
