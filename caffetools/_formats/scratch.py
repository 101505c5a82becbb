"""Temporary files for what a format cannot read in any order where it lies."""

import os
import tempfile
from typing import Any

from caffetools._base.outputs import naming_write_errors
from caffetools._base.types import Buffer


class ScratchFile:
    """It has no name, and goes with its last user. Threads and forks may read it at once."""

    _descriptor = -1

    def __init__(self, dataset: str) -> None:
        self._purpose = f"a copy of {dataset} in {tempfile.gettempdir()} ($TMPDIR)"
        self.size = 0
        with tempfile.TemporaryFile() as file:
            self._descriptor = os.dup(file.fileno())

    def append(self, content: Buffer) -> int:
        """It returns the offset."""
        offset, rest = self.size, memoryview(content)
        with naming_write_errors(self._purpose):
            while rest:
                count = os.pwrite(self._descriptor, rest, self.size)
                self.size, rest = self.size + count, rest[count:]
        return offset

    def read(self, offset: int, count: int) -> bytes:
        return os.pread(self._descriptor, count, offset)

    def fileno(self) -> int:
        return self._descriptor

    def __del__(self, close: Any = os.close) -> None:
        if self._descriptor >= 0:
            close(self._descriptor)
