"""Temporary files for what a format cannot read in any order where it lies."""

import os
import tempfile

from caffetools._base.outputs import naming_write_errors
from caffetools._base.types import Buffer
from caffetools._formats.files import SharedFile


class ScratchFile(SharedFile):
    """It has no name, and goes with its last user. Threads and forks may read it at once."""

    def __init__(self, dataset: str) -> None:
        self._purpose = f"a copy of {dataset} in {tempfile.gettempdir()} ($TMPDIR)"
        self.size = 0
        with tempfile.TemporaryFile() as file:
            super().__init__(os.dup(file.fileno()))

    def append(self, content: Buffer) -> int:
        """Write at the end, and return the offset at which that was."""
        offset, rest = self.size, memoryview(content)
        with naming_write_errors(self._purpose):
            while rest:
                count = os.pwrite(self._descriptor, rest, self.size)
                self.size, rest = self.size + count, rest[count:]
        return offset
