"""From a folder of photos to checked train and val databases, with no script of one's own."""

import shutil
import subprocess
import sys

import cv2

from tests.support import PROJECT


def test_from_a_folder_to_checked_databases(cli):
    subprocess.run([sys.executable, PROJECT / "scripts/make_sample.py", "photos"], check=True)
    convert = ("convert_imageset", "--jobs=1", "--resize_height=64", "--resize_width=64", "photos")
    checks = ("--verify", "--expect_shape=3,64,64", "--expect_classes=4")
    assert "make_list" in cli(*convert, "photos", "train_lmdb", status=2).err

    cli("make_list", "--val_fraction=0.2", "--seed=1", "photos", "lists")
    for name, count in (("train", 32), ("val", 8)):
        assert cli("inspect", "--json", "--root=photos", f"lists/{name}.txt").json["missing"] == []
        cli(*convert, f"lists/{name}.txt", f"{name}_lmdb")
        report = cli("inspect", "--json", *checks, "--expect_count", count, f"{name}_lmdb").json
        assert report["labels"] == dict.fromkeys("0123", count // 4)
        assert report["problems"] == []
    sheet = ("--sheet=sheet.png", "--labels_file=lists/labels.txt")
    assert "triangle" in cli("inspect", *sheet, "--disjoint_from=val_lmdb", "train_lmdb").out
    assert cv2.imread("sheet.png").std() > 20
    cli("compute_image_mean", "--jobs=1", "train_lmdb", "mean.binaryproto")
    assert cli("convert_mean", "mean.binaryproto").out.count("mean_value:") == 3

    # A photo that was saved twice, once on each side of the split, is caught.
    train, val = (cli("inspect", "--json", "--index=0", f"{n}_lmdb").json for n in ("train", "val"))
    shutil.copy(f"photos/{train['key'][9:]}", f"photos/{val['key'][9:]}")
    cli(*convert, "--overwrite", "lists/val.txt", "val_lmdb")
    error = cli("inspect", "--disjoint_from=val_lmdb", "train_lmdb", status=1).err
    assert f"{train['key']} = {val['key']}" in error
