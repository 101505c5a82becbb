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
from caffetools._base.machine import allow_many_open_files
from caffetools._base.staging import published
from caffetools._cli import commands
from caffetools._cli.console import Console
from caffetools._cli.old_syntax import with_todays_flags
from caffetools._cli.signals import Stopped, ignore_stop_signals, raise_on_stop_signals
from caffetools._cli.suggestions import did_you_mean, with_suggestions
from caffetools.errors import CaffeToolsError, OptionError

SETTINGS: dict[str, Any] = {
    "help_option_names": ["-h", "--help"],
    "token_normalize_func": lambda token: token.replace("-", "_"),
    "max_content_width": 100,
}
_PURPOSES = {
    "Make a dataset": "make_list split convert_imageset compute_image_mean convert_mean",
    "Make one for detection": "convert_annoset create_label_map get_image_size",
    "Make one of Caffe's examples": (
        "convert_mnist_data convert_cifar_data convert_mnist_siamese_data"
    ),
    "Check and clean": "inspect diff clean",
    "Change and hand on": "copy export transform augment",
    "Run and convert models": (
        "classify evaluate extract_features export_onnx export_torch "
        "upgrade_net_proto_text upgrade_net_proto_binary"
    ),
    "Run old shell scripts": "make_caffe_root",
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

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] == "help":
            if len(args) == 1:
                click.echo(ctx.get_help())
                ctx.exit()
            args = [args[1], "--help"]
        names = self.list_commands(ctx)
        if args[0].replace("-", "_") not in names and not ctx.resilient_parsing:
            advice = did_you_mean(args[0], names) or "`caffetools --help` lists the commands."
            ctx.fail(f"No such command '{args[0]}'. {advice}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """From the modules' text, since importing every job would take a second."""
        width = max(map(len, self.list_commands(ctx)))
        for purpose, names in _PURPOSES.items():
            with formatter.section(purpose):
                formatter.write_dl(
                    [(name.ljust(width), _first_line(name)) for name in names.split()]
                )


def _first_line(name: str) -> str:
    text = Path(commands.__path__[0], f"{name}.py").read_text("utf-8")
    return text.partition("def command(")[2].split('"""')[1].partition("\n")[0]


@click.group(
    "caffetools",
    cls=_LazyGroup,
    context_settings=SETTINGS,
    epilog="""\b
Shell completion (for zsh or fish, put its name in place of bash):
  eval "$(_CAFFETOOLS_COMPLETE=bash_source caffetools)"

\b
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
    published.some = published.all = False
    console.expect_json(sys.argv[1:] if arguments is None else arguments)
    try:
        with console.showing_log():
            status = command.main(arguments, name, standalone_mode=False, obj=console)
        if not console.has_lost_result:
            sys.stdout.flush()
        return status if isinstance(status, int) else 0
    except click.ClickException as error:
        shown = with_suggestions(with_todays_flags(error))
        shown.show()
        console.json_error(shown.format_message())
        return shown.exit_code
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except CaffeToolsError as error:
        message, status = str(error), 2 if isinstance(error, OptionError) else 1
    except OSError as error:
        subject = (
            f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        )
        message, status = f"{subject}{error.strerror or error}.", 1
    except MemoryError:
        message, status = "Out of memory. Try fewer --jobs, or smaller images.", 1
    except Stopped as stop:
        message, status = "Interrupted.", 128 + int(stop.args[0])
    console.error(message)
    console.json_error(message)
    return int(status)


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
    allow_many_open_files()
    raise_on_stop_signals()
    status = run(command, arguments, console, name)
    for output in (sys.stdout, sys.stderr):  # whatever is still buffered would fail again at exit
        try:
            output.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())
    ignore_stop_signals()
    gc.freeze()  # spares the collections at exit
    sys.exit(status)


def main() -> NoReturn:
    run_as_program(cli, None, Console(), "caffetools")
