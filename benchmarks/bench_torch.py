"""A training step of a module from `to_torch`, beside the same net written by hand."""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness import Bench, print_row

_TITLES = {
    "lenet": "LeNet, 64 images",
    "lenet_single": "LeNet, one image",
    "mobilenet": "MobileNet, 4 images",
    "resnet": "ResNet-50, 4 images",
}


def bench_training_step(bench: Bench) -> None:
    for name, title in _TITLES.items():
        command = [sys.executable, "-m", "benchmarks.torch_steps", name, str(5 * bench.rounds)]
        done = subprocess.run(
            command, cwd=Path(__file__).parents[1], capture_output=True, text=True
        )
        if done.returncode:
            raise SystemExit(done.stderr)
        ours, by_hand, ratio = map(float, done.stdout.split())
        print_row(title, f"{1000 * ours:,.1f} ms", f"{1000 * by_hand:,.1f} ms", f"{ratio:.2f}")
