"""What transform and augment share: a source, through a Loader, into the output that OUT names."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from caffetools._jobs import tensor_outputs
from caffetools._jobs.preview import MAX_PREVIEW_TILES, PREVIEW_RECORDS, write_preview
from caffetools._loader.blocks import Block
from caffetools._loader.loader import Loader
from caffetools._loader.sources import Source, open_source
from caffetools._parallel import Progress, no_progress
from caffetools._staging import is_stream, refuse_overlap
from caffetools._transforms.recipe import Recipe
from caffetools.db import Writer
from caffetools.errors import FormatError, OptionError
from caffetools.io._codec_log import capturing_codec_messages
from caffetools.io._images import extension_of
from caffetools.io._list_lines import IMAGE_EXTENSIONS
from caffetools.io._resize import Resize


@dataclasses.dataclass(frozen=True, kw_only=True)
class TensorJob:
    source: str
    output: str
    root: str | None = None
    labels_file: str | None = None
    list_encoding: str | None = None
    resize: Resize = dataclasses.field(default_factory=Resize)
    limit: int | None = None
    copies: int = 1
    backend: str = "lmdb"
    overwrite: bool = False
    jobs: int | None = None

    def run(
        self, recipe: Recipe, inputs: Iterable[str | None], progress: Progress = no_progress
    ) -> dict[str, Any]:
        """`inputs` are the other files that were read, which the output must not replace."""
        kind = self._output_format()
        refuse_overlap([self.output], [self.source, self.root, self.labels_file, *inputs])
        with contextlib.ExitStack() as cleanup:
            if kind == self.backend:  # first, since it may refuse
                writer = Writer(self.output, backend=self.backend, overwrite=self.overwrite)
                cleanup.enter_context(writer)
            cleanup.enter_context(capturing_codec_messages())
            source = cleanup.enter_context(contextlib.closing(self._open(kind)))
            if not len(source):
                raise FormatError(f"{self.source} is empty: it has no records.")
            refuse_overlap([self.output], source.files_like(self.output))
            if kind == "png":
                recipe = recipe._for_display()
            elif kind == self.backend:
                recipe = recipe._in_stored_order()
            loader = Loader(source, transform=recipe, jobs=self.jobs)
            tally = _Tally(len(source) * self.copies, progress)
            epoch = cleanup.enter_context(contextlib.closing(loader._blocks(self.copies)))
            blocks = tally.count(epoch)
            if kind == "npy":
                tensor_outputs.write_npy(self.output, blocks, tally.total)
            elif kind == "npz":
                tensor_outputs.write_npz(self.output, blocks, tally.total)
            elif kind == "png":
                write_preview(self.output, blocks, self.copies, recipe._colour)
            else:
                tensor_outputs.write_database(writer, blocks, tally.total, self.copies > 1)
        shape = list(tally.shapes.pop()) if len(tally.shapes) == 1 else None
        return {"output": self.output, "format": kind, "count": tally.total, "shape": shape}

    def _output_format(self) -> str:
        extension = extension_of(self.output)
        if extension in ("npy", "npz", "png"):
            return extension
        if extension in IMAGE_EXTENSIONS:
            raise OptionError(f"{self.output}: a preview is a .png file.")
        return "npy" if is_stream(self.output) else self.backend

    def _open(self, kind: str) -> Source:
        limit = self.limit
        if kind == "png":
            limit = limit or PREVIEW_RECORDS
        source = open_source(
            self.source,
            root=self.root,
            labels_file=self.labels_file,
            list_encoding=self.list_encoding,
            resize=self.resize,
            limit=limit,
        )
        if kind == "png" and (tiles := len(source) * (self.copies + 1)) > MAX_PREVIEW_TILES:
            source.close()
            raise OptionError(
                f"A preview holds up to {MAX_PREVIEW_TILES:,} pictures, not {tiles:,}. "
                "Lower --limit."
            )
        return source


class _Tally:
    def __init__(self, total: int, progress: Progress) -> None:
        self.total = total
        self.shapes: set[tuple[int, ...]] = set()
        self._progress = progress

    def count(self, blocks: Iterable[Block]) -> Iterator[Block]:
        done = 0
        for block in blocks:
            yield block
            if len(self.shapes) < 2:
                self.shapes.update(map(block.shape, range(len(block) if block.misfits else 1)))
            done += len(block)
            self._progress(done, self.total)
