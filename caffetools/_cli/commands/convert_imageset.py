import re
from collections.abc import Iterator
from typing import Any

import click

from caffetools._cli import options
from caffetools._cli.console import Console, counted

_NOTICES = {
    "lost_depth": "{} reduced to 8 bits; --unchanged keeps the depth.",
    "lost_alpha": "{} stored without alpha; --unchanged keeps it.",
    "stored_gray": "{} that Caffe will decode as gray, unless the net sets force_color.",
    "stored_unrotated": "{} stored without applying the EXIF rotation.",
    "stored_deep": "{} of over 8 bits, which Caffe decodes only with force_color or force_gray.",
    "turned_without_mask": "{} turned by EXIF, whose masks were taken to be upright already.",
}


def _parse_shard(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or int(match[1]) >= int(match[2]):
        raise click.BadParameter(f"{text!r} is not I/N with I from 0 to N-1, such as 0/4.")
    return int(match[1]), int(match[2])


@click.command(
    "convert_imageset",
    epilog="""\b
Example:
  caffetools convert_imageset --resize_height 256 --resize_width 256 --shuffle \\
      --mean_file train_mean.binaryproto photos lists/train.txt shuffled_lmdb""",
)
@click.argument("root", type=options.PATH_OR_EMPTY)
@click.argument("image_list", metavar="LIST", type=options.PATH)
@click.argument("database", metavar="DB", type=options.PATH)
@options.backend_to_write
@options.resize
@click.option("--gray", is_flag=True, help="Store one channel.")
@click.option("--unchanged", is_flag=True, help="Keep alpha, gray, and 16 bits (as float_data).")
@click.option("--encoded", is_flag=True, help="Store image files rather than pixels.")
@click.option(
    "--encode_type",
    default="",
    metavar="TYPE",
    help="jpg, png, ...; implies --encoded.  [default: each file's extension]",
)
@click.option(
    "--quality",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Encode at this JPEG or WebP quality.",
)
@click.option("--shuffle", is_flag=True, help="Write the images in random order.")
@options.seed
@options.list_encoding
@options.labels_file
@click.option(
    "--label_db",
    type=options.PATH,
    metavar="PATH",
    help="Write float labels, several labels or masks to a second database.",
)
@click.option(
    "--mean_file", type=options.PATH, metavar="PATH", help="Write the mean in the same pass."
)
@click.option("--check_size", is_flag=True, help="Fail unless all records have one shape.")
@click.option(
    "--max_errors",
    type=click.IntRange(min=0),
    metavar="N",
    help="Fail past N unreadable or damaged images; 0 suits CI.  [default: no limit]",
)
@click.option(
    "--rejects", type=options.PATH, metavar="FILE", help="List each bad line with its cause."
)
@options.overwrite
@click.option("--resume", is_flag=True, help="Continue an interrupted run, if there is one.")
@click.option(
    "--shard", metavar="I/N", callback=_parse_shard, help="Write only part I (from 0) of N parts."
)
@click.option(
    "--shards", type=click.IntRange(min=1), metavar="N", help="Write DB as a folder of N shards."
)
@options.scheduler
@options.jobs
@options.reporting
def command(console: Console, encode_type: str, encoded: bool, **flags: Any) -> None:
    """Convert a list of images to a database of Datums.

    LIST has a `path label` line for each image, with paths under ROOT; `-` is stdin.
    DB appears only when it is complete.
    """
    from caffetools._jobs.convert.options import ConvertOptions, ImageOptions
    from caffetools._jobs.convert.run import convert

    images = ImageOptions(
        encoded=encoded or bool(encode_type),
        encode_type=encode_type.lower().lstrip("."),
        **{name: flags.pop(name) for name in ("gray", "unchanged", "resize", "quality")},
    )
    console.expect_output(flags["rejects"], binary=False)
    report = convert(ConvertOptions(images=images, **flags), console.progress)
    console.summary(report, _summary(report, flags))


def _summary(report: dict[str, Any], flags: dict[str, Any]) -> Iterator[str]:
    shapes = [("×".join(map(str, row["shape"])), row["count"]) for row in report["shapes"]]
    of_shape = f" of {shapes[0][0]}" if len(shapes) == 1 else ""
    records = counted(report["count"], "record")
    yield f"Wrote {records}{of_shape} to {flags['database']} ({report['backend']})."
    for name, what in (("label_db", "their labels"), ("mean_file", "their mean")):
        if flags[name]:
            yield f"Wrote {what} to {flags[name]}."
    if report["skipped"]:
        yield f"Skipped {counted(report['skipped'], 'unreadable image')}."
    if report["damaged"]:
        yield f"Stored {counted(report['damaged'], 'damaged image')}."
    if len(shapes) > 1:
        commonest = ", ".join(f"{shape} ({count:,})" for shape, count in shapes[:3])
        yield f"The shapes are mixed: {len(shapes):,} kinds, most often {commonest}."
    for name, notice in _NOTICES.items():
        if report[name]:
            yield "Note: " + notice.format(counted(report[name], "file"))
