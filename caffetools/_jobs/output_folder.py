"""The place of an output that is made from databases, which must stay unchanged."""

import os
from collections.abc import Sequence
from pathlib import Path

from caffetools._staging import StrPath, is_stream, refuse_overlap
from caffetools.errors import OptionError


def check_output_folder(output: StrPath, databases: Sequence[StrPath]) -> None:
    if os.fspath(output) in ("-", ""):
        raise OptionError("This output is a folder, so it needs a name and cannot go to stdout.")
    check_outside(output, databases)


def check_outside(output: StrPath, databases: Sequence[StrPath]) -> None:
    """Refuse an output that is, holds or lies in a database. A data.mdb stands for its folder."""
    refuse_overlap([output], databases)
    for database in map(Path, databases):
        place = database.parent if database.name == "data.mdb" else database
        if not is_stream(output) and Path(output).resolve().is_relative_to(place.resolve()):
            raise OptionError(f"The output {output} lies inside the folder of {database}.")
