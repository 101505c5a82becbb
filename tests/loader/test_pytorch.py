"""Real PyTorch and torchvision, in one process of their own. The recipes in the docs run too."""

import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

from caffetools import io
from tests.loader.test_targets import detection_database
from tests.support import picture, write_database


@pytest.mark.torch
def test_workers_transforms_and_detection_models_take_a_dataset():
    image = picture(0, 40, 70)
    for backend in "lmdb", "leveldb":
        write_database(backend, (io.image_to_datum(image, label=n) for n in range(16)), backend)
    write_database("masks", [io.array_to_datum(image[None, ..., 0])] * 16)
    detection_database()
    command = [sys.executable, Path(__file__).with_name("torch_epochs.py")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=170, check=False)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)

    first, second = found["two_workers"]
    assert first["labels"] == second["labels"] == list(range(16)) * 4
    assert first["crops"][:32] != second["crops"][:32]
    assert first["crops"][:4] != first["crops"][4:8], "two workers drew the same"
    assert found["spawn"] == found["fork"], "torch.manual_seed repeats a run"

    assert found["boxes"] == [[x, y, right + 1, end + 1] for x, y, right, end in found["white"]]
    assert (found["still"], found["masks_follow"]) == ([24, 10, 48, 30], True)
    assert done.stderr.count("Use Dataset(as_pil=True)") == 1
    assert "follows no crop" not in done.stderr
    assert all(0 < found["losses"][name] < math.inf for name in ("loss_box_reg", "loss_classifier"))
