"""What inspect is asked to do, and which of that applies to what."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, cast

from caffetools._analysis.expectations import Expectations
from caffetools._analysis.problems import PROBLEMS
from caffetools._analysis.project.file_kinds import ProjectFile, kind_of_project_file
from caffetools._base.options import flag, whole_numbers
from caffetools._base.types import Shape, StrPath
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import recognise, refuse_unused
from caffetools.errors import OptionError

_RECORD = {"backend", "key", "index", "sheet"}
_OF_ALL_RECORDS = {"expect_shape", "expect_fingerprint", "disjoint_from"}
_CHECKS = {"expect_count", "expect_classes"}
_STRICT = {"strict", "allow"}
_OF_A_SOURCE = {field.name for field in dataclasses.fields(Reading)} - {"progress", "list_encoding"}
_FLAGS_OF = {
    "--list": {"backend", "list", "limit"},
    "one record": _RECORD,
    "a dataset": {
        *_RECORD,
        *_CHECKS,
        *_STRICT,
        *_OF_ALL_RECORDS,
        "verify",
        "similar",
        "label_db",
        "html",
        "sheet_count",
        "limit",
    },
    "a mean": {"expect_shape", *_STRICT},
    "a list": {*_CHECKS, *_STRICT},
    "a solver": {"weights", "verify", *_STRICT},
    "a net": {"weights", "verify", *_STRICT},
    "a caffemodel": _STRICT,
}


@dataclasses.dataclass
class InspectOptions(Reading):
    path: StrPath
    _: dataclasses.KW_ONLY
    list: bool = flag(False, "Print a line a record: key, label, shape, bytes.")
    on_row: Callable[[Any], object] | None = None  # gets the rows of `list` instead of the report
    key: str | bytes | int | None = flag(
        None, "Show the record with this key, or key number.", "KEY"
    )
    index: int | None = flag(None, "Show record N, counted from 0.")
    sheet: StrPath | None = flag(
        None, "Draw a contact sheet, or the one record of --key or --index.", "OUT.png"
    )
    sheet_count: int | None = flag(None, "Its images.  [default: 24]")
    html: StrPath | None = flag(None, "Decode all, and write the report as one page.", "OUT.html")
    verify: bool = flag(False, "Decode all: fail on damage and bad records, report repeats.")
    similar: bool = flag(
        False, "Find resized, recompressed and brightened copies too, also for --disjoint_from."
    )
    label_db: StrPath | None = flag(None, "The database of its masks or labels.", "PATH")
    weights: StrPath | None = flag(None, "Check this caffemodel against a solver or a net.", "FILE")
    strict: bool = flag(False, "Fail on any problem. With --verify, also on repeated images.")
    allow: Sequence[str] = flag(
        (), "Exempt this kind of problem from --strict. May be repeated.", "NAME"
    )
    expect_count: int | None = flag(None, "Fail unless it has N records.")
    expect_shape: Sequence[int] | None = flag(None, "Fail on any other shape.", "C,H,W")
    expect_classes: int | None = flag(None, "Fail unless the labels are exactly 0 to N-1.")
    expect_fingerprint: str | None = flag(
        None, "Fail unless a database has this fingerprint, which --json gives.", "HEX"
    )
    disjoint_from: Sequence[StrPath] = flag(
        (), "Fail if an image is in this dataset too. May be repeated.", "OTHER"
    )
    fingerprint: bool = True  # it hashes every byte, so the command does so only under --json
    limit: int | None = None
    backend: str | None = None
    overwrite: bool = False
    jobs: int | None = None

    keeps_labels = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.allow = _problem_names(self.allow)
        if self.allow and not self.strict:
            raise OptionError("--allow needs --strict, without which problems do not fail.")
        shape = self.expect_shape and whole_numbers("expect_shape", self.expect_shape, 3)
        digits = self.expect_fingerprint and self.expect_fingerprint.strip().lower()
        if digits is not None and not re.fullmatch("[0-9a-f]{64}", digits):
            raise OptionError(
                f"--expect_fingerprint takes the 64 hexadecimal digits that --json gives, "
                f"not {self.expect_fingerprint!r}."
            )
        self.expect = Expectations(
            self.expect_count, cast(Shape | None, shape), self.expect_classes, digits
        )

    @functools.cached_property
    def project_file(self) -> ProjectFile | None:
        return kind_of_project_file(self.path)

    def mode(self) -> str:
        """What is inspected. A check that was passed over would look like one that passed."""
        values = {name: getattr(self, name) for flags in _FLAGS_OF.values() for name in flags}
        given = {name for name, v in values.items() if v is not False and v not in (None, [])}
        if self.project_file:
            given |= {name for name in _OF_A_SOURCE if getattr(self, name)}
        mode = self._mode_for(given)
        if stray := given - _FLAGS_OF[mode]:
            raise OptionError(f"--{min(stray)} does not apply to {mode}.")
        if mode == "a mean" and self.labels_file:
            raise OptionError("--labels_file does not apply to a mean.")
        if {"key", "index"} <= given:
            raise OptionError("--key and --index exclude each other.")
        if "limit" in given and (checks := given & {*_CHECKS, *_OF_ALL_RECORDS}):
            raise OptionError(f"--{min(checks)} is about all records, so it excludes --limit.")
        if "sheet_count" in given and "sheet" not in given:
            raise OptionError("--sheet_count needs --sheet.")
        if not self.project_file:
            refuse_unused(self, [self.path, *self.disjoint_from], but=["labels_file"])
        return mode

    def _mode_for(self, given: set[str]) -> str:
        """An image or a list counts as a dataset once a flag asks for what only those have."""
        if self.project_file:
            return f"a {self.project_file}"
        kind = recognise(self.path, self.list_encoding)
        if kind in ("mean", "npy") or (kind == "image" and given <= _FLAGS_OF["a mean"]):
            return "a mean"
        if kind == "list" and given <= _FLAGS_OF["a list"]:
            return "a list"
        if self.list:
            return "--list"
        return "one record" if given & {"key", "index"} else "a dataset"


def _problem_names(given: object) -> list[str]:
    """Each entry may hold several names with commas. A misspelled one would exempt nothing."""
    entries = given if isinstance(given, list | tuple | set) else [given]
    names = [name.strip().replace("-", "_") for entry in entries for name in str(entry).split(",")]
    for name in names:
        if name not in PROBLEMS:
            import difflib  # slow to load, and needed only here

            close = difflib.get_close_matches(name, PROBLEMS, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"They are: {', '.join(PROBLEMS)}."
            raise OptionError(f"--allow takes the names of problems, and {name!r} is none. {hint}")
    return names
