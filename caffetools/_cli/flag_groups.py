"""A command's help, with its flags under headings where it has many."""

from collections.abc import Iterable

import click

# A flag that is not here is the command's own, and comes first.
PURPOSES = {
    "Looking at records": "list key index sheet sheet_count html",
    "Checks": (
        "verify similar disjoint_from strict allow "
        "expect_count expect_shape expect_classes expect_fingerprint"
    ),
    "Selecting and ordering records": (
        "select exclude labels relabel numeric_order shuffle seed range limit renumber"
    ),
    "Resizing": (
        "resize_height resize_width resize_short min_dim max_dim resize_mode interpolation "
        "fast_decode"
    ),
    "Storing images": "raw encoded encode_type quality gray unchanged swap_channels",
    "Preprocessing": (
        "images_dim center_only crop_size mirror force_color force_gray force_grayscale "
        "channel_swap raw_scale mean_file mean_value mean_fit per_image_mean input_scale scale"
    ),
    "Masks and other targets": "label_db label_dest label_images mask_map ignore_label",
    "Bad images": "max_errors rejects check_size",
    "Large datasets": "resume update shards shard shard_size partial scheduler",
    "Reading the source": (
        "root split labels_file list_encoding image_column label_column path_suffix stack "
        "channels_last"
    ),
    "General": "overwrite jobs json quiet help",
}
_MOST_IN_ONE_LIST = 12


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_flags(listed_flags(ctx), ctx, formatter)


def listed_flags(ctx: click.Context) -> list[click.Option]:
    parameters = ctx.command.get_params(ctx)
    return [flag for flag in parameters if isinstance(flag, click.Option) and not flag.hidden]


def flag_name(flag: click.Option) -> str:
    return max(flag.opts, key=len).removeprefix("--")


def write_flags(
    flags: Iterable[click.Option], ctx: click.Context, formatter: click.HelpFormatter
) -> None:
    for heading, group in _by_purpose({flag_name(flag): flag for flag in flags}).items():
        if rows := [row for flag in group if (row := flag.get_help_record(ctx))]:
            with formatter.section(heading):
                formatter.write_dl(rows)


def _by_purpose(flags: dict[str, click.Option]) -> dict[str, list[click.Option]]:
    own, groups = dict(flags), {}
    if len(flags) > _MOST_IN_ONE_LIST:
        for purpose, names in PURPOSES.items():
            present = [name for name in names.split() if name in flags]
            # A flag that is alone of its kind may mean something else, as copy's --mean_file does.
            if len(present) > 1:
                groups[purpose] = [own.pop(name) for name in present]
    required_first = sorted(own.values(), key=lambda flag: not flag.required)
    return {"Options": required_first, **groups}
