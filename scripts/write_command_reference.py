"""Write docs/commands.md from the commands' own help: write_command_reference.py [OUT]."""

import sys
from collections import Counter
from pathlib import Path

import click

from caffetools._cli.flag_groups import flag_name, listed_flags, write_flags
from caffetools._cli.main import SETTINGS, cli

INTRODUCTION = """\
# Commands

<!-- Written by scripts/write_command_reference.py. Edit the commands' help instead. -->

This page holds each command's `--help`. The flags that many commands have in common are described
once, under [Shared flags](#shared-flags).

- Names take underscores or hyphens. `-` is stdin or stdout.
- Results go to stdout, as one JSON object under `--json`. Progress and warnings go to stderr.
- The exit status is 0 on success, 1 on a failure or an unmet expectation, 2 on wrong usage,
  130 on Ctrl-C, 143 on SIGTERM and 141 on a closed pipe.
- For completion, put this in `~/.bashrc`, or with `zsh_source` in `~/.zshrc`. For fish, pipe
  `fish_source` to `source`.

```sh
eval "$(_CAFFETOOLS_COMPLETE=bash_source caffetools)"
```
"""
WIDTH = 100
SHARED_FROM = 4  # a flag is shared if so many commands describe it in the same words


def context_of(name: str, group: click.Context) -> click.Context:
    command = cli.get_command(group, name)
    assert command is not None
    return click.Context(command, group, name)


def shared_flags(commands: list[click.Context]) -> list[click.Option]:
    """The flags of all commands whose help is that of many others."""
    rows = [(flag, flag.get_help_record(ctx)) for ctx in commands for flag in listed_flags(ctx)]
    counts = Counter(row for _, row in rows)
    return [flag for flag, row in rows if counts[row] >= SHARED_FROM]


def shared_section(shared: list[click.Option], ctx: click.Context) -> str:
    formatter = ctx.make_formatter()
    write_flags(shared, ctx, formatter)
    return f"## Shared flags\n\n```text\n{formatter.getvalue()}```\n"


def command_section(ctx: click.Context, shared: list[click.Option]) -> str:
    """Its help, with only the names of the shared flags."""
    formatter, flags = ctx.make_formatter(), listed_flags(ctx)
    ctx.command.format_usage(ctx, formatter)
    ctx.command.format_help_text(ctx, formatter)
    write_flags([flag for flag in flags if flag not in shared], ctx, formatter)
    names = sorted(f"--{flag_name(flag)}" for flag in flags if flag in shared)
    with formatter.section("Shared flags"):
        formatter.write_text(" ".join(names))
    ctx.command.format_epilog(ctx, formatter)
    return f"## {ctx.info_name}\n\n```text\n{formatter.getvalue()}```\n"


def main() -> None:
    group = click.Context(cli, info_name="caffetools", terminal_width=WIDTH, **SETTINGS)
    commands = [context_of(name, group) for name in cli.list_commands(group)]
    shared = shared_flags(commands)
    sections = [
        INTRODUCTION,
        f"```text\n{cli.get_help(group)}\n```\n",
        shared_section(shared, commands[0]),
        *(command_section(ctx, shared) for ctx in commands),
    ]
    default = Path(__file__).resolve().parent.parent / "docs/commands.md"
    Path(sys.argv[1] if len(sys.argv) > 1 else default).write_text("\n".join(sections), "utf-8")


if __name__ == "__main__":
    main()
