"""Sets of files: a pattern's shards and split HDF5 are whole or refused, whenever a run dies."""

import itertools
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import caffetools
from caffetools import CaffeToolsError
from caffetools._formats.arrays import source as array_source
from caffetools._formats.hdf5 import sink as hdf5
from caffetools._formats.patterns import sibling_shard
from caffetools._pipeline import resumable
from tests.support import raw_datums, snapshot, write_database

SHAPE = 1, 2, 2


@pytest.fixture(autouse=True)
def two_records_a_file(in_scratch_folder, monkeypatch):
    monkeypatch.setattr(hdf5, "MOST_VALUES", 8)


def copy_classes(count, label, name, **options):
    datums = raw_datums(count, SHAPE)
    for datum in datums:
        datum.label = label
    source = f"db{count}-{label}"
    if not os.path.exists(source):
        write_database(source, datums)
    caffetools.copy(source, name, shard_size=2 if "%" in name else None, jobs=1, **options)


def labels_or_none(*names):
    try:
        return [label for name in names for _, label in caffetools.Dataset(name)]
    except CaffeToolsError:
        return None


def states_during(work, monkeypatch):
    """Copies of the folder `out` as a kill after each rename would leave it."""
    copies, rename = [], Path.rename

    def rename_and_copy(source, target):
        rename(source, target)
        if Path("out").resolve() in Path(target).parents:
            copies.append(shutil.copytree("out", tempfile.mkdtemp(dir="."), dirs_exist_ok=True))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", rename_and_copy)
        work()
    return copies


@pytest.mark.parametrize("name", ["t-%03d.tar", "t.h5"])
@pytest.mark.parametrize(("old", "new"), [(6, 3), (2, 5), (0, 4)])
@pytest.mark.slow
def test_a_killed_run_leaves_a_set_whole_or_refused_and_the_next_recovers(
    name, old, new, monkeypatch
):
    if old:
        copy_classes(old, 1, f"out/{name}")
    killed = states_during(lambda: copy_classes(new, 2, f"out/{name}", overwrite=True), monkeypatch)
    finished = sorted(os.listdir("out"))
    assert len(finished) == (new + 1) // 2 + name.endswith(".h5")
    shutil.rmtree("out")  # the HDF5 list names this folder
    for folder in killed:
        is_last = folder == killed[-1]
        expected = [2] * new if is_last else None
        assert labels_or_none(f"{folder}/{name}") == expected
        for file in Path(folder).glob("t*"):
            assert is_last or labels_or_none(file) is None
        copy_classes(new, 3, f"{folder}/{name}", overwrite=bool(old) or is_last)
        assert labels_or_none(f"{folder}/{name}") == [3] * new
        assert sorted(os.listdir(folder)) == finished


def test_the_old_set_comes_back_also_if_its_recovery_is_killed(cli, monkeypatch):
    def refused_rerun(folder):
        assert "--overwrite" in cli("copy", "db4-2", f"{folder}/t-%d.tar", status=1).err

    copy_classes(6, 1, "out/t-%d.tar")
    before = list(map(Path.read_bytes, sorted(Path("out").iterdir())))
    killed = states_during(lambda: copy_classes(4, 2, "out/t-%d.tar", overwrite=True), monkeypatch)
    shutil.rmtree("out")
    os.rename(killed[-2], "out")
    assert "Run that command again" in cli("inspect", "out/t-{1..1}.tar", status=1).err
    for folder in states_during(lambda: refused_rerun("out"), monkeypatch):
        assert labels_or_none(f"{folder}/t-%d.tar") in (None, [1] * 6)
        refused_rerun(folder)
        assert list(map(Path.read_bytes, sorted(Path(folder).iterdir()))) == before


def test_a_failed_rename_puts_the_old_set_back(cli, monkeypatch):
    copy_classes(6, 1, "out/t-%d.tar")
    before, rename, calls = snapshot("out"), Path.rename, itertools.count()

    def failing(source, target):
        if next(calls) == 4:
            raise OSError(5, "Input/output error")
        rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)
    cli("copy", "--overwrite", "--shard_size=1", "db6-1", "out/t-%d.tar", status=1)
    assert snapshot("out") == before


@pytest.mark.parametrize("stop_at", [3, 4])
def test_resumed_shards_are_those_of_an_unbroken_run(monkeypatch, stop_at):
    def interrupt(done, total):
        if done == stop_at:
            raise KeyboardInterrupt

    np.savez("a.npz", data=np.arange(7 * 4, dtype="B").reshape(7, *SHAPE), label=[0, 1] * 3 + [1])
    Path("names.txt").write_text("cat\ndog\n")
    options = {"shard_size": 2, "labels_file": "names.txt", "jobs": 1}
    monkeypatch.setattr(resumable, "FIRST_CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(array_source, "_CHUNK_BYTES", 1)
    caffetools.copy("a.npz", "whole/t-%d.tar", **options)
    with pytest.raises(KeyboardInterrupt):
        caffetools.copy("a.npz", "out/t-%d.tar", progress=interrupt, **options)
    with open(max(Path("out").glob(".*/members/*")), "ab") as shard:
        shard.write(b"written after the checkpoint")
    assert caffetools.copy("a.npz", "out/t-%d.tar", resume=True, **options).reused == stop_at
    whole, resumed = ({p.name: c for p, c in snapshot(f).items()} for f in ("whole", "out"))
    assert resumed == whole


def test_a_shard_knows_the_others_of_its_set():
    Path("train-00001-of-00002-b7.parquet").touch()
    others = ["test-00000-of-00002-a1.parquet", "train-00000-of-00003-a1.parquet"]
    sibling = "./train-00000-of-00002-a1.parquet"
    assert sibling_shard("train-00001-of-00002-b7.parquet", [*others, sibling]) == sibling
    assert not sibling_shard("train-00001-of-00002-b7.parquet", others)
    assert not sibling_shard("train-00001-of-00002.parquet", [sibling])
