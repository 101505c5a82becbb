"""Shell commands on the dataset that was inspected, which work when they are pasted."""

import dataclasses
import itertools
import os
import re
import shlex
from collections.abc import Sequence
from typing import Self

from caffetools._base.wording import escape
from caffetools._formats.reading import Reading

_KEPT_EXTENSION = re.compile(r"(?i)\.(h5|hdf5|npz|parquet)$")


@dataclasses.dataclass(frozen=True)
class Invocation:
    """How inspect was called, as far as another command has to repeat it."""

    path: str
    reading: Sequence[str] = ()  # the flags without which no command can read `path`
    naming: Sequence[str] = ()  # those that only name its classes
    label_db: str | None = None
    disjoint_from: Sequence[str] = ()
    similar: bool = False
    split: str = ""  # of a dataset that was inspected with all its splits

    def of_split(self, name: str) -> Self:
        return dataclasses.replace(self, reading=[*self.reading, "--split", name], split=name)

    def inspect(self, *flags: str) -> str:
        return command("inspect", *flags, *self.reading, as_argument(self.path))

    def comparison(self) -> list[str]:
        """The flags that say what counts as a copy or a leak."""
        flags = ["--similar"] if self.similar else []
        for other in self.disjoint_from:
            flags += ["--disjoint_from", as_argument(other)]
        return flags

    def pairing(self) -> list[str]:
        return ["--label_db", as_argument(self.label_db)] if self.label_db else []

    def rewrite(self, job: str, result: str, *flags: str) -> str:
        """A command that writes a new dataset, and its label database, named after the `result`."""
        pairing = self.pairing()
        if self.label_db:
            pairing += ["--label_dest", self._new_dataset(self.label_db, f"{result}_labels")]
        paths = as_argument(self.path), self._new_dataset(self.path, result)
        return command(job, *flags, *self.reading, *pairing, *paths)

    def new_file(self, ending: str) -> str:
        """A name in the working folder that nothing has yet."""
        stem = os.path.splitext(os.path.basename(os.path.abspath(self.path)))[0][:60]
        stem = re.sub(r"\W+", "_", f"{stem}_{self.split}").strip("_") or "dataset"
        names = (f"{stem}{number or ''}_{ending}" for number in itertools.count())
        return next(name for name in names if not os.path.lexists(name))

    def _new_dataset(self, like: str, result: str) -> str:
        """A file keeps its format, and anything else becomes a database."""
        extension = _KEPT_EXTENSION.search(like)
        return self.new_file(result + (extension[0] if extension else ""))


def reading_flags(reading: Reading, but: str = "") -> list[str]:
    """The reading flags that were given, so that another command reads the same records."""
    words = []
    for field in dataclasses.fields(Reading):
        value = getattr(reading, field.name)
        if field.name not in ("progress", but) and value != field.default:
            words += [f"--{field.name}"] if value is True else [f"--{field.name}", str(value)]
    return words


def command(*words: str) -> str:
    return " ".join(["caffetools", *map(quote, words)])


def quote(word: str) -> str:
    """For a shell. What a page cannot show is written in bytes, as bash and zsh read them."""
    if escape(word) == word:
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"


def as_argument(path: str) -> str:
    return os.path.join(".", path) if path.startswith("-") else path
