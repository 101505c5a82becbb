"""Write docs/commands.md from the commands' own help: write_command_reference.py [OUT]."""

import sys
from pathlib import Path

import click

from caffetools._cli.main import SETTINGS, cli

INTRODUCTION = """\
# Commands

<!-- Written by scripts/write_command_reference.py. Edit the commands' help instead. -->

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

group = click.Context(cli, info_name="caffetools", terminal_width=100, **SETTINGS)
sections = [INTRODUCTION, f"```text\n{cli.get_help(group)}\n```\n"]
for name in cli.list_commands(group):
    command = cli.get_command(group, name)
    assert command is not None
    text = command.get_help(click.Context(command, group, name))
    sections.append(f"## {name}\n\n```text\n{text}\n```\n")
default = Path(__file__).resolve().parent.parent / "docs/commands.md"
Path(sys.argv[1] if len(sys.argv) > 1 else default).write_text("\n".join(sections), "utf-8")
