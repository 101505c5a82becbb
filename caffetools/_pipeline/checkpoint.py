"""What a conversion stores about itself: its identity, and the state that --resume continues."""

import dataclasses
import hashlib
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from caffetools._analysis.pixel_sums import PixelSums
from caffetools._base.staging import Stage, write_durably
from caffetools._formats.lists.image_list import ImageList
from caffetools._jobs.convert_imageset.options import ConvertOptions
from caffetools._jobs.convert_imageset.records import Annotator
from caffetools._pipeline.tally import Tally
from caffetools.errors import CaffeToolsError

# These are stored under these names, always.
_FLAGS = (
    *("gray", "unchanged", "encoded", "encode_type", "quality", "interpolation", "resize_height"),
    *("resize_width", "resize_short", "resize_mode", "shuffle", "check_size", "backend"),
)
# Any other option that decides the output goes here, with its default. It is stored only when it
# is set, so that a conversion that does not use it stays the same one in every release.
_DEFAULTS: dict[str, object] = {
    **dict.fromkeys(("fast_decode", "label_images", "update"), False),
    # convert_annoset's
    "anno_type": None,
    "label_type": None,
    "min_dim": 0,
    "max_dim": 0,
}
_VERSION = 1


def identity(
    options: ConvertOptions, entries: ImageList, seed: int | None, annotator: Annotator | None
) -> dict[str, Any]:
    """All that decides a conversion's output, under the names that a user knows it by."""
    changed = [
        name for name, default in _DEFAULTS.items() if getattr(options, name, default) != default
    ]
    return {
        "LIST": entries.digest() + (annotator.digest if annotator else ""),
        **{f"--{name}": getattr(options, name) for name in (*_FLAGS, *changed)},
        "--seed": seed,
        "--label_db": options.label_db and os.path.realpath(options.label_db),
        "ROOT": os.path.realpath(options.root),
    }


def run_id(settings: dict[str, Any]) -> str:
    """Equal in all shards of a conversion, though their machines keep the files elsewhere."""
    local = ("ROOT", "--label_db", "--backend", "--check_size", "--shard", "--mean_file")
    shared = {name: value for name, value in settings.items() if name not in local}
    return hashlib.sha256(json.dumps(shared, sort_keys=True).encode()).hexdigest()


def describe_changes(before: dict[str, Any], now: dict[str, Any]) -> str:
    """What differs between two identities, or nothing."""
    defaults = {f"--{name}": default for name, default in _DEFAULTS.items()}
    before, now = defaults | before, defaults | now
    return "; ".join(
        "the list's content changed" + (", or its label map" if now["--anno_type"] else "")
        if name == "LIST"
        else f"{name} was {before.get(name)}, now {value}"
        for name, value in now.items()
        if before.get(name) != value
    )


@dataclasses.dataclass
class Checkpoint:
    settings: dict[str, Any]
    tally: Tally = dataclasses.field(default_factory=Tally)
    sums: PixelSums = dataclasses.field(default_factory=PixelSums)
    last_key: bytes | None = None  # None until something is durable
    token: str = dataclasses.field(default_factory=lambda: os.urandom(16).hex())


def mark(stage: Stage, state: Checkpoint) -> None:
    """Tie a stage to this run: another one may take a --label_db's stage while this is stopped."""
    write_durably(stage.folder / f"run-{state.token}", b"")


def is_marked(stage: Stage, state: Checkpoint) -> bool:
    return stage.output.is_dir() and (stage.folder / f"run-{state.token}").exists()


def checkpoint_path(stage: Stage) -> Path:
    return stage.folder / "checkpoint"


def save_checkpoint(stage: Stage, state: Checkpoint) -> None:
    """One line of JSON, then the mean's sums in .npy form if there are any."""
    fields = {
        "version": _VERSION,
        "token": state.token,
        "settings": state.settings,
        "tally": state.tally.to_json(),
        "last_key": os.fsdecode(state.last_key or b""),
    }
    content = io.BytesIO()
    content.write(json.dumps(fields).encode() + b"\n")
    if state.sums.count:
        np.save(content, state.sums.total())
    write_durably(checkpoint_path(stage), content.getvalue())


def load_checkpoint(stage: Stage) -> Checkpoint | None:
    if not checkpoint_path(stage).exists():
        return None
    line, _, sums = checkpoint_path(stage).read_bytes().partition(b"\n")
    refusal = f"Cannot resume {stage.name}: its checkpoint"
    try:
        fields = json.loads(line)
        if fields["version"] > _VERSION:
            raise CaffeToolsError(f"{refusal} is from a newer caffetools.")
        tally = Tally.from_json(fields["tally"])
        total = PixelSums(np.load(io.BytesIO(sums)), tally.written) if sums else PixelSums()
        last_key = os.fsencode(fields["last_key"])
        return Checkpoint(fields["settings"], tally, total, last_key, fields["token"])
    except (ValueError, KeyError, TypeError, EOFError):
        raise CaffeToolsError(f"{refusal} is damaged. Leave out --resume to start again.") from None
