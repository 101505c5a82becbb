"""HDF5, WebDataset, Parquet and .npz: what others read of ours, and we of theirs."""

import multiprocessing
import os
import pickle
import resource
import subprocess
import sys
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import caffetools
from caffetools import io
from caffetools._formats.hdf5 import sink as hdf5
from caffetools._formats.parquet import source as parquet
from tests.jobs.samples import annotated_with, encoded, image_file, write_files, write_keyed
from tests.support import datums, raw_datums, records, snapshot, write_database

DATUMS = raw_datums(7, classes=5)
PLANES = np.array(list(map(io.datum_to_array, DATUMS)))
RGB = PLANES[:, ::-1].transpose(0, 2, 3, 1)
LABELS = [datum.label for datum in DATUMS]
FILES = ["a.h5", "a.npz", "a.parquet", "a.tar"]


@pytest.fixture(autouse=True)
def database(in_scratch_folder):
    write_database("db", DATUMS)


def assert_holds(source, planes=PLANES, labels=LABELS):
    arrays, read = zip(*caffetools.Dataset(source), strict=True)
    np.testing.assert_array_equal(arrays, planes)
    assert list(read) == labels


_CAFFE = """
import caffe, numpy
def tops(kind, settings):
    text = 'layer { name: "d" type: "%s" top: "data" top: "label" %s batch_size: 9 } }'
    open("net", "w").write(text % (kind, settings))
    net = caffe.Net("net", caffe.TEST)
    return {name: values.copy() for name, values in net.forward().items()}
expected = tops("Data", 'data_param { source: "db" backend: LMDB')
for source in ("a.h5.txt", "b.h5.txt"):
    found = tops("HDF5Data", 'hdf5_data_param { source: "%s"' % source)
    assert all(numpy.array_equal(found[top], expected[top]) for top in ("data", "label"))
"""


@pytest.mark.caffe
def test_caffe_reads_from_split_hdf5_what_it_reads_from_the_database(reference, monkeypatch):
    monkeypatch.setattr(hdf5, "MOST_VALUES", PLANES[:3].size + 1)
    assert caffetools.copy("db", "a.h5").files == ["a.h5", "a-1.h5", "a-2.h5", "a.h5.txt"]
    caffetools.copy("db", "b.h5", max_errors=1)  # so the count is not known beforehand
    reference("pycaffe", "-c", _CAFFE)
    for source in ("a.h5", "a.h5.txt", "b.h5"):
        assert_holds(source)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.slow
def test_webdataset_reads_our_shards():
    from webdataset import WebDataset

    caffetools.copy("db", "a-%03d.tar", shard_size=3)
    samples = list(WebDataset("a-{000..002}.tar", shardshuffle=False).decode("rgb8"))
    np.testing.assert_array_equal([sample["png"] for sample in samples], RGB)
    assert [sample["cls"] for sample in samples] == LABELS
    assert_holds("a-{000..002}.tar")


@pytest.mark.slow
def test_we_read_webdatasets_own(cli):
    from webdataset import TarWriter

    with TarWriter("a.tar") as writer:
        for index, (image, label) in enumerate(zip(RGB, LABELS, strict=True)):
            name = f"folder.v1/{'é' * 70}{9 - index}"
            writer.write({"__key__": name, "png": image, "cls": label, "a.png": 255 - image})
    assert_holds("a.tar")
    assert cli("copy", "a.tar", "back").err.count("has further files") == 1


