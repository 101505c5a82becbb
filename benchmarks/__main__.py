"""Run the benchmarks, and print the rows of the tables in docs/performance.md."""

import argparse
import compileall
import fnmatch
import importlib
import tempfile
from pathlib import Path

import caffetools
from benchmarks.harness import Bench

cases = {
    name.removeprefix("bench_"): case
    for file in sorted(Path(__file__).parent.glob("bench_*.py"))
    for name, case in vars(importlib.import_module(f"benchmarks.{file.stem}")).items()
    if name.startswith("bench_")
}
parser = argparse.ArgumentParser("python -m benchmarks", epilog=f"cases: {', '.join(cases)}")
parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
parser.add_argument("cases", nargs="*", default=["*"], help="names or patterns (default: all)")
parser.add_argument("--rounds", type=int, default=3, help="runs of each side (default: 3)")
parser.add_argument("--work", type=Path, help="keep the generated data (about 20 GB) here")
arguments = parser.parse_intermixed_args()

compileall.compile_dir(caffetools.__path__[0], quiet=1)  # as pip does on install
with tempfile.TemporaryDirectory() as scratch:
    bench = Bench(
        arguments.photos.resolve(), (arguments.work or Path(scratch)).resolve(), arguments.rounds
    )
    bench.work.mkdir(parents=True, exist_ok=True)
    for name, case in cases.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.cases):
            case(bench)
