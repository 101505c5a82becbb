"""The drop-in executables, such as `convert_imageset`: Caffe's syntax and log format.

They only translate. The flags are those of the Click commands.
"""

import datetime
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import click

from caffetools import __version__, _commands
from caffetools._base.reports import Report
from caffetools._base.wording import log
from caffetools._cli.console import Console
from caffetools._cli.main import SETTINGS, cli, run_as_program
from caffetools._cli.suggestions import flag_advice
from caffetools.errors import OptionError

_GLOG_SWITCHES = (
    *("logtostderr", "alsologtostderr", "colorlogtostderr", "log_prefix"),
    *("drop_log_memory", "stop_logging_if_full_disk", "symbolize_stacktrace", "version"),
)
_GLOG_VALUES = (
    *("minloglevel", "v", "vmodule", "log_dir", "stderrthreshold"),
    *("logbuflevel", "logbufsecs", "max_log_size", "log_backtrace_at", "log_link", "logfile_mode"),
    *("alsologtoemail", "logemaillevel", "logmailer"),
    *("undefok", "tab_completion_columns", "tab_completion_word"),
)
_MORE_FLAGS = ("flagfile", "fromenv", "tryfromenv")
_HELP = ("h", "help", "helpfull", "helpshort", "helpmatch", "helpon", "helppackage", "helpxml")
# Caffe's scripts pass these empty for "none". Any other empty value is an unset shell variable.
_MAY_BE_EMPTY = ("encode_type", "label_map_file", "name_id_file", "delimiter")
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)
_MAX_FLAGFILES = 100
_GLOG_LEVELS = (logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)


class GlogConsole(Console):
    """Everything goes to stderr behind glog's prefix. Only --json writes to stdout."""

    def __init__(self) -> None:
        super().__init__()
        self.setLevel(logging.INFO)
        self.lowest_shown = logging.INFO

    def result(self, report: Report, lines: Iterable[str]) -> None:
        """Caffe's own lines have said it, unless JSON is wanted."""
        if self.as_json:
            super().result(report, lines)

    def summary(self, report: Report, lines: Iterable[str]) -> None:
        self.result(report, lines)
        if not self.as_json:
            for line in lines:
                log.info("%s", line)

    def progress(self, done: int, total: int | None) -> None:
        """Caffe's `Processed N files.` lines come through the log."""

    def error(self, message: str) -> None:
        self._write(logging.ERROR, "caffetools:0", message)

    def emit(self, record: logging.LogRecord) -> None:
        level = getattr(record, "glog", record.levelno)
        if level >= self.lowest_shown and not (self.quiet and level == logging.INFO):
            self._write(level, f"{record.filename}:{record.lineno}", record.getMessage())

    def _write(self, level: int, source: str, message: str) -> None:
        stamp = f"{logging.getLevelName(level)[0]}{datetime.datetime.now():%m%d %H:%M:%S.%f}"
        self._say(f"{stamp} {os.getpid():5} {source}] {message}")


