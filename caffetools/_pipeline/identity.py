"""What decides a run's output, under the names that a user knows it by.

Checkpoints, shard notes and update notes store it, to tell whether earlier work still holds.
"""

import hashlib
import json
from typing import Any

# A conversion stores these under these names, always.
FLAGS = (
    *("gray", "unchanged", "encoded", "encode_type", "quality", "interpolation", "resize_height"),
    *("resize_width", "resize_short", "resize_mode", "shuffle", "check_size", "backend"),
)
# Any other option that decides its output goes here, with its default. It is stored only when it
# is set, so that a conversion that does not use it stays the same one in every release.
LATER_FLAGS: dict[str, object] = {
    **dict.fromkeys(("fast_decode", "label_images", "update"), False),
    "mask_map": None,
    "ignore_label": None,
    # convert_annoset's
    "anno_type": None,
    "label_type": None,
    "drop_unknown": False,
    "min_dim": 0,
    "max_dim": 0,
}
# These are stored as hashes, which would tell a user nothing.
_CHANGED_CONTENT = {
    "LIST": "the list's content changed",
    "SOURCE": "a source changed",
    "--mask_map": "the content of --mask_map changed",
    "--relabel": "the content of --relabel changed",
    "--select": "the records that are selected changed",
    "--labels_file": "the class names changed",
}


def digest_of(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode(errors="backslashreplace")).hexdigest()


def run_id(settings: dict[str, Any]) -> str:
    """Equal in all shards of a conversion, though their machines keep the files elsewhere."""
    local = ("ROOT", "--label_db", "--backend", "--check_size", "--shard", "--mean_file")
    shared = {name: value for name, value in settings.items() if name not in local}
    return hashlib.sha256(json.dumps(shared, sort_keys=True).encode()).hexdigest()


def describe_changes(before: dict[str, Any], now: dict[str, Any]) -> str:
    """What differs between two identities, or nothing."""
    if ("SOURCE" in before) != ("SOURCE" in now):
        return "another command began it"
    defaults = {f"--{name}": default for name, default in LATER_FLAGS.items()}
    before, now = defaults | before, defaults | now
    changes = []
    for name, value in now.items():
        if before.get(name) == value:
            continue
        change = _CHANGED_CONTENT.get(name, f"{name} was {before.get(name)}, now {value}")
        if name == "LIST" and now["--anno_type"]:
            change += ", or its label map"
        changes.append(change)
    return "; ".join(changes)
