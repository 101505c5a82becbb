"""Write a release's files.tar.gz and surface.json. Only that release may run this.

It is written for 0.2.0: copy this folder into a checkout of efcf20d, and there run
`python -m tests.released.record`. An earlier version of this script recorded 0.1.0.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import cv2
import numpy as np

import caffetools
from caffetools import db, io
from tests.formats import samples
from tests.nets.tiny import TinyNet
from tests.released import files, surface

RELEASE = "0.2.0"
CHECKOUT = Path(caffetools.__file__).parents[1]

# The release, with a checkpoint after every chunk. It stops after files.CHECKPOINTED lines.
STOPPING = """
import os, sys
from caffetools import _parallel
from caffetools._cli.main import main
from caffetools._cli.signals import Stopped
from caffetools._jobs.convert_imageset import database

signal, name = int(sys.argv.pop(1)), sys.argv.pop(1)
save = database.Conversion._checkpoint

def save_and_stop(self, state):
    save(self, state)
    if state.tally.done >= 5 and self._options.database.endswith(name):
        if signal == 9:
            os.kill(os.getpid(), signal)
        raise Stopped(signal)  # as its handler does, but at once

database.Conversion._checkpoint = save_and_stop
database.FIRST_CHECKPOINT_SECONDS = -1
_parallel._CHUNK_SECONDS = 1000
main()
"""


def run(command, status=0, start=("-m", "caffetools")):
    done = subprocess.run(
        [sys.executable, *start, *command.split()],
        env={**os.environ, "PYTHONPATH": str(CHECKOUT)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status, (command, done.returncode, done.stderr)
    return done.stdout


def stop(command, name, how=signal.SIGINT):
    status = -how if how == signal.SIGKILL else 128 + how
    run(f"{command} --jobs 1", status, ("-c", STOPPING, str(int(how)), name))


def write_inputs():
    random = np.random.RandomState(0)
    lines = []
    for index in range(files.LINES):
        label = index % 2
        path = Path("photos", ("cat", "dog")[label], f"{index:02d}.png")
        path = path.with_suffix(".jpg") if index % 8 == 3 else path
        path.parent.mkdir(parents=True, exist_ok=True)
        lines.append(f"{path.relative_to('photos')} {label}\n")
        if index not in files.MISSING:
            channels = 4 if index % 8 == 2 else 3  # alpha gives the tallies a notice
            cv2.imwrite(str(path), random.randint(0, 256, (6, 6, channels), np.uint8))
        if index % 8 == 3:  # a stray byte before a marker: damaged, but it decodes
            path.write_bytes(path.read_bytes().replace(b"\xff\xda", b"\x01\xff\xda", 1))
    Path("list.txt").write_text("".join(lines))
    Path("repeats.txt").write_text("".join([*lines, "cat/00.png 1\n"]))
    Path("labels.txt").write_text("cat\ndog\n" + "".join(f"other {n}\n" for n in range(5)))
    np.save("images.npy", random.rand(2, 6, 6, 3).astype(np.float32))
    TinyNet().for_training()
    training = Path("deploy.prototxt").read_text().replace("val_lmdb", "lmdb")
    Path("train_val.prototxt").write_text(training)
    TinyNet()
    for name, values in zip(("images-idx3", "labels-idx1"), samples.digits(6, 4, 4), strict=True):
        Path(f"{name}-ubyte").write_bytes(samples.idx(values))
    Path("cifar").mkdir()
    for name in samples.BATCHES:
        Path("cifar", name).write_bytes(bytes(3073))
    write_annotated_images(random)
    for path in Path().rglob("*"):
        os.utime(path, (files.DATE, files.DATE))


def write_annotated_images(random):
    Path("voc").mkdir()
    for index in range(8):
        cv2.imwrite(f"voc/{index}.png", random.randint(0, 256, (8, 8, 3), np.uint8))
        objects = [
            f"<object><name>{name}</name><bndbox><xmin>{left}</xmin><ymin>1</ymin>"
            f"<xmax>{left + 4}</xmax><ymax>6</ymax></bndbox></object>"
            for left, name in enumerate(["cat", "dog"][: (index + 1) % 3])
        ]
        Path(f"voc/{index}.xml").write_text(f"<annotation>{''.join(objects)}</annotation>")
    Path("boxes.txt").write_text("".join(f"{index}.png {index}.xml\n" for index in range(8)))
    Path("names.txt").write_text("cat\ndog\n")


def write_flawed_database():
    """Something for each list in the reports of `inspect` and `diff`."""
    with db.Reader("lmdb") as reader:
        records = list(reader)
    keys = [key for key, _ in records]
    others = [
        io.array_to_datum(np.zeros((3, 6, 6), np.uint8), label=0),
        io.array_to_datum(np.zeros((3, 6, 6), np.uint8), label=1),
        io.array_to_datum(np.zeros((1, 2, 2), np.float32), label=5),
        io.file_to_datum("photos/cat/00.png"),
    ]
    with db.Writer("flawed") as writer:
        writer.put_many(zip(keys[:4], (d.SerializeToString() for d in others), strict=True))
        writer.put(keys[4], b"\xff no Datum")
        writer.put_many(records[5:8])
        writer.put(b"00000099_added.png", records[0][1])


def write_outputs():
    for name, flags in files.CONVERSIONS.items():
        run(files.convert(name, flags))
        stop(files.convert(f"{name}_unfinished", flags), f"{name}_unfinished")
    stop(files.convert("killed", files.CONVERSIONS["lmdb"]), "killed", signal.SIGKILL)
    stop(files.convert("unseeded", "--shuffle"), "unseeded")
    run("compute_image_mean lmdb mean.binaryproto")
    run("compute_image_mean lmdb mean.npy")
    Path("stats.json").write_text(run("compute_image_mean --pca --json lmdb"))
    run("export lmdb export")
    run("make_list photos lists")
    run(files.convert("shards", "--shards 3"))
    shutil.copytree("shards", "some_shards")
    shutil.rmtree("some_shards/shard-00001-of-00003")
    stop(files.convert("stopped_shards", "--shards 3"), "shard-00001-of-00003")
    run(files.convert("parts/0", f"{files.PART_FLAGS} --shard 0/3"))
    stop(files.convert("parts/1", f"{files.PART_FLAGS} --shard 1/3"), "parts/1")
    write_flawed_database()
    for name, flags in files.UPDATES.items():
        run(files.convert(name, flags))
    stop(files.convert("update_unfinished", "--update"), "update_unfinished")
    run("create_label_map --include_background names.txt map.prototxt")
    run(f"{files.ANNOSET} boxes")
    stop(f"{files.ANNOSET} boxes_unfinished", "boxes_unfinished")
    run("export --labels_file map.prototxt boxes box_export")
    for name in files.CONTAINERS:
        flags = "--shard_size 9" if "%" in name else ""
        flags += " --labels_file names.txt" if name.endswith(".parquet") else ""
        run(f"copy {flags} lmdb {name}")


def write_archive():
    def anonymous(member):
        member.uid = member.gid = member.mtime = 0
        member.uname = member.gname = ""
        return member

    for path in Path().rglob("LOG*"):  # LevelDB's own diary, which names its folder
        path.unlink()
    files.replace_folder(os.getcwd(), files.PLACEHOLDER)
    for path in filter(Path.is_file, Path().rglob("*")):
        for folder in (os.getcwd(), CHECKOUT):
            assert os.fsencode(folder) not in path.read_bytes(), path
    with tarfile.open(files.FOLDER / RELEASE / "files.tar.gz", "w:gz") as archive:
        for name in sorted(os.listdir()):
            archive.add(name, filter=anonymous)


def main():
    assert caffetools.__version__ == RELEASE
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs()
        write_outputs()
        facts = {
            name: {
                "fingerprint": json.loads(run(f"inspect --json {name}"))["fingerprint"],
                "records": files.record_hashes(name),
            }
            for name in (*files.DATABASES, *files.UPDATES, "updated_leveldb_labels", "boxes")
        }
        Path("facts.json").write_text(json.dumps(facts))
        write_archive()
        files.replace_folder(files.PLACEHOLDER, os.getcwd())
        pinned = {
            "names": surface.public_names(),
            "signatures": surface.signatures(),
            "commands": surface.commands(),
            "executables": surface.executables(),
            "reports": {name: surface.report_attributes(name) for name in surface.CALLS},
            "json": {
                command: surface.json_fields(run(f"{command} --json", status))
                for command, status in surface.JSON_COMMANDS.items()
            },
        }
        (files.FOLDER / RELEASE / "surface.json").write_text(json.dumps(pinned, indent=1) + "\n")


if __name__ == "__main__":
    main()