def translate(arguments: Sequence[str], command: click.Command) -> tuple[list[str], dict[str, str]]:
    """gflags arguments as Click's, and glog's own flags apart. The last of a repeated flag wins."""
    options = {p.opts[0][2:]: p for p in command.params if isinstance(p, click.Option)}
    switches = {name for name, option in options.items() if option.is_flag} | {*_GLOG_SWITCHES}
    flags: dict[str, Any] = {}
    positionals: list[str] = []
    unknown: dict[str, str] = {}
    waiting, flagfiles = deque(arguments), 0
    while waiting:
        argument = waiting.popleft()
        if argument == "--":
            positionals += waiting
            break
        if argument == "-" or not argument.startswith("-"):
            positionals.append(argument)
            continue
        name, has_value, value = argument.removeprefix("-").removeprefix("-").partition("=")
        name = name.replace("-", "_")
        if name in _HELP:
            return ["--help"], {}
        if name in switches:
            if has_value and value.lower() not in _BOOLEANS:
                raise OptionError(f"--{name} is true or false, not '{value}'.")
            flags[name] = _BOOLEANS[value.lower()] if has_value else True
        elif name.startswith("no") and name[2:] in switches and not has_value:
            flags[name[2:]] = False
        elif name not in (*options, *_GLOG_VALUES, *_MORE_FLAGS):
            unknown[name] = argument
        elif not has_value and not waiting:
            raise OptionError(f"--{name} needs a value.")
        elif name in _MORE_FLAGS:
            if (flagfiles := flagfiles + 1) > _MAX_FLAGFILES:
                raise OptionError(
                    f"More than {_MAX_FLAGFILES} flag files. Does one include itself?"
                )
            names = value if has_value else waiting.popleft()
            more = _read_flagfiles(names) if name == "flagfile" else _from_environment(name, names)
            waiting.extendleft(reversed(more))
        else:
            flags[name] = value if has_value else waiting.popleft()
    _refuse_unknown(command, unknown, flags.get("undefok", "").replace("-", "_").split(","))
    translated = [
        spelled
        for name, value in flags.items()
        if name in options and not (name in _MAY_BE_EMPTY and value == "")
        for spelled in _spelled(options[name], value)
    ]
    glog = {name: flags[name] for name in (*_GLOG_VALUES, "version") if name in flags}
    return [*translated, "--", *positionals], glog


def _spelled(option: click.Option, value: str | bool) -> list[str]:
    if isinstance(value, str):
        return [f"{option.opts[0]}={value}"]
    return option.opts[:1] if value else option.secondary_opts[:1]


def _refuse_unknown(
    command: click.Command, unknown: dict[str, str], allowed: Sequence[str]
) -> None:
    for name, argument in unknown.items():
        if not name or (name not in allowed and name.removeprefix("no") not in allowed):
            hint = "It is --gray since 2014." if name == "g" else flag_advice(f"--{name}", command)
            raise OptionError(f"Unknown flag '{argument}'. {hint}")


def _from_environment(flag: str, names: str) -> list[str]:
    flags = []
    for name in filter(None, names.split(",")):
        if (value := os.environ.get(f"FLAGS_{name}")) is not None:
            flags.append(f"--{name}={value}")
        elif flag == "fromenv":
            raise OptionError(f"--fromenv needs FLAGS_{name}, which is not set.")
    return flags


def _read_flagfiles(paths: str) -> list[str]:
    from caffetools.io._text_files import read_lines

    flags = []
    for path in filter(None, paths.split(",")):
        for number, line in enumerate(map(str.strip, read_lines(path, None)), 1):
            if line.startswith("-"):
                flags.append(line)
            elif line and not line.startswith("#"):
                raise OptionError(f"{path}:{number}: a flag file has one --flag=value a line.")
    return flags


def front(name: str) -> click.Command:
    """A command that takes gflags arguments and runs the caffetools command of that name."""

    class Front(click.Command):
        def make_context(
            self, info_name: str | None, args: list[str], *_: Any, **extra: Any
        ) -> Any:
            command = cli.get_command(click.Context(cli), name)
            assert command is not None
            arguments, glog = translate(args, command)
            if glog.get("version"):
                click.echo(f"{name} (caffetools {__version__})")
                raise click.exceptions.Exit
            level = glog.get("minloglevel", os.environ.get("GLOG_minloglevel") or "0")  # noqa: SIM112
            if not level.isdecimal():
                raise OptionError(f"minloglevel is a number from 0 to 3, not '{level}'.")
            extra["obj"].lowest_shown = _GLOG_LEVELS[min(int(level), 3)]
            return command.make_context(info_name, arguments, **SETTINGS, **extra)

        def invoke(self, ctx: click.Context) -> Any:
            return ctx.command.invoke(ctx)

    return Front(name)


def __getattr__(name: str) -> Callable[[], NoReturn]:
    """The entry point of each drop-in executable, under the name of its command."""
    if name not in _commands():
        raise AttributeError(name)
    return lambda: run_as_program(front(name), None, GlogConsole(), name)
