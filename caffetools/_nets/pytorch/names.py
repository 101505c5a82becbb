"""Python names for layers and blobs, whose own names can be any text."""

import keyword
import unicodedata
from collections.abc import Iterable, Sequence


def python_names(names: Sequence[str], taken: Iterable[str], prefix: str) -> list[str]:
    """A different identifier for each name. One that is an identifier already stays, if free."""
    used, chosen = set(taken), {}
    stems = [_identifier(name, prefix) for name in names]
    unchanged_first = sorted(range(len(names)), key=lambda index: stems[index] != names[index])
    for index in unchanged_first:
        candidate, number = stems[index], 1
        while candidate in used or keyword.iskeyword(candidate):
            number += 1
            candidate = f"{stems[index]}_{number}"
        used.add(candidate)
        chosen[index] = candidate
    return [chosen[index] for index in range(len(names))]


def _identifier(name: str, prefix: str) -> str:
    # Python itself reads identifiers in this normal form.
    letters = unicodedata.normalize("NFKC", name)
    stem = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in letters)
    if not stem.isidentifier() or stem.startswith("_"):
        stem = f"{prefix}_{stem.lstrip('_')}"
    return unicodedata.normalize("NFKC", stem)
