"""A Click command made of a job's options: each field is an argument or a flag of its name."""

import dataclasses
import inspect
import itertools
import os
import re
import signal
import textwrap
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

import click

from caffetools._base.options import MAY_BE_EMPTY, Options, allowed
from caffetools._base.types import StrPath
from caffetools._cli.console import Console
from caffetools._cli.flag_groups import GroupedCommand

_SHARED = {  # the help and the metavar of each flag that a field does not describe itself
    "backend": ("Fail unless the database is of this kind.  [default: detected]", None),
    "force_color": ("Decode encoded records to three channels.", None),
    "force_gray": ("Decode encoded records to one channel.", None),
    "jobs": (
        "Workers. Results never depend on it.  [default: the cores that this process may use]",
        None,
    ),
    "labels_file": ("Class names, one a line, numbered from 0.", None),
    "limit": ("Use only the first N records.", None),
    "list_encoding": (
        "The text encoding of the list, such as utf-16 or gbk.  [default: UTF-8, or any bytes]",
        "NAME",
    ),
    "mean_value": (
        "Subtract one value, or one for each channel. Repeat it or use commas.",
        "B,G,R",
    ),
    "overwrite": ("Replace an existing output, once the new one is complete.", None),
    "scheduler": ("Run on this Dask scheduler, such as tcp://head:8786.", "ADDRESS"),
    "seed": ("Makes randomness repeatable.", None),
}
_NOT_FLAGS = ("progress", "on_row", "fingerprint")
_OUTPUTS = {  # those that may be stdout, and whether each is binary
    **dict.fromkeys(("output", "sheet"), True),
    **dict.fromkeys(("rejects", "mistakes", "results", "html"), False),
}
_UNITS = {  # what a command's progress counts, if not records
    **dict.fromkeys(("convert_imageset", "convert_annoset", "get_image_size"), "images"),
    **dict.fromkeys(("classify", "transform", "augment"), "images"),
    "extract_features": "batches",
    "make_list": "files",
}

Show = Callable[[Console, dict[str, Any]], int | None]


def command_of(
    options: type[Options], arguments: str, example: str
) -> Callable[[Show], click.Command]:
    """Decorate a function that calls the job and prints its report. Its docstring is the help."""
    own = [name for kind in options.__mro__ for name in vars(kind).get("__annotations__", ())]
    fields = [field for field in dataclasses.fields(options) if field.name not in _NOT_FLAGS]
    named = zip((field for field in fields if not field.kw_only), arguments.split(), strict=True)
    flags = sorted(
        (f for f in fields if f.kw_only), key=lambda f: (not f.metadata, own.index(f.name))
    )
    parameters: list[click.Parameter] = [
        *itertools.starmap(_argument, named),
        *map(_option, flags),
        click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON."),
        click.Option(
            ["--quiet"], is_flag=True, help="No progress or summary; warnings still show."
        ),
    ]
    for parameter in parameters:
        if isinstance(parameter, click.Option):
            parameter.hidden = parameter.name in options.unlisted

    def decorate(show: Show) -> click.Command:
        command_name, text = show.__module__.rpartition(".")[2], show.__doc__ or ""

        def run(as_json: bool, quiet: bool, **given: Any) -> int | None:
            console = click.get_current_context().ensure_object(Console)
            console.as_json, console.quiet = as_json, quiet
            console.label, console.unit = command_name, _UNITS.get(command_name, "records")
            for name in given.keys() & _OUTPUTS:
                console.expect_output(given[name], binary=_OUTPUTS[name])
            try:
                return show(console, {**given, "progress": console.progress})
            except BrokenPipeError:  # Click would exit 1, which a script takes for a failed check
                return 128 + signal.SIGPIPE

        epilog = f"\b\nExample:\n{textwrap.indent(inspect.cleandoc(example), '  ')}"
        return GroupedCommand(
            command_name, None, run, parameters, text, epilog, text.partition("\n")[0]
        )

    return decorate


def _argument(field: "dataclasses.Field[Any]", metavar: str) -> click.Argument:
    kind: Any = (click.Path if field.name in MAY_BE_EMPTY else _NamedPath)(readable=False)
    if field.type in (int, int | None, str, str | None):
        kind = int if field.type in (int, int | None) else str
    if field.default not in (dataclasses.MISSING, None):
        return click.Argument(
            [field.name], False, type=kind, metavar=metavar, default=field.default
        )
    required, count = not metavar.startswith("["), -1 if metavar.endswith("...") else 1
    return click.Argument([field.name], required, type=kind, metavar=metavar, nargs=count)


def _option(field: "dataclasses.Field[Any]") -> click.Option:
    name, default = field.name, field.default
    text, metavar = (
        _SHARED[name] if not field.metadata else map(field.metadata.get, ("help", "metavar"))
    )
    kinds = typing.get_args(field.type) if isinstance(field.type, types.UnionType) else [field.type]
    if kinds[0] is bool:
        switch = f"--{name}/--no_{name}" if default is None else f"--{name}"
        return click.Option([switch], is_flag=True, default=default, help=text)
    settings: dict[str, Any] = {
        "default": default,
        "show_default": bool(default) and "[default" not in str(text),
    }
    if default is dataclasses.MISSING:
        settings = {"required": True}
    if kinds[0] is str and (choices := allowed(field)):
        settings["type"] = click.Choice(choices, case_sensitive=False)
    elif os.PathLike[str] in kinds or Sequence[StrPath] in kinds:
        path = click.Path if name in MAY_BE_EMPTY else _NamedPath
        settings |= {"type": path(readable=False), "multiple": Sequence[StrPath] in kinds}
        metavar = metavar or "FILE"
    elif Sequence[str] in kinds:
        settings["multiple"] = True
    elif sequence := next((kind for kind in (int, float) if Sequence[kind] in kinds), None):  # type: ignore[valid-type]
        settings["type"] = _Numbers(sequence, str(metavar))
        settings["default"] = default and ",".join(map(str, settings["default"]))
        if name == "mean_value":  # repeated, as in a prototxt
            settings |= {
                "multiple": True,
                "callback": lambda _, __, groups: sum(groups, ()) or None,
            }
    elif kinds[0] in (int, float):
        settings["type"] = click.IntRange(*allowed(field)) if allowed(field) else kinds[0]
        metavar = "N" if kinds[0] is int else "F"
    return click.Option([f"--{name}"], metavar=metavar, help=text, **settings)


class _NamedPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":
            self.fail("It is empty. Is a shell variable unset?", param, ctx)
        return super().convert(value, param, ctx)


class _Numbers(click.ParamType):  # type: ignore[type-arg]  # generic only in newer Click
    """Comma-separated numbers, as a tuple. The job checks how many there are."""

    def __init__(self, kind: type[int] | type[float], name: str) -> None:
        self.name = name
        self._kind = kind

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        # A word that the metavar offers, as in `R,G,B|imagenet`, is the job's to read. So is ''.
        if isinstance(value, tuple) or value.lower() in ("", *self.name.split("|")):
            return value
        try:
            return tuple(map(self._kind, re.split("[,x×]", value)))
        except ValueError:
            self.fail(f"{value!r} is not of the form {self.name}.", param, ctx)
