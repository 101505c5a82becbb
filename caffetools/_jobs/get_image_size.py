"""get_image_size: the `name height width` file that SSD's evaluation reads."""

import dataclasses
import os
import re
from pathlib import PureWindowsPath

from caffetools._base.options import Options, flag
from caffetools._base.outputs import Outputs, file_kind
from caffetools._base.parallel import map_ordered
from caffetools._base.reports import Report
from caffetools._base.types import StrPath
from caffetools._formats.lists.lines import is_blank
from caffetools._formats.lists.list_reader import listed_paths
from caffetools._formats.sink import ErrorLimit
from caffetools._jobs.job import job
from caffetools.errors import FormatError
from caffetools.io._archives.roots import open_root
from caffetools.io._images.codecs import decode
from caffetools.io._images.headers import exif_orientation, read_header
from caffetools.io._text_files import read_lines

_SIZES = file_kind("no list of sizes", rb"([^\n]+ [0-9]+ [0-9]+\n)+[^\n]*\Z")


@dataclasses.dataclass
class ImageSizeOptions(Options):
    root: StrPath
    image_list: StrPath
    output: StrPath
    _: dataclasses.KW_ONLY
    name_id_file: StrPath | None = flag(None, "Lines of `name id`: write ids in place of names.")
    max_errors: int | None = flag(None, "Fail past N unreadable images.  [default: no limit]")
    split: str | None = flag(None, "Read only the lines of this split's folder.", "NAME")
    list_encoding: str | None = None
    overwrite: bool = False
    jobs: int | None = None


@dataclasses.dataclass
class ImageSizeReport(Report):
    count: int
    skipped: int


@job(ImageSizeOptions)
def get_image_size(options: ImageSizeOptions) -> ImageSizeReport:
    """Write each listed image's name, height and width."""
    root = open_root(options.root, options.list_encoding)
    entries = listed_paths(options.image_list, root, options.list_encoding, options.split)
    ids = _read_ids(options.name_id_file, options.list_encoding) if options.name_id_file else None
    errors = ErrorLimit(options.max_errors)

    def size_of(path: bytes) -> tuple[int, int] | FormatError:
        try:
            return _upright_size(entries.root.read(path))
        except FormatError as error:
            return error

    with (
        Outputs(*options.inputs, entries.files_like, overwrite=options.overwrite) as outputs,
        map_ordered(size_of, entries.paths, jobs=options.jobs) as sizes,
    ):
        file = outputs.open(options.output, _SIZES)
        for index, size in enumerate(sizes):
            options.progress(index, len(entries))
            stem = PureWindowsPath(os.fsdecode(entries.paths[index])).stem  # either kind of slash
            if isinstance(size, FormatError):  # convert_annoset skips it too
                errors.add(entries.where(index), size)
            elif ids is not None and stem not in ids:
                raise FormatError(
                    f"{entries.where(index)}: {options.name_id_file} has no id for '{stem}'."
                )
            else:
                file.write(os.fsencode(f"{ids[stem] if ids else stem} {size[0]} {size[1]}\n"))
        if errors.count == len(entries):
            raise FormatError(f"{entries.name} names no image that can be read. Check ROOT.")
        outputs.publish()
    return ImageSizeReport(len(entries) - errors.count, errors.count)


def _upright_size(file: bytes) -> tuple[int, int]:
    header = read_header(file)
    if header and header.format == "jpg":
        is_turned = exif_orientation(file) > 4
        return (header.width, header.height) if is_turned else (header.height, header.width)
    height, width = decode(file, "gray").image.shape
    return height, width


def _read_ids(path: StrPath, encoding: str | None) -> dict[str, int]:
    ids: dict[str, int] = {}
    for number, text in enumerate(read_lines(path, encoding), 1):
        if is_blank(text):
            continue
        match = re.fullmatch(r"(.+?)[\s,]+([0-9]{1,18})", text.strip())
        if not match or match[1] in ids:
            raise FormatError(f"{path}:{number} is not `name id`, with a name of its own.")
        ids[match[1]] = int(match[2])
    return ids