@pytest.mark.slow
def test_hugging_face_shows_images_and_we_read_its_own(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", "home")
    from datasets import Dataset

    Path("names.txt").write_text("a\nb\nc\nd\ne\n")
    caffetools.copy("db", "a.parquet", labels_file="names.txt")
    table = Dataset.from_parquet("a.parquet", cache_dir="cache")
    np.testing.assert_array_equal([np.array(row["image"]) for row in table], RGB)
    assert (list(table["label"]), table.features["label"].names) == (LABELS, list("abcde"))
    table.rename_columns({"image": "img", "label": "fine_label"}).to_parquet("theirs.parquet")
    assert_holds("theirs.parquet")


@pytest.mark.parametrize("max_errors", [0, 1], ids=["counted", "streamed"])
def test_numpy_reads_our_npz(max_errors):
    caffetools.copy("db", "a.npz", max_errors=max_errors)
    with np.load("a.npz") as stored:
        np.testing.assert_array_equal(stored["data"], PLANES, strict=True)
        assert stored["label"].tolist() == LABELS


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_we_read_numpys_own(save):
    save("a.npz", label=np.array(LABELS, ">f8")[:, None], data=np.asfortranarray(PLANES[:, 0] / 2))
    assert_holds("a.npz", PLANES[:, :1] / 2)


def test_caffes_own_kind_of_hdf5_is_read_from_a_list_that_moved(cli):
    os.mkdir("moved")
    with h5py.File("moved/a.h5", "w") as file:
        file.create_dataset("data", data=PLANES.astype("f"), compression="gzip")
        file["label"], file["label2"] = np.array([LABELS, LABELS], "f").T, np.arange(7)
    Path("moved/list.txt").write_text("src/test/a.h5\r\n" * 2)
    assert_holds("moved/list.txt", [*PLANES, *PLANES], LABELS * 2)
    warnings = cli("copy", "moved/list.txt", "back").err
    assert "further arrays (label2)" in warnings
    assert "several or fractional labels" in warnings


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_round_trip_gives_the_same_records(cli, name, channels):
    stored = raw_datums(5, (channels, 4, 6))
    stored[0].label, stored[1].label = -1, 2**31 - 1
    write_database("first", stored, "leveldb")
    assert not cli("copy", "first", name).err
    assert not cli("copy", "--raw", name, "back").err
    assert records("back") == records("first")


@pytest.mark.parametrize("name", FILES)
def test_floats_are_kept_or_refused(cli, name):
    write_database("floats", [io.array_to_datum(p / 3, label=1) for p in PLANES[:, :2]])
    if name == "a.parquet":
        assert "holds these values" in cli("copy", "floats", name, status=1).err
    else:
        cli("copy", "floats", name)
        cli("diff", "floats", name)


@pytest.mark.parametrize("name", ["a.tar", "a.parquet"])
def test_encoded_records_pass_through(cli, name):
    keys = [b"00000000_../../a.b.jpg", b"00000001_/\xff\n.png", b"z" * 400]
    stored = [encoded(0, 1, "jpg"), encoded(1, 2, "png"), encoded(2, 3, "bmp")]
    cli("copy", write_keyed("files", dict(zip(keys, stored, strict=True))), name)
    cli("copy", name, "back")
    assert datums("back") == stored
    if name == "a.tar":
        with tarfile.open(name) as archive:
            assert archive.getnames()[:2] == ["00000000_______a_b.cls", "00000000_______a_b.jpg"]


@pytest.mark.parametrize("name", FILES)
def test_a_sink_says_once_that_it_drops_boxes(cli, name):
    write_database("ssd", [annotated_with([(1, 0, 0, 1, 1)])] * 3)
    assert cli("copy", "ssd", name).err.count("'00000000' has boxes, which the output") == 1


@pytest.mark.parametrize("name", FILES)
def test_only_overwrite_replaces_a_dataset_file_and_a_database_stays_one(cli, name):
    cli("copy", "--limit=1", "db", name)
    assert "--overwrite" in cli("copy", "db", name, status=1).err
    assert "would replace the input" in cli("copy", "--overwrite", name, name, status=2).err
    assert "needs a database" in cli("copy", "--append", "db", name, status=2).err
    cli("copy", "--overwrite", "db", name)
    assert_holds(name)
    cli("copy", "--backend=lmdb", "db", f"d{name}")
    cli("copy", "--overwrite", "db", f"d{name}")
    assert records(f"d{name}") == records("db")


def test_shards_are_replaced_as_a_set_and_read_only_when_complete(cli):
    cli("copy", "--shard_size=1", "db", "a-%d.tar")
    os.remove("a-1.tar")
    assert "a-1.tar does not exist" in cli("inspect", "a-%d.tar", status=1).err
    assert "a-2.tar fits" in cli("copy", "--overwrite", "db", "a-%d.tar", status=1).err
    cli("copy", "db", "a-1.tar")
    assert "--overwrite" in cli("copy", "db", "a-%d.tar", status=1).err
    cli("copy", "--overwrite", "--shard_size=4", "db", "a-%d.tar")
    assert sorted(os.listdir()) == ["a-0.tar", "a-1.tar", "db"]
    Path("b-7.tar").write_text("mine")
    assert "never removed" in cli("copy", "--overwrite", "db", "b-%d.tar", status=1).err
    assert "replace the input" in cli("copy", "--overwrite", "a-%d.tar", "a-%d.tar", status=2).err
    assert_holds("a-%d.tar")


def test_overwrite_spares_other_peoples_archives(cli):
    cli("copy", "db", "tr-2024.tar")
    with tarfile.open("v0.tar", "w") as archive:
        archive.add("db")
    before = snapshot(".")
    for name in ("tr-%d.tar", "v0.tar", "v%d.tar"):
        assert "never removed" in cli("copy", "--overwrite", "db", name, status=1).err
    assert snapshot(".") == before


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_or_foreign_file_is_named_and_leaves_no_output(cli, name):
    cli("copy", "db", name)
    whole = Path(name).read_bytes()
    for content in (whole[: len(whole) // 2], whole[:-1100], b"", b"text\n", image_file(0)):
        Path(name).write_bytes(content)
        assert cli("copy", name, "back", status=1).err.startswith(f"Error: {name}")
        assert not Path("back").exists()


@pytest.mark.parametrize("name", ["a.npz", "a.parquet"])
def test_checksums_are_compared(cli, name):
    cli("copy", "db", name)
    content = bytearray(Path(name).read_bytes())
    content[500] ^= 1
    Path(name).write_bytes(content)
    assert "CRC" in cli("copy", name, "back", status=1).err


def test_arrays_that_lose_their_one_hot_labels_say_so(cli):
    np.savez("hot.npz", data=PLANES, label=np.eye(5)[LABELS])
    assert "written as class numbers" in cli("copy", "hot.npz", "a.h5").err
    assert not cli("copy", "a.h5", "b.npz").err


def test_one_hot_labels_are_classes(cli):
    np.savez("a.npz", data=PLANES, label=np.eye(5)[LABELS])
    assert not cli("copy", "a.npz", "back").err
    assert_holds("back")


def test_class_folders_name_the_classes_and_must_agree(cli):
    write_files("all", ["bird/0.png", "cat/0.png"])
    write_files("some", ["cat/1.png"])
    assert "--labels_file" in cli("copy", "all", "some", "mixed", status=1).err
    cli("copy", "all", "all", "a.parquet")
    cli("clean", "all", "b.parquet")
    for name in ("a.parquet", "b.parquet"):
        assert b'["bird", "cat"]' in pq.read_schema(name).metadata[b"huggingface"]


def test_the_names_of_old_classes_do_not_go_to_new_ones(cli):
    write_files("all", ["bird/0.png", "cat/0.png"])
    Path("names.txt").write_text("bird\ncat\n")
    Path("swap.txt").write_text("0 1\n1 0\n")
    cli("copy", "--relabel=swap.txt", "--labels_file=names.txt", "all", "a.parquet")
    assert b"bird" not in pq.read_schema("a.parquet").metadata[b"huggingface"]


def test_arrays_that_are_probably_misread_get_a_warning(cli):
    np.savez("a.npz", data=RGB, kinds=LABELS)
    warnings = cli("copy", "a.npz", "back").err
    assert "looks like N×H×W×C" in warnings
    assert "each label is 0. --label_column can name kinds" in warnings


def test_files_that_are_no_datasets_say_what_they_hold(cli):
    np.savez("other.npz", pictures=RGB, kinds=LABELS)
    np.savez("objects.npz", data=np.array([{}]))
    np.savez("short.npz", data=PLANES, label=LABELS[1:])
    pq.write_table(pa.table({"text": ["a"], "label": [1]}), "text.parquet")
    causes = {"other.npz": "pictures", "objects.npz": "pickle", "short.npz": "`label` has 6"}
    for name, cause in {**causes, "text.parquet": "columns are text, label"}.items():
        assert cause in cli("inspect", name, status=1).err


@pytest.mark.parametrize("name", FILES)
def test_a_full_disk_is_one_sentence_and_leaves_nothing(cli, name):
    write_database("large", raw_datums(40, (3, 64, 64)))
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, usual[1]))
    try:
        error = cli("copy", "large", name, status=1).err
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert error == f"Error: Cannot write {name}: File too large.\n"
    assert sorted(os.listdir()) == ["db", "large"]


@pytest.mark.parametrize("name", FILES)
def test_a_dataset_is_read_in_a_fork_and_from_a_pickle(name):
    caffetools.copy("db", name)
    dataset, forking = caffetools.Dataset(name), multiprocessing.get_context("fork")
    assert dataset[6][1] == LABELS[6]
    child = forking.Process(target=lambda: np.testing.assert_array_equal(dataset[2][0], PLANES[2]))
    child.start()
    child.join()
    assert child.exitcode == 0
    os.chdir("db")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(dataset))[4][0], PLANES[4])


