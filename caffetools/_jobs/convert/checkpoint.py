"""The state from which --resume continues: one file beside the unfinished database."""

import dataclasses
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from caffetools._jobs.convert.tally import Tally
from caffetools._jobs.sums import PixelSums
from caffetools._staging import Stage, write_durably
from caffetools.errors import CaffeToolsError

_VERSION = 1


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
