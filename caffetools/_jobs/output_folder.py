"""The place of an output that is a folder, made from databases that must stay unchanged."""

import os
from collections.abc import Sequence
from pathlib import Path

from caffetools._staging import StrPath, refuse_overlap
from caffetools.errors import OptionError


def check_output_folder(output: StrPath, databases: Sequence[StrPath]) -> None:
    if os.fspath(output) in ("-", ""):
        raise OptionError("This output is a folder, so it needs a name and cannot go to stdout.")
    refuse_overlap([output], databases)
    for database in databases:
        if Path(output).resolve().is_relative_to(Path(database).resolve()):
            raise OptionError(f"The output {output} lies inside the input {database}.")
