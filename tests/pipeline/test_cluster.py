"""A real Dask scheduler and two worker processes, all on loopback."""

import os
import shutil
import threading
from pathlib import Path

import psutil
import pytest

from caffetools._pipeline.cluster import Cluster
from caffetools.errors import CaffeToolsError
from tests.formats.box_samples import put, voc
from tests.pipeline.running import wait_until, write_long_list
from tests.support import raw_datums, records, write_database


@pytest.fixture
def scheduler(dask_client):
    dask_client.wait_for_workers(1)  # one test kills the other, which may not be restarted
    return ("--scheduler", dask_client.scheduler.address)


def test_the_cluster_writes_what_one_machine_writes(images, convert, scheduler, backend):
    write_long_list(60, label="{0}.5")

    def run(name, *flags):
        outputs = [f"--{kind}={name}_{kind}" for kind in ("label_db", "mean_file", "rejects")]
        flags = ["--shuffle", "--seed=1", "--backend", backend, *outputs, *flags]
        report = convert(*flags, "--json", to=name).json
        files = (Path(f"{name}_{kind}").read_bytes() for kind in ("mean_file", "rejects"))
        return report, records(name), records(f"{name}_label_db"), *files

    local = run("local")
    assert run("db", "--shards=3", *scheduler) == local
    kept = os.stat("db/shard-00000-of-00003").st_ino
    shutil.rmtree("db/shard-00002-of-00003")
    assert run("db", "--shards=3", *scheduler) == local
    assert os.stat("db/shard-00000-of-00003").st_ino == kept


def test_a_killed_workers_shard_is_redone(images, convert, dask_client, scheduler):
    write_long_list(8000)
    workers = list(map(psutil.Process, dask_client.run(os.getpid).values()))
    killed = []

    def kill_a_writing_worker():
        for worker in workers:
            if not killed and any(file.path.endswith("data.mdb") for file in worker.open_files()):
                worker.kill()
                killed.append(worker)
        return killed

    killer = threading.Thread(target=wait_until, args=[kill_a_writing_worker])
    killer.start()
    convert("--shards=4", *scheduler)
    killer.join()
    convert(to="local")
    assert killed
    assert records("db") == records("local")
    assert len(os.listdir("db")) == 4


def test_a_scheduler_needs_shards(images, convert, scheduler):
    assert "--shards N" in convert(*scheduler, status=2).err


def test_the_mean_is_the_same_from_partial_sums(cli, scheduler, backend):
    write_database("db", raw_datums(50), backend)
    local = cli("compute_image_mean", "--json", "--pca", "db", "local").json
    assert cli("compute_image_mean", "--json", "--pca", *scheduler, "db", "mean").json == local
    assert Path("mean").read_bytes() == Path("local").read_bytes()


def test_the_mean_of_a_source_whose_name_is_no_file(images, cli, scheduler):
    cli("copy", "--root=images", "list.txt", "part-%03d.tar")
    shutil.make_archive("packed", "zip", ".", "images")
    cli("compute_image_mean", "--root=images", "list.txt", "local")
    for source in ("part-%03d.tar", "packed.zip/images"):
        cli("compute_image_mean", *scheduler, source, "mean")
        assert Path("mean").read_bytes() == Path("local").read_bytes()


def test_the_mean_of_a_folder_with_boxes(cli, scheduler):
    put({"voc/JPEGImages/a.jpg": None, "voc/Annotations/a.xml": voc("cat")})
    cli("compute_image_mean", "voc", "local")
    cli("compute_image_mean", *scheduler, "voc", "mean")
    assert Path("mean").read_bytes() == Path("local").read_bytes()


def test_a_workers_error_arrives_as_ours(cli, scheduler):
    write_database("db", [*raw_datums(20), b"text"])
    error = cli("compute_image_mean", *scheduler, "db", status=1).err
    assert error.startswith("Error: db: record '00000020': not a Datum")


def test_progress_adds_up_over_the_workers_and_unseen_paths_are_named(scheduler):
    heard = []

    def work(size, progress):
        progress(size, size)
        threading.Event().wait(0.5)

    cluster = Cluster(scheduler[1])
    try:
        list(cluster.map(work, [3, 4], must_see=[], progress=heard.append))
        with pytest.raises(CaffeToolsError, match=r"worker tcp://127.* cannot see .*absent"):
            list(cluster.map(work, [1], must_see=[Path("absent").absolute()]))
    finally:
        cluster.close()
    assert max(heard) == 7


def test_workers_read_an_archive_and_its_annotations(images, cli, scheduler):
    Path("images/boxes.txt").write_text("1 2 3 9 9\n")
    Path("list.txt").write_text("".join(f"{index}.png boxes.txt\n" for index in range(12)))
    command = ("convert_annoset", "--anno_type=detection", "--label_type=txt")
    cli(*command, "images", "list.txt", "local")
    archive = shutil.make_archive("packed", "gztar", ".", "images")
    cli(*command, "--shards=2", *scheduler, f"{archive}/images", "list.txt", "db")
    assert records("db") == records("local")


@pytest.mark.parametrize("source", ["list.txt", "db"])
def test_the_cluster_gives_a_pattern_the_bytes_of_one_machine(
    images, convert, cli, scheduler, source
):
    write_long_list(200)
    convert()
    flags = ["--shuffle", "--seed=2", "--resize_short=12", "--shard_size=50", "--max_errors=20"]
    flags += ["--root=images"] if source == "list.txt" else []

    def run(folder, *more):
        Path(folder).mkdir()
        outputs = [f"--mean_file={folder}/mean.npy", f"--rejects={folder}/rejects"]
        cli("copy", *flags, *outputs, *more, source, f"{folder}/t-%02d.tar")
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}

    local = run("local")
    assert len(local) == 4 + 2
    assert run("cluster", *scheduler) == local
    assert "needs a DEST such as" in cli("copy", *scheduler, "db", "other", status=2).err