def test_parquet_is_read_in_any_order_at_a_linear_cost(monkeypatch):
    files = [image_file(0, height=2, width=2)] * 300
    pq.write_table(pa.table({"image": files, "label": range(300)}), "a.parquet", row_group_size=70)
    counted, rows = [], parquet._rows
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 16)
    monkeypatch.setattr(parquet, "_rows", lambda *columns: counted.append(1) or rows(*columns))
    caffetools.copy("a.parquet", "mixed", shuffle=True, seed=1)
    assert [d.label for d in datums("mixed")] == np.random.RandomState(1).permutation(300).tolist()
    assert len(counted) < 3 * 300


@pytest.mark.parametrize("name", ["a.h5", "a.tar"])
def test_transform_writes_them_too(name):
    caffetools.transform("db", name, scale=0.5)
    assert_holds(name, PLANES / 2)


@pytest.mark.parametrize("name", ["a.npz", "a.parquet", "a.tar"])
@pytest.mark.parametrize("label", [2**31, -(2**31) - 1])
def test_a_whole_label_past_32_bits_is_refused(cli, name, label):
    np.savez("a.npz", data=PLANES[:2], label=[1, label])
    pq.write_table(pa.table({"image": [image_file(0)] * 2, "label": [1, label]}), "a.parquet")
    with tarfile.open("a.tar", "w") as archive:
        for member, content in {"0.png": image_file(0), "0.cls": b"%d" % label}.items():
            Path(member).write_bytes(content)
            archive.add(member)
    assert f"label {label} does not fit" in cli("copy", name, "back", status=1).err
    cli("compute_image_mean", name)


def test_a_row_group_that_disagrees_with_the_footer_is_refused(cli):
    pq.write_table(pa.table({"image": [image_file(0)] * 37, "label": [1] * 37}), "a.parquet")
    content = bytearray(Path("a.parquet").read_bytes())
    content[content.rindex(b"\x16\x4a") + 1] ^= 2  # the last count of 37, as Thrift writes it
    Path("a.parquet").write_bytes(content)
    assert "count 36 rows and its footer 37" in cli("copy", "a.parquet", "back", status=1).err


def test_python_ends_quietly_in_the_middle_of_a_parquet_file():
    caffetools.copy("db", "a.parquet")
    script = "import caffetools; it = iter(caffetools.Loader('a.parquet', batch_size=1)); next(it)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert not done.stderr
