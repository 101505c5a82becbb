"""The state of a run, and the file in its stage from which --resume continues it."""

import dataclasses
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from caffetools._analysis.pixel_sums import PixelSums
from caffetools._base.staging import Stage, write_durably
from caffetools._pipeline.tally import Tally
from caffetools.errors import CaffeToolsError

_VERSION = 1


@dataclasses.dataclass
class Checkpoint:
    settings: dict[str, Any]
    tally: Tally = dataclasses.field(default_factory=Tally)
    sums: PixelSums = dataclasses.field(default_factory=PixelSums)
    positions: list[str] = dataclasses.field(default_factory=list)  # each Sink's, once durable
    token: str = dataclasses.field(default_factory=lambda: os.urandom(16).hex())


def mark(stage: Stage, state: Checkpoint) -> None:
    """Tie a stage to this run: another one may take a --label_db's stage while this is stopped."""
    write_durably(stage.folder / f"run-{state.token}", b"")


def is_marked(stage: Stage, state: Checkpoint) -> bool:
    return stage.output.exists() and (stage.folder / f"run-{state.token}").exists()


def checkpoint_path(stage: Stage) -> Path:
    return stage.folder / "checkpoint"


def save_checkpoint(stage: Stage, state: Checkpoint) -> None:
    """One line of JSON, then the mean's sums in .npy form if there are any."""
    fields = {
        "version": _VERSION,
        "token": state.token,
        "settings": state.settings,
        "tally": state.tally.to_json(),
        "last_key": state.positions[0],
        "positions": state.positions,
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
        # Up to release 0.2.0, a database and its label database always had the same keys.
        positions = fields.get("positions", [fields["last_key"]] * 2)
        return Checkpoint(fields["settings"], tally, total, positions, fields["token"])
    except (ValueError, KeyError, TypeError, EOFError):
        raise CaffeToolsError(f"{refusal} is damaged. Leave out --resume to start again.") from None
