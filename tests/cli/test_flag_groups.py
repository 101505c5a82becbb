"""Help lists the flags of a large command by purpose."""

import re

import click
import pytest

from caffetools._cli.flag_groups import PURPOSES, flag_name, listed_flags
from caffetools._cli.main import SETTINGS
from caffetools._cli.main import cli as command_group

COMMANDS = command_group.list_commands(click.Context(command_group))


def flags_of(name):
    command = command_group.get_command(click.Context(command_group), name)
    return [flag_name(flag) for flag in listed_flags(click.Context(command, **SETTINGS))]


def groups_in(text):
    sections = re.findall(r"^(\w[\w ]*):\n((?:  .*\n)+)", text, re.M)
    return {title: re.findall(r"^  (?:-h, )?--(\w+)", rows, re.M) for title, rows in sections}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_flag_is_listed_once(cli, name):
    groups = groups_in(cli(name, "--help").out)
    assert sorted(flag for group in groups.values() for flag in group) == sorted(flags_of(name))


def test_a_large_command_has_groups_and_a_small_one_a_list(cli):
    groups = groups_in(cli("copy", "--help").out)
    assert groups["Options"] == ["backend", "append", "mean_file"]
    assert groups["Bad images"] == ["max_errors", "rejects"]
    assert list(groups_in(cli("convert_mean", "--help").out)) == ["Options"]


def test_the_table_has_only_flags_that_exist_and_each_once():
    listed = " ".join(PURPOSES.values()).split()
    assert len(listed) == len(set(listed))
    assert set(listed) <= {flag for name in COMMANDS for flag in flags_of(name)}
