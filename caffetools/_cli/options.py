"""The flags that several commands share, so that one meaning has one name."""

import functools
import signal
from collections.abc import Callable
from typing import Any

import click

from caffetools._cli.console import Console

Command = Callable[..., Any]


class _NamedPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":
            self.fail("It is empty. Is a shell variable unset?", param, ctx)
        return super().convert(value, param, ctx)


# The jobs explain what else is wrong with a path. Caffe's scripts pass "" for no root or mean.
PATH = _NamedPath(readable=False, allow_dash=True)
PATH_OR_EMPTY = click.Path(readable=False)
BACKEND = click.Choice(["lmdb", "leveldb"], case_sensitive=False)


def _together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda f, wrap: wrap(f), reversed(decorators), command)


class Numbers(click.ParamType):  # type: ignore[type-arg]  # generic only in newer Click
    """Comma-separated numbers, as a tuple: `Numbers(int, "C,H,W")` takes exactly three."""

    def __init__(self, kind: type[int] | type[float], name: str, any_count: bool = False) -> None:
        self.name = name
        self._kind = kind
        self._count = None if any_count else name.count(",") + 1

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, tuple):
            return value
        try:
            numbers = tuple(map(self._kind, value.replace("x", ",").replace("×", ",").split(",")))
        except ValueError:
            numbers = ()
        if not numbers or self._count not in (None, len(numbers)):
            self.fail(f"{value!r} is not of the form {self.name}.", param, ctx)
        return numbers


backend_to_write = click.option(
    "--backend", type=BACKEND, default="lmdb", show_default=True, help="The database to write."
)
backend_to_read = click.option(
    "--backend", type=BACKEND, help="Fail unless the database is of this kind.  [default: detected]"
)
jobs = click.option(
    "--jobs",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Workers. Results never depend on it.  [default: the cores that this process may use]",
)
seed = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="Makes randomness repeatable."
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler, such as tcp://head:8786."
)
limit = click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help="Use only the first N records."
)
overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace an existing output, once the new one is complete."
)
root = click.option(
    "--root",
    type=PATH_OR_EMPTY,
    metavar="DIR",
    help="The folder that the paths in a list start from.",
)
labels_file = click.option(
    "--labels_file", type=PATH, metavar="FILE", help="Class names, one a line, numbered from 0."
)
list_encoding = click.option(
    "--list_encoding",
    metavar="NAME",
    help="The text encoding of the list, such as utf-16 or gbk.  [default: UTF-8, or any bytes]",
)
mean_value = click.option(
    "--mean_value",
    type=Numbers(float, "B,G,R", any_count=True),
    multiple=True,
    callback=lambda _context, _flag, groups: [value for group in groups for value in group] or None,
    help="Subtract one value, or one for each channel. Repeat it or use commas.",
)
force_colour = _together(
    click.option("--force_color", is_flag=True, help="Decode encoded records to three channels."),
    click.option("--force_gray", is_flag=True, help="Decode encoded records to one channel."),
)


def resize(command: Command) -> Command:
    """Add the resize flags, and pass them on as one `resize` argument."""

    @click.option("--resize_height", default=0, metavar="N", help="Resize to this height.")
    @click.option("--resize_width", default=0, metavar="N", help="Resize to this width.")
    @click.option(
        "--resize_mode",
        type=click.Choice(["squash", "crop", "pad"]),
        default="squash",
        show_default=True,
        help="Stretch to that size, keep the centre, or add black borders.",
    )
    @click.option(
        "--resize_short",
        default=0,
        metavar="N",
        help="Resize the shorter side to N, keeping the aspect ratio.",
    )
    @click.option(
        "--interpolation",
        type=click.Choice(["linear", "area", "cubic", "lanczos", "nearest"]),
        default="linear",
        show_default=True,
        help="How to resize.",
    )
    @functools.wraps(command)
    def with_resize(*arguments: Any, **flags: Any) -> Any:
        from caffetools.io._resize import Resize

        parts = {name: flags.pop(f"resize_{name}") for name in ("height", "width", "mode", "short")}
        resize = Resize(**parts, interpolation=flags.pop("interpolation"))
        return command(*arguments, resize=resize, **flags)

    return with_resize


def reporting(command: Command) -> Command:
    """Add --json and --quiet, and pass the Console first. It goes last among the decorators."""

    @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
    @click.option("--quiet", is_flag=True, help="No progress or summary; warnings still show.")
    @functools.wraps(command)
    def with_console(as_json: bool, quiet: bool, **flags: Any) -> Any:
        console = click.get_current_context().ensure_object(Console)
        console.as_json, console.quiet = as_json, quiet
        try:
            return command(console, **flags)
        except BrokenPipeError:  # Click would exit 1, which a script takes for a failed check
            return 128 + signal.SIGPIPE

    return with_console
