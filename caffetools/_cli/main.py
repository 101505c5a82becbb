"""The `caffetools` command group, and the way every command starts, fails and ends."""

import gc
import importlib
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import click

from caffetools import __version__, _commands
from caffetools._cli import commands
from caffetools._cli.console import Console
from caffetools._cli.signals import Stopped, raise_on_stop_signals
from caffetools.errors import CaffeToolsError, OptionError

SETTINGS: dict[str, Any] = {
    "help_option_names": ["-h", "--help"],
    "token_normalize_func": lambda token: token.replace("-", "_"),
    "max_content_width": 100,
}


class _LazyGroup(click.Group):
    """Imports a command when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _commands()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """From the modules' text, since importing every job would take a second."""
        with formatter.section("Commands"):
            formatter.write_dl([(name, _first_line(name)) for name in self.list_commands(ctx)])


def _first_line(name: str) -> str:
    text = Path(commands.__path__[0], f"{name}.py").read_text("utf-8")
    return text.partition("def command(")[2].split('"""')[1].partition("\n")[0]


@click.group(
    "caffetools",
    cls=_LazyGroup,
    context_settings=SETTINGS,
    epilog="""\b
Example:
  caffetools make_list photos lists
  caffetools convert_imageset --resize_height 256 --resize_width 256 \\
      --mean_file mean.binaryproto photos lists/train.txt train_lmdb""",
)
@click.version_option(__version__)
def cli() -> None:
    """Make, check and use Caffe's datasets and models, without Caffe."""


def run(
    command: click.Command, arguments: Sequence[str] | None, console: Console, name: str
) -> int:
    """Run a command, and turn each way that it can end into a message and an exit status."""
    try:
        with console.showing_log():
            status = command.main(arguments, name, standalone_mode=False, obj=console)
        sys.stdout.flush()
        return status if isinstance(status, int) else 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except CaffeToolsError as error:
        console.error(str(error))
        return 2 if isinstance(error, OptionError) else 1
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        subject = (
            f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        )
        console.error(f"{subject}{error.strerror or error}.")
        return 1
    except MemoryError:
        console.error("Out of memory. Try fewer --jobs, or smaller images.")
        return 1
    except Stopped as stop:
        console.error("Interrupted.")
        return 128 + int(stop.args[0])


def run_as_program(
    command: click.Command, arguments: Sequence[str] | None, console: Console, name: str
) -> NoReturn:
    """Set this process up for the job, run it and exit."""
    for stream, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, stream) is None:  # closed, so a database could get its descriptor
            setattr(sys, stream, open(os.devnull, mode))  # noqa: SIM115
    # We run one worker a core ourselves, and OpenCV reads its limits on import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(1 << 28))
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # its errors name no file; ours do
    warnings.filterwarnings("ignore", module="PIL")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Freeing one large block makes glibc keep image-sized ones, instead of mapping each afresh.
    bytes(30 << 20)
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    raise_on_stop_signals()
    status = run(command, arguments, console, name)
    if status:  # whatever is still buffered would fail again at exit
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    gc.freeze()  # spares the collections at exit
    sys.exit(status)


def main() -> NoReturn:
    run_as_program(cli, None, Console(), "caffetools")
