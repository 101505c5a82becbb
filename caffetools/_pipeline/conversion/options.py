"""What a conversion is asked to do."""

import dataclasses
import os
import re
from typing import ClassVar

from caffetools._base.options import flag
from caffetools._base.outputs import check_place, refuse_overlap
from caffetools._base.types import StrPath
from caffetools._pipeline.targets import TargetOptions
from caffetools.db._writer import DATABASE
from caffetools.errors import OptionError
from caffetools.io._images.recode import Recoding


@dataclasses.dataclass
class ConvertOptions(Recoding, TargetOptions):
    root: StrPath = dataclasses.field()
    image_list: StrPath
    database: StrPath
    _: dataclasses.KW_ONLY
    backend: str = flag("lmdb", "The database to write.")
    shuffle: bool = flag(False, "Write the images in random order.")
    seed: int | None = None
    check_size: bool = flag(False, "Fail unless all records have one shape.")
    max_errors: int | None = flag(
        None, "Fail past N unreadable or damaged images; 0 suits CI.  [default: no limit]"
    )
    label_db: StrPath | None = flag(
        None, "Write float labels, several labels or masks to a second database.", "PATH"
    )
    mean_file: StrPath | None = flag(None, "Write the mean in the same pass.", "PATH")
    rejects: StrPath | None = flag(None, "List each bad line with its cause.")
    overwrite: bool = False
    resume: bool = flag(False, "Continue an interrupted run, if there is one.")
    update: bool = flag(False, "Reuse the records of images that an earlier --update converted.")
    shard: str | tuple[int, int] | None = flag(
        None, "Write only part I (from 0) of N parts.", "I/N"
    )
    shards: int | None = flag(None, "Write DB as a folder of N shards.")
    scheduler: str | None = None
    jobs: int | None = None

    also_writes = ("label_db", "mean_file")

    unlisted: ClassVar[tuple[str, ...]] = ("channels_last",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.channels_last:
            raise OptionError("--channels_last is for HDF5 and .npz files, which `copy` converts.")
        self.part = None if self.shard is None else _index_and_count(self.shard)
        if self.shard and self.shards:
            raise OptionError("--shard writes one part and --shards writes all. Choose one.")
        if self.scheduler and not self.shards:
            raise OptionError("--scheduler needs --shards N: each task writes one shard.")
        if (self.shard or self.shards) and self.shuffle and self.seed is None:
            raise OptionError("Shards need --seed with --shuffle, so that all agree on the order.")
        if self.update and (self.shard or self.shards):
            raise OptionError("--update keeps one whole database, so it excludes shards.")
        if self.stack and self.encoded:
            raise OptionError("--stack excludes --encoded: an image file cannot hold a stack.")
        if self.label_images and not self.label_db:
            raise OptionError("--label_images needs --label_db, where the targets go.")
        if (self.mask_map or self.ignore_label is not None) and not self.label_db:
            raise OptionError("--mask_map and --ignore_label need --label_db, where the masks go.")
        for path in self.databases:
            check_place(path, DATABASE)
        refuse_overlap([*self.databases, self.mean_file, self.rejects], self.inputs)

    @property
    def reads_root(self) -> bool:
        """Under --split, a folder with splits can be its own list."""
        is_root = os.path.realpath(self.image_list) == os.path.realpath(self.root)
        return bool(self.split) and is_root and not (self.label_db or self.stack)

    @property
    def databases(self) -> list[StrPath]:
        return [self.database, self.label_db] if self.label_db else [self.database]


def _index_and_count(shard: object) -> tuple[int, int]:
    text = "/".join(map(str, shard)) if isinstance(shard, tuple | list) else str(shard)
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or int(match[1]) >= int(match[2]):
        raise OptionError(f"--shard {text!r} is not I/N with I from 0 to N-1, such as 0/4.")
    return int(match[1]), int(match[2])
