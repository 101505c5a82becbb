"""What a conversion is asked to do."""

import dataclasses
from typing import Any

from caffetools.errors import OptionError
from caffetools.io._images import check_encoding
from caffetools.io._resize import Resize


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageOptions:
    """The options that decide a record's bytes."""

    gray: bool = False
    unchanged: bool = False
    resize: Resize = dataclasses.field(default_factory=Resize)
    encoded: bool = False
    encode_type: str = ""  # empty: each file's own extension
    quality: int | None = None

    def __post_init__(self) -> None:
        if self.gray and self.unchanged:
            raise OptionError("--gray and --unchanged exclude each other.")
        if self.quality is not None and not self.encoded:
            raise OptionError("--quality needs --encoded or --encode_type.")
        if self.encode_type:
            check_encoding(self.encode_type, self.quality)

    def as_flags(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self)
        resize = fields.pop("resize")
        fields["interpolation"] = resize.pop("interpolation")
        fields |= {f"resize_{name}": value for name, value in resize.items()}
        return {f"--{name}": value for name, value in fields.items()}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConvertOptions:
    root: str
    image_list: str
    database: str
    images: ImageOptions
    backend: str = "lmdb"
    list_encoding: str | None = None
    labels_file: str | None = None
    shuffle: bool = False
    seed: int | None = None
    check_size: bool = False
    max_errors: int | None = None
    label_db: str | None = None
    mean_file: str | None = None
    rejects: str | None = None
    overwrite: bool = False
    resume: bool = False
    shard: tuple[int, int] | None = None
    shards: int | None = None
    scheduler: str | None = None
    jobs: int | None = None

    def __post_init__(self) -> None:
        if self.shard and self.shards:
            raise OptionError("--shard writes one part and --shards writes all. Choose one.")
        if self.scheduler and not self.shards:
            raise OptionError("--scheduler needs --shards N: each task writes one shard.")
        if (self.shard or self.shards) and self.shuffle and self.seed is None:
            raise OptionError("Shards need --seed with --shuffle, so that all agree on the order.")
        if "-" in (self.database, self.label_db):
            raise OptionError("A database is a folder, so it cannot go to stdout.")
