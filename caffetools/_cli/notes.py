"""The lines of a summary that tell what befell the files of a run."""

from collections.abc import Iterator

from caffetools._base.wording import counted
from caffetools._pipeline.notices import Noticed
from caffetools.io._images.recode import NOTICES


def note_lines(report: Noticed) -> Iterator[str]:
    for name, notice in NOTICES.items():
        if count := getattr(report, name):
            yield "Note: " + notice.format(counted(count, "file"))
