"""What split is asked to do."""

import dataclasses
import math
import re
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

from caffetools._base.options import flag
from caffetools._base.types import StrPath
from caffetools._formats.reading import Reading
from caffetools.errors import OptionError

_NAMES = ("train", "val", "test")
_FRACTIONS = (0.8, 0.2)
_SUM_SLACK = 0.011  # for thirds that are typed as 0.33


class Part(NamedTuple):
    name: str  # as in train, or fold0/val
    numbers: Sequence[int]  # of the shares that it is made of


@dataclasses.dataclass
class SplitOptions(Reading):
    source: StrPath
    out_dir: StrPath
    _: dataclasses.KW_ONLY
    fractions: Sequence[float] | None = flag(
        None, "The shares of train and val, and perhaps of test.  [default: 0.8,0.2]", "F,F[,F]"
    )
    folds: int | None = flag(
        None, "Make so many pairs of train and val, for cross-validation.", within=(2, 100)
    )
    group: str | None = flag(
        None, "Keep together the records whose paths give the same first capture.", "REGEX"
    )
    similar: bool = flag(False, "Keep resized, recompressed and brightened copies together too.")
    update: bool = flag(False, "Leave the records of an earlier run in their parts; add the new.")
    seed: int = flag(0, "Another seed gives other parts.", within=(0, 2**32 - 1))
    label_db: StrPath | None = flag(
        None, "The database of SOURCE's masks or labels, which is split in step.", "PATH"
    )
    max_errors: int = flag(
        0, "Leave out up to so many records whose image cannot be read.", within=(0, None)
    )
    overwrite: bool = False
    jobs: int | None = None

    passes_values_on = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds and self.fractions is not None:
            raise OptionError("--fractions and --folds exclude each other.")
        if self.folds:
            self.shares = [1 / self.folds] * self.folds
        else:
            self.fractions = _checked_fractions(self.fractions)
            self.shares = [share / math.fsum(self.fractions) for share in self.fractions]
        try:
            self.pattern = None if self.group is None else re.compile(self.group)
        except (re.error, OverflowError, RecursionError) as error:
            raise OptionError(f"--group is no regular expression: {error}.") from None
        if self.pattern and not self.pattern.groups:
            raise OptionError(
                "--group needs parentheses around what a group shares, as in '(video[0-9]+)/'."
            )

    @property
    def takes_targets(self) -> bool:
        return True

    @property
    def parts(self) -> list[Part]:
        numbers = range(len(self.shares))
        if not self.folds:
            return [Part(_NAMES[number], [number]) for number in numbers]
        parts = []
        for fold in numbers:
            parts.append(Part(f"fold{fold}/train", [n for n in numbers if n != fold]))
            parts.append(Part(f"fold{fold}/val", [fold]))
        return parts

    def share_name(self, number: int) -> str:
        """The part that is this share alone."""
        return f"fold{number}/val" if self.folds else _NAMES[number]


def _checked_fractions(given: object) -> list[float]:
    if given is None:
        return list(_FRACTIONS)
    values = list(given) if isinstance(given, Sequence) else [given]
    fractions = [float(value) for value in values if isinstance(value, Real)]
    are_shares = len(fractions) == len(values) and all(1e-9 <= share < 1 for share in fractions)
    if len(values) not in (2, 3) or not are_shares or abs(sum(fractions) - 1) > _SUM_SLACK:
        raise OptionError(
            "--fractions takes two or three shares above 0 that add up to 1, as in 0.9,0.1 or "
            f"0.6,0.2,0.2, not {','.join(map(str, values))}."
        )
    return fractions
