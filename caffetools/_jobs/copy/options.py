"""What a copy is asked to do, and which of that its outputs can take."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Literal

from caffetools._base.options import flag
from caffetools._base.outputs import check_place, refuse_overlap
from caffetools._base.types import StrPath
from caffetools._formats.patterns import has_number, sibling_shard
from caffetools._formats.recognise import FORMATS, Format, dataset_format
from caffetools._pipeline.recoding import RecodeOptions
from caffetools._pipeline.selection import Selection
from caffetools._pipeline.targets import TargetOptions
from caffetools.db._writer import DATABASE
from caffetools.errors import OptionError


@dataclasses.dataclass
class CopyOptions(Selection, RecodeOptions, TargetOptions):
    sources: Sequence[StrPath]  # or one path
    destination: StrPath
    _: dataclasses.KW_ONLY
    backend: str | None = flag(
        None,
        "Write a database of this kind, whatever DEST is called.  "
        "[default: that of the first SOURCE, or of DEST under --append]",
    )
    append: bool = flag(False, "Add the records behind those that DEST has.")
    renumber: bool = flag(False, "Number the keys afresh.")
    partial: bool = flag(False, "Accept a set of shards of which some are missing.")
    relabel: StrPath | None = flag(
        None, "Change classes by its lines `old new`. `old -` drops one."
    )
    label_db: StrPath | None = flag(None, "The database of SOURCE's masks or labels.", "PATH")
    label_dest: StrPath | None = flag(
        None, "Write the masks, target images or numbers here, in step with DEST.", "PATH"
    )
    shard_size: int | None = flag(
        None,
        "Records in each file of a DEST such as train-%06d.tar.  [default: 10,000, or 1 GB]",
        within=(1, None),
    )
    mean_file: StrPath | None = flag(None, "Write the mean in the same pass.", "PATH")
    max_errors: int = flag(0, "Skip up to N images that are unreadable or damaged.  [default: 0]")
    rejects: StrPath | None = flag(None, "List each bad line or record with its cause.")
    overwrite: bool = False
    resume: bool = flag(False, "Continue an interrupted run, if there is one.")
    scheduler: str | None = None
    jobs: int | None = None

    also_writes = ("mean_file",)
    passes_values_on = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.append and self.overwrite:
            raise OptionError("--append and --overwrite exclude each other.")
        if self.append and self.mean_file:
            raise OptionError("--mean_file would miss the records that DEST has under --append.")
        if not self.sources:
            raise OptionError("There is no source to copy.")
        if self.label_db and len(self.sources) > 1:
            raise OptionError("--label_db goes with one SOURCE. --append adds further pairs.")
        if self.label_images and not self.label_dest:
            raise OptionError("--label_images needs --label_dest, where the targets go.")
        if self.label_db and not (self.label_dest or self.output.holds_numbers):
            raise OptionError("--label_db needs --label_dest, where the targets go.")
        if self.label_db and self.mask_map and not self.label_dest:
            raise OptionError("--mask_map needs --label_dest, where the masks of --label_db go.")
        for path in self.destinations:
            self._check_destination(os.fspath(path))
        self._check_recoding()
        refuse_overlap([*self.destinations, self.mean_file, self.rejects], self.inputs)

    @property
    def destinations(self) -> list[StrPath]:
        return [self.destination, self.label_dest] if self.label_dest else [self.destination]

    @functools.cached_property
    def output(self) -> Format:
        return self._format_of(self.destination)

    @property
    def is_resumable(self) -> bool:
        return all(self._format_of(path).resumes for path in self.destinations)

    @property
    def takes_targets(self) -> bool:
        return bool(self.label_dest or self.output.holds_numbers)

    @property
    def copies_lone_masks(self) -> bool:
        """Whether SOURCE's records are themselves masks."""
        is_for_masks = self.mask_map or self.ignore_label is not None
        return bool(is_for_masks and not (self.label_db or self.label_dest))

    @property
    def partner(self) -> Literal["mask"] | None:
        return "mask" if self.label_dest else None

    @property
    def meets_by_name(self) -> bool:
        """Under --relabel, --labels_file names the new classes."""
        return not self.relabel and not self.mask_map

    def _format_of(self, path: StrPath) -> Format:
        return FORMATS[dataset_format(path, self.backend)]

    def _check_destination(self, path: str) -> None:
        output = self._format_of(path)
        if output.stores == "values":
            check_place(path, DATABASE, outside=self.sources)
        elif self.append:
            raise OptionError(
                f"--append needs a database, but {path} is a file. Name it as the first SOURCE "
                "of a new one."
            )
        if sibling := sibling_shard(path, self.sources):
            raise OptionError(
                f"DEST would be {path}, but that is a shard of the same set as {sibling}. "
                "Is DEST missing at the end?"
            )
        if self.resume and not output.resumes:
            raise OptionError(f"--resume needs a database or a WebDataset, which {path} is not.")
        if self.scheduler and not (output.has_shards and has_number(path)):
            raise OptionError("--scheduler needs a DEST such as train-%06d.tar.")

    def _check_recoding(self) -> None:
        path, output = os.fspath(self.destination), self.output
        if self.shard_size and not (output.has_shards and has_number(path)):
            raise OptionError("--shard_size needs a DEST such as train-%06d.tar.")
        if self.raw and output.stores == "files":
            raise OptionError(f"{path} holds image files. For no loss, pass --encode_type png.")
        if self.encoded and output.stores == "pixels":
            raise OptionError(f"{path} holds pixels, so --encoded does not apply.")
        if self.stack and self.encoded:
            raise OptionError("--stack excludes --encoded: an image file cannot hold a stack.")
