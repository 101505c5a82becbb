"""caffetools inspect"""

import contextlib
import os
from typing import Any

import click

from caffetools._cli import options
from caffetools._cli.console import Console

_RECORD_FLAGS = {"backend", "key", "index", "sheet", "labels_file", "list_encoding"}
_CHECKS = {"expect_count", "expect_classes"}
_FLAGS_OF = {
    "--list": {"backend", "list", "limit"},
    "one record": _RECORD_FLAGS,
    "a database": {
        *(_RECORD_FLAGS | _CHECKS),
        *("expect_shape", "disjoint_from", "verify", "sheet_count", "limit"),
    },
    "a mean": {"expect_shape"},
    "a list": {*_CHECKS, "root", "labels_file", "list_encoding"},
}


@click.command(
    "inspect",
    epilog="""\b
Example:
  caffetools inspect train_lmdb --verify --expect_shape 3,256,256 --disjoint_from val_lmdb""",
)
@click.argument("path", type=options.PATH)
@click.option("--list", is_flag=True, help="Print a line a record: key, label, shape, bytes.")
@click.option("--key", metavar="KEY", help="Show the record with this key, or key number.")
@click.option(
    "--index", type=click.IntRange(min=0), metavar="N", help="Show record N, counted from 0."
)
@click.option(
    "--sheet",
    type=options.PATH,
    metavar="OUT.png",
    help="Draw a contact sheet, or the one record of --key or --index.",
)
@click.option(
    "--sheet_count", type=click.IntRange(1, 1000), metavar="N", help="Its images.  [default: 24]"
)
@click.option("--verify", is_flag=True, help="Decode all: fail on bad records, report repeats.")
@click.option(
    "--expect_count", type=click.IntRange(min=0), metavar="N", help="Fail unless it has N records."
)
@click.option("--expect_shape", type=options.Numbers(int, "C,H,W"), help="Fail on any other shape.")
@click.option(
    "--expect_classes",
    type=click.IntRange(min=1),
    metavar="N",
    help="Fail unless the labels are exactly 0 to N-1.",
)
@click.option(
    "--disjoint_from",
    type=options.PATH,
    multiple=True,
    metavar="DB",
    help="Fail if an image is in this database too. May be repeated.",
)
@options.labels_file
@options.root
@options.list_encoding
@options.limit
@options.backend_to_read
@options.jobs
@options.reporting
def command(console: Console, path: str, jobs: int | None, **flags: Any) -> int:
    """Describe and check a database, a mean file or an image list.

    It points out what will hurt training. Only a failed --verify, --expect_... or --disjoint_from
    makes the exit status 1. With --root, it finds the files that a list names but that are missing.
    """
    from caffetools._jobs.inspect.recognise import kind_of

    mode = f"a {kind_of(path, list_encoding=flags['list_encoding'])}"
    if mode == "a database" and flags["list"]:
        mode = "--list"
    elif mode == "a database" and (flags["key"], flags["index"]) != (None, None):
        mode = "one record"
    _check_flags(mode, flags)
    console.expect_output(flags["sheet"])
    if mode == "--list":
        _list_records(console, path, flags)
        return 0
    failures = _report(console, path, mode, jobs, flags)
    for failure in failures:
        console.error(failure)
    return 1 if failures else 0


def _check_flags(mode: str, flags: dict[str, Any]) -> None:
    """A check that was passed over in silence would look like one that passed."""
    given = {n for n, value in flags.items() if value is not False and value not in (None, ())}
    if stray := given - _FLAGS_OF[mode]:
        raise click.UsageError(f"--{min(stray)} does not apply to {mode}.")
    if {"key", "index"} <= given:
        raise click.UsageError("--key and --index exclude each other.")
    if "limit" in given and (checks := given & {*_CHECKS, "expect_shape", "disjoint_from"}):
        raise click.UsageError(f"--{min(checks)} is about all records, so it excludes --limit.")
    if "sheet_count" in given and "sheet" not in given:
        raise click.UsageError("--sheet_count needs --sheet.")


def _list_records(console: Console, path: str, flags: dict[str, Any]) -> None:
    from caffetools._cli.inspect_text import row_columns
    from caffetools._jobs.inspect.records import list_records

    rows = list_records(
        path, backend=flags["backend"], limit=flags["limit"], progress=console.progress
    )
    with contextlib.closing(rows):
        for row in rows:
            console.row(vars(row), row_columns(row))


def _report(
    console: Console, path: str, mode: str, jobs: int | None, flags: dict[str, Any]
) -> list[str]:
    """Print the report, and return the checks that failed."""
    from caffetools._cli import inspect_text as text
    from caffetools._jobs.inspect import database, files, findings, records
    from caffetools.io._class_names import read_class_names

    def only(*names: str) -> dict[str, Any]:
        return {name: flags[name] for name in names if flags[name] is not None}

    labels_file = flags["labels_file"]
    names = read_class_names(labels_file, flags["list_encoding"]) if labels_file else None
    expect = findings.Expectations(
        count=flags["expect_count"], shape=flags["expect_shape"], classes=flags["expect_classes"]
    )
    if mode == "one record":
        which = flags["index"] if flags["key"] is None else os.fsencode(flags["key"])
        detail = records.show_record(
            path, which, **only("backend", "sheet"), progress=console.progress
        )
        console.result(vars(detail), text.record_lines(detail, names))
        return []
    if mode == "a mean":
        mean = files.inspect_mean(path, expect=expect)
        console.result({"kind": "mean", **vars(mean)}, text.mean_lines(path, mean))
        return mean.failures
    common: dict[str, Any] = {"expect": expect, "class_names": names, "progress": console.progress}
    if mode == "a list":
        listing = files.inspect_list(path, **only("root", "list_encoding"), **common)
        console.result(text.list_fields(listing), text.list_lines(path, listing, names))
        return listing.failures
    report = database.inspect_database(
        path,
        **only("backend", "limit", "verify", "disjoint_from", "sheet", "sheet_count"),
        **common,
        fingerprint=console.as_json,
        jobs=jobs,
    )
    console.result(text.database_fields(report), text.database_lines(path, report, names))
    return report.failures
