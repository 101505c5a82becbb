"""copy against LMDB's own tool, and inspect against a program that only reads the records."""

import os
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import CAFFETOOLS, Bench, Command, Measurement, measure, remove

_READ_THE_BYTES = """
import sys, lmdb
with lmdb.open(sys.argv[1], readonly=True, lock=False).begin() as transaction:
    print(sum(len(value) for _, value in transaction.cursor()))
"""


def _databases(bench: Bench) -> dict[str, Path]:
    return {
        "5,000 raw 256×256": bench.photo_database(5_000),
        "500,000 raw 32×32": bench.small_database(500_000),
    }


def bench_copy(bench: Bench) -> None:
    """mdb_copy is in Debian's lmdb-utils. Both sides are timed until the copy is on disk."""
    output = bench.work / "copied"
    for title, database in _databases(bench).items():
        bench.compare(
            f"copy {title} records",
            partial(measure, [CAFFETOOLS, "copy", database, output], outputs=[output]),
            partial(
                measure, ["mkdir", output], ["mdb_copy", "-c", database, output], outputs=[output]
            ),
            peer="mdb_copy -c",
        )
    remove(output)


def bench_inspect(bench: Bench) -> None:
    """From memory, where start-up and Python's work show, and from disk, as large sets are read."""
    for title, database in _databases(bench).items():
        for extra, flags, run in (
            ("", (), measure),
            (", with the fingerprint", ("--json",), measure),
            (", from disk", (), partial(_from_disk, database)),
        ):
            bench.compare(
                f"inspect {title} records{extra}",
                partial(run, [CAFFETOOLS, "inspect", *flags, database]),
                partial(run, [sys.executable, "-c", _READ_THE_BYTES, database]),
                peer="only reading",
            )


def _from_disk(database: Path, command: Command) -> Measurement:
    with (database / "data.mdb").open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return measure(command)
