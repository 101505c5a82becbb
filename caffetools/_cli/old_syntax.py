"""Caffe's syntax of 2014, where further positionals chose shuffling, backend and size."""

import re

import click

_EXTRA = re.compile(r"Got unexpected extra arguments? \((.*)\)")
_BACKEND = "(?P<backend>lmdb|leveldb)"
_OLD_POSITIONALS = {
    "convert_imageset": (
        rf"(?P<shuffle>[01])( {_BACKEND})?( (?P<resize_height>\d+)( (?P<resize_width>\d+))?)?"
    ),
    "compute_image_mean": _BACKEND,
}


def with_todays_flags(error: click.ClickException) -> click.ClickException:
    """The same error, unless it is about those positionals."""
    if not isinstance(error, click.UsageError) or not error.ctx:
        return error
    extra = _EXTRA.fullmatch(error.message)
    pattern = _OLD_POSITIONALS.get(str(error.ctx.command.name))
    if not (extra and pattern and (old := re.fullmatch(pattern, extra[1]))):
        return error
    given = old.groupdict()
    given["backend"] = given["backend"] or "leveldb"  # the default of that time
    flags = ["--shuffle"] if given.pop("shuffle", None) == "1" else []
    flags += [f"--{name}={value}" for name, value in given.items() if value]
    return click.UsageError(
        f"'{extra[1]}' is Caffe's syntax of 2014. In its place, pass {' '.join(flags)}", error.ctx
    )
