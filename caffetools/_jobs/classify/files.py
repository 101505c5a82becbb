"""The images of classify.py: one file, a folder or an .npy batch. And a list's."""

import io
import os
import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import first_few, log, shape_text
from caffetools._formats.access import located
from caffetools._formats.folder_layouts.class_folders import ClassFolders
from caffetools._formats.folders import read_folder
from caffetools._formats.images import file_source
from caffetools._formats.lists.file_tree import FileTree
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import open_source
from caffetools._formats.source import Names, Source
from caffetools._formats.wrappers import Limited
from caffetools._jobs.classify.options import ClassifyOptions
from caffetools._transforms.pycaffe_images import load_image
from caffetools.errors import FormatError, ImageError
from caffetools.io._file_kinds import IMAGE_EXTENSIONS
from caffetools.io._image_files import extension_of
from caffetools.io._images.npy import NPY_MAGIC


class Images(NamedTuple):
    total: int
    name: Callable[[int], str]
    load: Callable[[int], Array]  # H×W×C
    labels: Array | None = None
    class_names: Names | None = None
    files_like: Callable[[str], Iterable[str]] | None = None  # as of a Source


def open_images(options: ClassifyOptions, kind: str, channels: int) -> Images:
    source = os.fspath(options.source)
    if kind == "list" or (kind == "folder" and not os.path.isdir(source)):  # or an archive
        return _listed_images(options, kind)
    if kind == "npy":
        batch = _map_batch(source, channels)[: options.limit]
        highest = batch[:16].max()
        if options.raw_scale is None and highest > 2:
            log.warning(
                "%s holds values up to %g, but images run from 0 to 1 and are then multiplied "
                "by 255. For pixels up to 255, pass --raw_scale 1.",
                source,
                highest,
            )
        return Images(len(batch), lambda index: f"{source}[{index}]", batch.__getitem__)
    paths, names = [source], None
    if kind == "folder":
        paths, names = _folder_images(source, options)
        del paths[options.limit or len(paths) :]

    def load(index: int) -> Array:
        return load_image(paths[index])

    return Images(len(paths), paths.__getitem__, load, class_names=names)


def _open_files(options: ClassifyOptions, kind: str) -> Source:
    """An archive's labels and boxes are not used, so all its splits may be read."""
    if kind == "list":
        return open_source(options.source, options, limit=options.limit)
    reading = options if options.split else options.of_all_splits()
    folder = read_folder(os.fspath(options.source), reading)
    source = file_source(folder.dataset.entries, kind, None if folder.boxes else folder.class_names)
    return Limited(source, options.limit) if options.limit else source


def _listed_images(options: ClassifyOptions, kind: str) -> Images:
    source = _open_files(options, kind)
    entries = source.image_files
    assert entries is not None

    def load(index: int) -> Array:
        try:
            file = io.BytesIO(entries.root.read(source.title(index)))
        except FormatError as error:
            raise located(source, error, index) from None
        try:
            return load_image(file)
        except FormatError as error:
            raise ImageError(str(error).replace("The image", source.where(index), 1)) from None

    def name(index: int) -> str:
        return os.fsdecode(source.title(index))

    is_labelled = kind == "list" and entries.has_labels
    labels = np.array(entries.labels) if is_labelled else None
    return Images(len(source), name, load, labels, source.class_names, source.storage.files_like)


def _folder_images(folder: str, options: ClassifyOptions) -> tuple[list[str], Names | None]:
    """The folder's own images, as in classify.py. If it has none, those of its class folders."""
    ext = options.ext or "jpg"
    wanted = {extension.strip(" *.").lower() for extension in ext.split(",")}
    visible = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    known = wanted.union(IMAGE_EXTENSIONS)
    names = [e.name for e in visible if extension_of(e.name) in known and not e.is_dir()]
    classes = {}
    if options.split:
        dataset, _, _ = read_folder(folder, Reading(split=options.split))
        names, classes = list(map(os.fsdecode, dataset.entries.paths)), dataset.names
    elif not names:
        try:
            dataset = ClassFolders(FileTree(folder)).read()
        except FormatError:
            raise FormatError(f"{folder} holds no images, and is no database.") from None
        names, classes = list(map(os.fsdecode, dataset.entries.paths)), dataset.names
    names.sort(key=os.fsencode)
    if others := [name for name in names if extension_of(name) not in wanted]:
        remedy = f"--ext {','.join(sorted(set(map(extension_of, names))))}"
        if len(others) == len(names):
            raise FormatError(f"{folder} has no images that match --ext {ext}. Try {remedy}.")
        log.warning("Left out: %s. %s takes them too.", first_few(others), remedy)
    paths = [os.path.join(folder, name) for name in names if extension_of(name) in wanted]
    return paths, classes or None


def _map_batch(path: str, channels: int) -> Array:
    """An N×H×W×C view of the file, which may be larger than the memory."""
    with open(path, "rb") as file:
        if file.read(len(NPY_MAGIC)) != NPY_MAGIC:
            raise FormatError(f"{path} is not in NumPy's format (a pickle is never loaded).")
    try:
        with warnings.catch_warnings(action="ignore"):  # about headers that Python 2 wrote
            batch: Array = np.load(path, mmap_mode="r")
    except Exception as error:  # a damaged header raises anything
        raise FormatError(f"{path} is truncated, or no plain array of numbers ({error}).") from None
    shape = shape_text(batch.shape)
    if batch.dtype.kind not in "uif" or not batch.size or batch.ndim not in (2, 3, 4):
        raise FormatError(f"{path} is a {shape} array of {batch.dtype}, not N×H×W×C images.")
    usable = (1, 3) if channels in (1, 3) else (channels,)
    if batch.ndim == 2 or (batch.ndim == 3 and batch.shape[2] in usable):
        batch = batch[None]
    if batch.ndim == 3:
        batch = batch[..., None]
    if batch.shape[3] not in usable:
        hint = " Save array.transpose(0, 2, 3, 1)." if batch.shape[1] in usable else ""
        raise FormatError(f"{path} is {shape}, but the net needs N×H×W×{channels} images.{hint}")
    return batch
