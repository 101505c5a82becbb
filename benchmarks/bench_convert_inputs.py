"""Archives, annotations, --update and --fast_decode."""

import os
import shutil
import tarfile
import zipfile
from pathlib import Path

from benchmarks.harness import CAFFETOOLS, REFERENCE_TOOLS, RESIZE_256, Bench, Measurement, measure

_OBJECT = (
    "<object><name>{}</name><pose>Left</pose><truncated>0</truncated><difficult>0</difficult>"
    "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
)


def _photos(bench: Bench, count: int) -> tuple[Path, Path]:
    """A folder of `count` files that repeat the photos, and its list."""
    folder, listing = bench.work / f"files-{count}", bench.work / f"files-{count}.txt"
    if not listing.exists():
        lines = bench.photo_list(count).read_text().splitlines()
        names = [f"c{index % 10}/{index}.jpg" for index in range(count)]
        for name, line in zip(names, lines, strict=True):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(bench.photos / line.rpartition(" ")[0], folder / name)
        listing.write_text("".join(f"{name} {n % 10}\n" for n, name in enumerate(names)))
    return folder, listing


def _convert(
    bench: Bench, *arguments: str | Path, command: str = "convert_imageset"
) -> Measurement:
    output = bench.work / "out"
    return measure([CAFFETOOLS, command, *arguments, output], outputs=[output])


def _compare_archive(bench: Bench, title: str, name: str) -> None:
    (folder, listing), archive = _photos(bench, 5000), bench.work / name
    try:
        if name.endswith(".zip"):
            method = zipfile.ZIP_DEFLATED if "deflated" in name else zipfile.ZIP_STORED
            with zipfile.ZipFile(archive, "w", method) as zipped:
                for path in folder.rglob("*.jpg"):
                    zipped.write(path, path.relative_to(folder))
        else:
            with tarfile.open(archive, "w:gz" if name.endswith(".gz") else "w") as packed:
                packed.add(folder, ".")
        bench.compare(
            f"5,000 photos to 256×256 raw, from {title}",
            lambda: _convert(bench, *RESIZE_256, archive, listing),
            lambda: _convert(bench, *RESIZE_256, folder, listing),
            peer="from a folder",
        )
    finally:
        archive.unlink()


def bench_convert_tar(bench: Bench) -> None:
    _compare_archive(bench, "a tar", "photos.tar")


def bench_convert_zip(bench: Bench) -> None:
    _compare_archive(bench, "a stored zip", "stored.zip")


def bench_convert_deflated_zip(bench: Bench) -> None:
    _compare_archive(bench, "a deflated zip", "deflated.zip")


def bench_convert_gzipped_tar(bench: Bench) -> None:
    _compare_archive(bench, "a .tar.gz", "photos.tar.gz")


def bench_convert_annoset(bench: Bench) -> None:
    """Three boxes an image, a little more than Pascal VOC has."""
    from PIL import Image

    (folder, listing), pairs = _photos(bench, 5000), bench.work / "pairs-5000.txt"
    names = [line.split()[0] for line in listing.read_text().splitlines()]
    for name in names:
        with Image.open(folder / name) as image:
            size = f"<size><width>{image.width}</width><height>{image.height}</height></size>"
            objects = "".join(_OBJECT.format(kind, *image.size) for kind in "aba")
        (folder / f"{name}.xml").write_text(f"<annotation>{size}{objects}</annotation>")
    pairs.write_text("".join(f"{name} {name}.xml\n" for name in names))
    label_map = bench.work / "map.prototxt"
    label_map.write_text('item { name: "a" label: 1 }\nitem { name: "b" label: 2 }\n')
    flags = (*RESIZE_256, "--encoded")
    detection = ("--anno_type=detection", f"--label_map_file={label_map}")
    bench.compare(
        "`convert_annoset`, 5,000 photos to encoded 256×256",
        lambda: _convert(bench, *flags, *detection, folder, pairs, command="convert_annoset"),
        lambda: _convert(bench, *flags, folder, listing),
        peer="`convert_imageset`",
    )
    for name in names:
        (folder / f"{name}.xml").unlink()


def _compare_update(bench: Bench, title: str, changes: bool) -> None:
    (folder, listing), output = _photos(bench, 20_000), bench.work / "updated"
    flags, edited = (*RESIZE_256, "--encoded"), bench.work / "edited.txt"
    lines = listing.read_text().splitlines(keepends=True)
    update: list[str | Path] = [CAFFETOOLS, "convert_imageset", "--update", *flags, folder, edited]
    edited.write_text("".join(lines))
    measure([*update, output])

    def run() -> Measurement:
        if changes:
            for line in lines[50::100]:
                with (folder / line.split()[0]).open("ab") as file:
                    file.write(b"\0")  # after the end marker, where no decoder looks
            del lines[0]
            edited.write_text("".join(lines))
        return measure([*update, output])

    bench.compare(
        f"`--update` of 20,000 photos at encoded 256×256, {title}",
        run,
        lambda: _convert(bench, *flags, folder, edited),
        peer="a fresh run",
    )


def bench_update_unchanged(bench: Bench) -> None:
    _compare_update(bench, "nothing changed", changes=False)


def bench_update_changed(bench: Bench) -> None:
    _compare_update(bench, "1% changed and the first line gone", changes=True)


def camera_photos(bench: Bench) -> Path:
    """20 JPEGs of 4000×3000 and about 3 MB: mosaics of the photos, so that detail is real."""
    import cv2
    import numpy as np

    folder = bench.work / "camera"
    if not (folder / "19.jpg").exists():
        folder.mkdir(exist_ok=True)
        lines = bench.photo_list(20 * 25).read_text().splitlines()
        for index in range(20):
            paths = (bench.photos / line.rpartition(" ")[0] for line in lines[index::20])
            tiles = np.array(
                [cv2.resize(np.asarray(cv2.imread(os.fspath(p))), (800, 600)) for p in paths]
            )
            mosaic = tiles.reshape(5, 5, 600, 800, 3).swapaxes(1, 2).reshape(3000, 4000, 3)
            cv2.imwrite(os.fspath(folder / f"{index}.jpg"), mosaic, [cv2.IMWRITE_JPEG_QUALITY, 92])
    return folder


def bench_convert_fast_decode(bench: Bench) -> None:
    listing, output = bench.work / "camera.txt", bench.work / "out"
    listing.write_text("".join(f"{index % 20}.jpg 0\n" for index in range(200)))
    arguments: list[str | Path] = [*RESIZE_256, f"{camera_photos(bench)}/", listing]
    bench.compare(
        "200 JPEGs of 12 megapixels to 256×256 raw, `--fast_decode`",
        lambda: _convert(bench, "--fast_decode", *arguments),
        lambda: measure(
            [REFERENCE_TOOLS / "convert_imageset", *arguments, output], outputs=[output]
        ),
    )
