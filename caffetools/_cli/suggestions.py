"""What a user may have meant by a command or a flag that does not exist."""

from collections.abc import Collection

import click

_MOST_SUGGESTIONS = 6


def did_you_mean(typed: str, names: Collection[str]) -> str:
    """A question that offers the names that contain `typed` or look like it, or nothing."""
    import difflib  # slow to load, and no command that is typed right needs it

    word = typed.lstrip("-").lower().replace("-", "_")
    found = [name for name in names if len(word) > 2 and word in name]
    found = found or difflib.get_close_matches(typed, names, cutoff=0.75)
    if not found:
        return ""
    *others, last = found[:_MOST_SUGGESTIONS]
    return f"Did you mean {', '.join(others)} or {last}?" if others else f"Did you mean {last}?"


def flag_advice(typed: str, command: click.Command) -> str:
    """For a flag that the command lacks."""
    flags = [name for parameter in command.params for name in parameter.opts if name[:2] == "--"]
    if typed in ("--resize", "--size") and "--resize_short" in flags:
        return "Pass --resize_height N --resize_width N, or --resize_short N for the shorter side."
    return did_you_mean(typed, flags) or "--help lists the flags."


def with_suggestions(error: click.ClickException) -> click.ClickException:
    """The same error, unless it is about an unknown flag or blames the wrong argument."""
    if isinstance(error, click.NoSuchOption) and error.ctx:
        advice = flag_advice(error.option_name, error.ctx.command)
        return click.UsageError(f"No such option '{error.option_name}'. {advice}", error.ctx)
    if isinstance(error, click.MissingParameter) and error.param and error.param.nargs == -1:
        # Click fills `SOURCE... DEST` from the end, and so takes a lone path for DEST.
        return click.UsageError("Missing argument: give both SOURCE and DEST.", error.ctx)
    return error
