"""What classify is asked to do."""

import dataclasses
from collections.abc import Sequence

from caffetools._base.options import flag
from caffetools._base.types import StrPath
from caffetools._jobs.classify.scoring import OnResult
from caffetools._loader.feeding.options import Feeding


@dataclasses.dataclass
class ClassifyOptions(Feeding):
    source: StrPath
    output: StrPath
    _: dataclasses.KW_ONLY
    blob: str | None = flag(
        None, "Write this blob or layer, in its own shape.  [default: the output]", "NAME"
    )
    center_only: bool = flag(
        False, "Use the centre, not the average of ten crops, five of which are mirrored."
    )
    images_dim: Sequence[int] | None = flag(
        None, "Resize images to this before they are cropped.  [default: 256,256]", "H,W"
    )
    ext: str | None = flag(
        None, "The files to take from a folder, as in jpg,png.  [default: jpg]", "EXT"
    )
    print_results: bool = flag(False, "Print each input's five best classes.")
    on_row: OnResult | None = None  # gets those instead of the report
    overwrite: bool = False
