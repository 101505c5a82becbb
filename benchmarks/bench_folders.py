"""How opening a downloaded dataset, and listing it, grow with its images.

The files are hard links to one tiny image or annotation, so that millions take little room.
"""

import os
import statistics
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from benchmarks.harness import (
    CAFFETOOLS,
    Bench,
    Command,
    measure,
    peak_megabytes,
    print_row,
    remove,
)

_SIZES = (130_000, 1_300_000)
_CLASSES = 1000
_LINKS_TO_A_FILE = 50_000  # ext4 allows 65,000
_OPEN = "import sys, caffetools; caffetools.Dataset(sys.argv[1], split='train')[0]"
_VOC = (
    b"<annotation><object><name>cat</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax>"
    b"<ymax>5</ymax></bndbox></object></annotation>"
)


def _stem(index: int) -> str:
    return f"photo_{index:010d}"


def _files(bench: Bench, size: int, extension: str, content: bytes) -> Path:
    folder = bench.work / f"{extension}-{size}"
    if not (folder / f"{_stem(size - 1)}.{extension}").exists():
        remove(folder)
        folder.mkdir()
        for index in range(size):
            path = f"{folder}/{_stem(index)}.{extension}"
            if index % _LINKS_TO_A_FILE == 0:
                original = path
                Path(path).write_bytes(content)
            else:
                os.link(original, path)
    return folder


def _images(bench: Bench, size: int) -> Path:
    import cv2
    import numpy as np

    return _files(bench, size, "png", cv2.imencode(".png", np.zeros((8, 8, 3), "u1"))[1].tobytes())


def _lay_out(root: Path, parts: dict[str, Path | Iterable[str]]) -> Path:
    """Each part is a link to a folder, or a file's lines."""
    remove(root)
    for name, part in parts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(part, Path):
            (root / name).symlink_to(part)
        else:
            with (root / name).open("w") as file:
                file.writelines(part)
    return root


def split_folders(bench: Bench, size: int) -> Path:
    images = _images(bench, size // _CLASSES)
    parts = {f"{'train' if n % 10 else 'val'}/n{n:08d}": images for n in range(_CLASSES)}
    return _lay_out(bench.work / f"split-folders-{size}", {**parts})


def metadata(bench: Bench, size: int) -> Path:
    rows = (f"images/{_stem(index)}.png,n{index % _CLASSES:08d}\n" for index in range(size))
    parts = {"train/images": _images(bench, size)}
    table = ["file_name,label\n", *rows]
    return _lay_out(bench.work / f"metadata-{size}", {**parts, "train/metadata.csv": table})


def yolo(bench: Bench, size: int) -> Path:
    labels = _files(bench, size, "txt", b"0 0.5 0.5 0.5 0.5\n")
    parts = {"train/images": _images(bench, size), "train/labels": labels}
    config = ["train: ../train/images\nnames: [cat]\n"]
    return _lay_out(bench.work / f"yolo-{size}", {**parts, "data.yaml": config})


def voc(bench: Bench, size: int) -> Path:
    parts = {"JPEGImages": _images(bench, size), "Annotations": _files(bench, size, "xml", _VOC)}
    names = (f"{_stem(index)}\n" for index in range(size))
    return _lay_out(bench.work / f"voc-{size}", {**parts, "ImageSets/Main/train.txt": names})


def box_table(bench: Bench, size: int) -> Path:
    rows = (f"{_stem(index)}.png,8,8,n{index % _CLASSES},1,1,5,5\n" for index in range(size))
    table = ["filename,width,height,class,xmin,ymin,xmax,ymax\n", *rows]
    parts = {"train/images": _images(bench, size)}
    return _lay_out(bench.work / f"table-{size}", {**parts, "train/_annotations.csv": table})


def _growth(bench: Bench, title: str, commands: list[Command]) -> None:
    outputs = [bench.work / "out"]
    memory = peak_megabytes(lambda: measure(commands[1], outputs=outputs))
    rounds = [[measure(run, outputs=outputs) for run in commands] for _ in range(bench.rounds)]
    small, large = (statistics.median(r[i].seconds for r in rounds) for i in (0, 1))
    print_row(
        title, f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}×", f"{memory:.0f} MB"
    )


def bench_growth_folders(bench: Bench) -> None:
    layouts: dict[str, Callable[[Bench, int], Path]] = {
        "class folders under splits": split_folders,
        "`metadata.csv`": metadata,
        "YOLO": yolo,
        "Pascal VOC": voc,
        "a CSV with a box a row": box_table,
    }
    for title, lay_out in layouts.items():
        roots = [lay_out(bench, size) for size in _SIZES]
        _growth(bench, f"Opening {title}", [[sys.executable, "-c", _OPEN, root] for root in roots])
        listing: list[Command] = [[CAFFETOOLS, "make_list", r, bench.work / "out"] for r in roots]
        _growth(bench, f"`make_list` of {title}", listing)
