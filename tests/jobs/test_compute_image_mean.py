import os
import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caffetools import io, proto
from caffetools._analysis.pixel_sums import PixelSums
from tests.support import picture, raw_datums, run_program, snapshot, write_database


def encoded(image):
    return proto.Datum(data=cv2.imencode(".png", image)[1].tobytes(), label=0, encoded=True)


@pytest.mark.parametrize("shape", [(3, 8, 10), (1, 5, 5), (6, 4, 4), (2, 300, 230)])
def test_the_mean_and_the_channel_figures(cli, backend, shape, monkeypatch):
    size = 50_000 if shape[1] < 100 else 3 << 20
    monkeypatch.setattr("caffetools._pipeline.mean._PIECE_BYTES", size)  # so that workers share it
    datums = raw_datums(count := 300 if shape[1] < 100 else 60, shape)
    pixels = np.array([io.datum_to_array(datum) for datum in datums])
    write_database("db", datums, backend)
    report = cli("compute_image_mean", "--json", "db", "mean.npy").json
    assert np.array_equal(np.load("mean.npy"), pixels.mean(0).astype(np.float32))
    assert (report["count"], report["shape"]) == (count, list(shape))
    assert report["mean"] == pytest.approx(pixels.mean((0, 2, 3)), rel=1e-12)
    assert report["std"] == pytest.approx(pixels.std((0, 2, 3)), rel=1e-12)
    assert cli("compute_image_mean", "--json", "--jobs", 1, "db").json == report


def test_the_text_names_the_channel_order(cli):
    write_database("db", [io.image_to_datum(np.full((2, 2, 3), [10, 20, v], "u1")) for v in (0, 4)])
    lines = cli("compute_image_mean", "db", "mean.png").out.splitlines()
    assert "BGR" in lines[0]
    assert lines[3] == "channel 2 (R): mean 2, std 2"
    assert cv2.imread("mean.png")[0, 0].tolist() == [10, 20, 2]


def test_sums_stay_exact_where_caffes_drift(cli):
    write_database("db", [io.array_to_datum(np.full((1, 1, 2), 255, "u1"), label=0)] * 70_000)
    cli("compute_image_mean", "db", "mean")
    assert io.read_mean("mean").tolist() == [[[255, 255]]]


@settings(max_examples=30)
@given(st.lists(st.lists(st.sampled_from([1, 2, 257, 30_000]), min_size=1, max_size=3), max_size=3))
def test_sums_are_exact_however_they_are_split_and_sent(parts):
    white = np.full((1, 1, 2), 255, np.uint8)
    total = PixelSums()
    total.add(white[None])
    for sizes in parts:
        part = PixelSums()
        for size in sizes:
            part.add([white] * size)
        total.merge(pickle.loads(pickle.dumps(part)))
    assert total.total().tolist() == [[[255 * (1 + sum(map(sum, parts)))] * 2]]


def test_float_records_are_summed_in_float64(cli):
    values = [1e8, 0.25, -1e8, 0.25]
    write_database("db", [io.array_to_datum(np.full((1, 1, 1), value)) for value in values])
    assert cli("compute_image_mean", "--json", "db").json["mean"] == [0.125]


def test_encoded_records_can_be_forced_to_agree(cli):
    write_database("db", [encoded(picture(0)), encoded(picture(1, channels=1))])
    assert "--force_color" in cli("compute_image_mean", "db", status=1).err
    cli("compute_image_mean", "--force_color", "db", "mean")
    expected = (picture(0).transpose(2, 0, 1) / 2) + picture(1, channels=1) / 2
    assert np.array_equal(io.read_mean("mean"), expected)
    assert cli("compute_image_mean", "--force_gray", "--json", "db").json["shape"] == [1, 24, 32]


def test_mixed_shapes_are_named_and_per_channel_takes_them(cli):
    images = [picture(0, 32, 24), picture(1, 24, 32), picture(2, 5, 5)]
    write_database("db", map(io.image_to_datum, images))
    error = cli("compute_image_mean", "db", "mean", status=1).err
    assert "'00000001' is 3×24×32, but db: record '00000000' is 3×32×24" in error
    assert os.listdir() == ["db"]
    report = cli("compute_image_mean", "--per_channel", "--json", "db").json
    pixels = np.concatenate([image.reshape(-1, 3) for image in images])
    assert report["mean"] == pytest.approx(pixels.mean(0))
    assert (report["std"], report["shape"]) == (pytest.approx(pixels.std(0)), None)


def test_pca_decomposes_the_colour_covariance(cli):
    images = [picture(seed) for seed in range(5)]
    write_database("db", map(io.image_to_datum, images))
    pca = cli("compute_image_mean", "--pca", "--json", "db").json["pca"]
    values, vectors = np.array(pca["eigenvalues"]), np.array(pca["eigenvectors"])
    covariance = np.cov(np.reshape(images, (-1, 3)).T, bias=True)
    assert vectors.T @ np.diag(values) @ vectors == pytest.approx(covariance)
    assert list(values) == sorted(values, reverse=True)


def test_each_failure_has_its_own_message(cli):
    write_database("empty", [])
    write_database("text", [b"some text"])
    write_database("db", [*raw_datums(3), b"late failure"])
    Path("file").touch()
    before = snapshot(".")
    for database, output, status, cause in [
        ("empty", "mean", 1, "empty is empty"),
        ("text", "mean", 1, "record '00000000': not a Datum"),
        ("db", "mean", 1, "record '00000003': not a Datum"),
        ("db", "file/mean", 1, "Cannot write file/mean"),
        ("db", "text", 1, "it is a folder"),
        ("db", "db/data.mdb", 2, "part of a database"),
    ]:
        assert cause in cli("compute_image_mean", database, output, status=status).err
    assert snapshot(".") == before


def test_the_mean_can_go_to_stdout():
    write_database("db", raw_datums(3))
    done = run_program("caffetools", "compute_image_mean", "db", "-", text=False)
    assert proto.BlobProto.FromString(done.stdout).width == 10
    assert done.stderr.startswith(b"3 records")


def test_pca_of_nan_is_an_error(cli):
    write_database("db", [io.array_to_datum(np.full((3, 1, 1), np.nan))])
    assert "holds NaN" in cli("compute_image_mean", "--pca", "db", "mean", status=1).err
    assert os.listdir() == ["db"]
