"""copy --resume: a run that was stopped ends with the outputs of one that was not."""

import shutil
from pathlib import Path

import pytest

import caffetools
from caffetools._pipeline import resumable
from tests.pipeline.running import slowed, wait_for_checkpoint, write_long_list
from tests.support import raw_datums, records, write_database

pytestmark = pytest.mark.usefixtures("images")


@pytest.fixture
def interrupted(monkeypatch):
    """Copy, with a checkpoint after every step, until Ctrl-C comes past the middle."""
    monkeypatch.setattr(resumable, "FIRST_CHECKPOINT_SECONDS", 0)

    def stop(done, total):
        if done > 100:
            raise KeyboardInterrupt

    def run(*arguments, **flags):
        with pytest.raises(KeyboardInterrupt):
            caffetools.copy(*arguments, progress=stop, jobs=1, **flags)

    return run


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_shuffled_pair_with_its_mean_goes_on(interrupted, backend):
    write_long_list(400, label="{0}.5")
    flags = {"root": "images", "shuffle": True, "max_errors": 500, "raw": True, "backend": backend}

    def outputs(name):
        return {"label_dest": f"{name}_l", "mean_file": f"{name}.npy", "rejects": f"{name}.tsv"}

    interrupted("list.txt", "a", **flags, **outputs("a"))
    report = caffetools.copy("list.txt", "a", resume=True, **flags, **outputs("a"))
    whole = caffetools.copy("list.txt", "b", seed=report.seed, **flags, **outputs("b"))
    assert 0 < report.reused < report.copied == whole.copied
    assert (records("a"), records("a_l")) == (records("b"), records("b_l"))
    for extension in ("npy", "tsv"):
        assert Path(f"a.{extension}").read_bytes() == Path(f"b.{extension}").read_bytes()
    assert not list(Path().glob(".*.partial"))


def test_an_append_goes_on(interrupted):
    write_database("new", raw_datums(400, (3, 64, 64)))
    for name in "ab":
        write_database(name, raw_datums(5, (3, 64, 64), seed=1))
    interrupted("new", "a", append=True)
    report = caffetools.copy("new", "a", append=True, resume=True)
    caffetools.copy("new", "b", append=True)
    assert (report.count, report.copied, report.reused > 0) == (405, 400, True)
    assert records("a") == records("b")


@pytest.mark.parametrize("change", ["flag", "source"])
def test_only_the_same_copy_is_resumed(interrupted, change):
    write_database("db", raw_datums(400, (3, 64, 64)))
    interrupted("db", "out", gray=True)
    if change == "source":
        shutil.rmtree("db")
        write_database("db", raw_datums(400, (3, 64, 64), seed=1))
    with pytest.raises(caffetools.CaffeToolsError, match=r"--gray was True|a source changed"):
        caffetools.copy(
            "db", "out", gray=change == "source", renumber=change == "flag", resume=True
        )
    assert Path(".out.partial/checkpoint").exists()


def test_a_file_of_arrays_cannot_be_resumed(cli):
    assert "--resume needs" in cli("copy", "--resume", "images", "out.npz", status=2).err


@pytest.mark.slow
def test_a_killed_copy_from_a_tar_to_shards_goes_on(cli):
    write_long_list(1500)
    shutil.make_archive("images", "tar", "images")
    flags = ["--root=images.tar", "--resize_short=12", "--shard_size=100", "--max_errors=500"]
    Path("a").mkdir()
    for _ in range(2):
        with slowed("copy", *flags, "--resume", "list.txt", "a/t-%02d.tar") as process:
            wait_for_checkpoint(process, "a/t-00.tar")
            process.kill()
    report = cli("copy", *flags, "--resume", "--json", "list.txt", "a/t-%02d.tar").json
    cli("copy", *flags, "list.txt", "b/t-%02d.tar")
    assert 0 < report["reused"] < report["copied"]
    assert files("a") == files("b")
