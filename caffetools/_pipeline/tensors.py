"""What transform and augment share: a source, through a Loader, into the output that OUT names."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from caffetools._base.options import flag
from caffetools._base.outputs import Outputs
from caffetools._base.reports import Report
from caffetools._base.shuffling import new_seed, shuffled_indices
from caffetools._base.types import Batch, StrPath
from caffetools._formats.chunks import Chunk, Codec
from caffetools._formats.keys import DIGITS, Renumbering, numbered_key
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import format_named, open_sink, open_source, refuse_unused
from caffetools._formats.sink import Sink
from caffetools._formats.source import Source
from caffetools._formats.wrappers import Selected
from caffetools._loader.blocks import Block
from caffetools._loader.loader import Loader
from caffetools._pipeline.loop import write_computed
from caffetools._report.drawing import open_picture
from caffetools._report.preview import PREVIEW_RECORDS, check_preview_size, draw_preview
from caffetools._transforms.recipe import Recipe
from caffetools.errors import FormatError, OptionError
from caffetools.io._image_files import extension_of
from caffetools.io._images.resize import Resize
from caffetools.io._records.record import Record

_KeyMaker = Callable[[list[int], int], list[bytes]]
"""Takes some results' indices in the source and the number of results before them."""


@dataclasses.dataclass
class TensorOptions(Reading):
    source: StrPath
    output: StrPath
    _: dataclasses.KW_ONLY
    shuffle: bool = flag(False, "Take the records in a random order, so that --limit is a sample.")
    seed: int | None = None
    limit: int | None = None
    backend: str | None = flag(
        None, "Write a database of this kind, also as x.h5 or x.tar.  [default: lmdb]"
    )
    overwrite: bool = False
    jobs: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shuffle and self.seed is None:  # the report gives it, to repeat the run
            self.seed = new_seed()


@dataclasses.dataclass
class TensorReport(Report):
    output: str
    format: str
    count: int
    shape: list[int] | None  # None if the shapes are mixed
    seed: int | None  # under --shuffle

    _only_if_set = ("seed",)


def write_tensors(
    options: TensorOptions,
    recipe: Recipe,
    *,
    mean_file: StrPath | None = None,
    resize: Resize | None = None,
    copies: int = 1,
) -> TensorReport:
    """`mean_file` is kept from being replaced, like the paths in `options`."""
    output, shapes = os.fspath(options.output), set[tuple[int, ...]]()
    is_preview = format_named(output) == "image"
    if is_preview and extension_of(output) != "png":
        raise OptionError(f"{output}: a preview is a .png file.")
    refuse_unused(options, [options.source])
    limit = options.limit or (PREVIEW_RECORDS if is_preview else None)
    with (
        _open_chosen(options, resize, limit) as source,
        Outputs(
            *options.inputs, mean_file, source.storage.files_like, overwrite=options.overwrite
        ) as outputs,
    ):
        sink = (
            None if is_preview else open_sink(outputs, output, options.backend, source.class_names)
        )
        if not (total := len(source) * copies):
            raise FormatError(f"{source.name} is empty: it has no records.")
        if not sink:
            recipe = recipe._for_display()
        elif sink.wants_stored_order:
            recipe = recipe._in_stored_order()
        epoch = Loader(source, transform=recipe, jobs=options.jobs)._blocks(copies)

        def counted_blocks() -> Iterator[Block]:
            done = 0
            for block in outputs.enter_context(contextlib.closing(epoch)):
                yield block
                if len(shapes) < 2:
                    shapes.update(map(block.shape, range(len(block) if block.misfits else 1)))
                done += len(block)
                options.progress(done, total)

        if sink:
            chunks = _chunks(counted_blocks(), sink, _key_maker(source, options.shuffle, copies))
            write_computed(source.name, chunks, total, [sink])
        else:
            check_preview_size(total + len(source))
            open_picture(outputs, output)(draw_preview(counted_blocks(), copies, recipe._colour))
        outputs.publish()
    shape = list(shapes.pop()) if len(shapes) == 1 else None
    seed = options.seed if options.shuffle else None
    return TensorReport(output, sink.format if sink else "png", total, shape, seed)


def _open_chosen(options: TensorOptions, resize: Resize | None, limit: int | None) -> Source:
    if not options.shuffle:
        return open_source(options.source, options, resize=resize, limit=limit)
    source = open_source(options.source, options, resize=resize)
    source.prepare_random_access()
    return Selected(source, shuffled_indices(len(source), options.seed)[:limit])


class _Results(Codec):
    """Its items are the rows of a block."""

    def __init__(self, block: Block) -> None:
        self._block = block

    def parse(self, item: int) -> Record:
        return Record(int(self._block.labels[item]), self._block[item], None)

    def place(self, key: bytes, item: int) -> str:
        return self._block.source.where(self._block.indices[item])

    def stack(self, items: Sequence[int]) -> tuple[Batch, Sequence[int]] | None:
        block = self._block
        return None if block.misfits else (block.batch(0, len(block)), block.labels.data)


def _key_maker(source: Source, is_shuffled: bool, copies: int) -> _KeyMaker:
    """Results keep their records' keys, unless they need new numbers to keep their order."""
    if copies > 1:
        digits = max(DIGITS, len(str(len(source) * copies - 1)))
        return lambda indices, done: [
            numbered_key(number, source.title(index), digits)
            for number, index in enumerate(indices, done)
        ]
    if is_shuffled:
        return lambda indices, done: Renumbering()(source.keys(indices), done)
    return lambda indices, done: source.keys(indices)


def _chunks(blocks: Iterable[Block], sink: Sink, make_keys: _KeyMaker) -> Iterator[Chunk]:
    done = 0
    for block in blocks:
        keys = make_keys(block.indices.tolist(), done) if sink.needs_keys else [b""] * len(block)
        done += len(block)
        chunk = Chunk(_Results(block), keys, range(len(block)))
        if block.misfits:  # they may be huge, so they are made one at a time
            yield from (chunk.select([row]) for row in chunk.items)
        else:
            yield chunk
