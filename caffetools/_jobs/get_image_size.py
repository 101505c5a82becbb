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
from caffetools._formats.lists.lines import is_blank, split_line
from caffetools._formats.sink import ErrorLimit
from caffetools._jobs.job import job
from caffetools.errors import FormatError
from caffetools.io._archives.roots import open_root
from caffetools.io._images.codecs import decode
from caffetools.io._images.headers import exif_orientation, read_header
from caffetools.io._text_files import display_name, read_lines

_SIZES = file_kind("no list of sizes", rb"([^\n]+ [0-9]+ [0-9]+\n)+[^\n]*\Z")


@dataclasses.dataclass
class ImageSizeOptions(Options):
    root: StrPath
    image_list: StrPath
    output: StrPath
    _: dataclasses.KW_ONLY
    name_id_file: StrPath | None = flag(None, "Lines of `name id`: write ids in place of names.")
    max_errors: int | None = flag(None, "Fail past N unreadable images.  [default: no limit]")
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
    root, name, errors = (
        open_root(options.root),
        display_name(options.image_list),
        ErrorLimit(options.max_errors),
    )
    ids = _read_ids(options.name_id_file, options.list_encoding) if options.name_id_file else None
    entries = []
    for number, text in enumerate(read_lines(options.image_list, options.list_encoding), 1):
        line = not is_blank(text) and split_line(text, lambda p: bool(root.find(os.fsencode(p))))
        if line:
            entries.append((f"{name}:{number}: {line.path}", line.path))

    def size_of(entry: tuple[str, str]) -> tuple[int, int] | FormatError:
        try:
            return _upright_size(root.read(os.fsencode(entry[1])))
        except FormatError as error:
            return error

    with (
        Outputs(options.image_list, options.name_id_file, overwrite=options.overwrite) as outputs,
        map_ordered(size_of, entries, jobs=options.jobs) as sizes,
    ):
        file = outputs.open(options.output, _SIZES)
        for done, ((where, path), size) in enumerate(zip(entries, sizes, strict=True)):
            options.progress(done, len(entries))
            stem = PureWindowsPath(path).stem  # it takes either kind of slash
            if isinstance(size, FormatError):  # convert_annoset skips it too
                errors.add(where, size)
            elif ids is not None and stem not in ids:
                raise FormatError(f"{where}: {options.name_id_file} has no id for '{stem}'.")
            else:
                file.write(os.fsencode(f"{ids[stem] if ids else stem} {size[0]} {size[1]}\n"))
        if errors.count == len(entries):
            raise FormatError(f"{name} names no image that can be read. Check ROOT.")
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
        if (
            not (match := re.fullmatch(r"(.+?)[\s,]+([0-9]{1,18})", text.strip()))
            or match[1] in ids
        ):
            raise FormatError(f"{path}:{number} is not `name id`, with a name of its own.")
        ids[match[1]] = int(match[2])
    return ids
