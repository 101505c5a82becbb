"""Tables as they are downloaded, and lines of several images."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import caffetools
from caffetools import io
from tests.support import datums, picture, records

pytestmark = pytest.mark.usefixtures("images")

COLUMNS = ("--image_column", "id", "--label_column", "target", "--path_suffix", ".png")


def listed(text):
    Path("list.txt").write_text(text, newline="")


def arrays(name="db"):
    return [io.datum_to_array(datum) for datum in datums(name)]


@pytest.mark.parametrize(
    "table",
    [
        "fold,target,id\n0,7,3\n1,5,10\n",
        '\ufeff"fold","target","id"\r\n"a,\r\nb",7.0,"3"\r\n\r\n1,5,10',
        "sep=;\nfold; Target; ID\n0;7;3;\n;;\nfold; Target; ID\n1;5;10.png\n",
        "# target id\n7   3\n# 6 4\n5 10\n",
        "My table, exported\n\n\ttarget\tid\n0\t7\t3\n1\t5\t10\n",
    ],
)
def test_a_table_gives_the_records_of_the_plain_list(convert, cli, table):
    listed("3.png 7\n10.png 5\n")
    convert(to="plain")
    listed(table)
    assert convert(*COLUMNS).err == ""
    assert records("db") == records("plain")
    cli("diff", *COLUMNS, "--root", "images", "list.txt", "plain")


@pytest.mark.parametrize(
    ("table", "error"),
    [
        ("fold,class,id\n0,7,3\n", "no column 'target'. Its header row has 'fold', 'class', 'id'"),
        ("id,target,id\n0,7,3\n", "several columns 'id'"),
        ("id,target\n3,7\n4\n", "list.txt:3: it has 1 cells"),
        ("id,target\n3,0,5\n", "list.txt:2: it has 3 cells"),
        ("id,target\n3,\n", "list.txt:2: its 'target' is empty"),
        ('id,target,note\n3,1,"open\n4,1,x\n', "list.txt:2: a quote is never closed"),
        ("id;target\n3;0,5\n", "list.txt:2: '0,5' may be a decimal"),
        ("id,target\n", "lists no images"),
    ],
)
def test_a_bad_table_is_named(convert, table, error):
    listed(table)
    assert error in convert(*COLUMNS, status=1).err


def test_several_label_columns_go_to_the_label_database(convert):
    listed("x,file,y\n0.5,1.png,2\n")
    convert("--image_column=file", "--label_column=x,y", "--label_db=labels")
    assert list(datums("labels")[0].float_data) == [0.5, 2]


def test_ids_without_their_extension_name_the_flag(convert):
    listed("fold,target,id\n0,1,p00\n")
    assert "with --image_column and --label_column" in convert(status=1).err
    listed("3 0\n4 1\n")
    assert "But images/3.png exists: pass --path_suffix .png" in convert(status=1).err
    assert "the suffix is .png, with the dot" in convert("--path_suffix", "png", status=1).err
    convert("--path_suffix", ".png")
    assert [key for key, _ in records("db")] == [b"00000000_3.png", b"00000001_4.png"]


def test_a_list_of_hdf5_files_is_no_image_list(convert):
    listed("data/a.h5\ndata/b.h5\n")
    assert "a list for Caffe's HDF5Data layer" in convert(status=1).err


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("0.png my 1.png 2.png 4\n", ()),
        ('"0.png","my 1.png","2.png",4\n', ()),
        ("a,b,c,n\n0,my 1,2,4\n", ("--image_column=a,b,c", "--label_column=n", *COLUMNS[4:])),
    ],
)
def test_a_stack_joins_the_channels_of_a_line(convert, text, flags):
    Path("images/1.png").rename("images/my 1.png")
    listed(text)
    convert("--stack", *flags)
    assert np.array_equal(arrays()[0], np.dstack([picture(n) for n in range(3)]).transpose(2, 0, 1))
    assert (datums("db")[0].label, records("db")[0][0]) == (4, b"00000000_0.png")
    convert("--stack", "--gray", *flags, to="gray")
    assert arrays("gray")[0].shape == (3, 24, 32)


def test_a_stack_works_in_other_commands_and_with_a_mask(convert, cli):
    listed("0.png 1.png 1\n2.png 3.png 0\n")
    convert("--stack")
    cli("copy", "--stack", "--root", "images", "list.txt", "copied")
    assert records("copied") == records("db")
    assert np.array_equal(
        caffetools.Dataset("list.txt", root="images", stack=True)[1][0], arrays()[1]
    )
    cv2.imwrite("images/mask.png", picture(0, channels=1))
    listed("0.png 1.png mask.png\n")
    convert("--stack", "--label_db", "masks", to="pairs")
    assert (arrays("pairs")[0].shape[0], arrays("masks")[0].shape[0]) == (6, 1)


def test_bad_stacks_are_named(convert):
    cv2.imwrite("images/small.png", picture(0, 8, 8))
    listed("0.png 1.png 1\n0.png small.png 1\n0.png absent.png 1\n")
    warnings = convert("--stack").err
    assert "list.txt:2: 0.png: small.png is 8×8, but the first image is 24×32" in warnings
    assert "list.txt:3: 0.png: absent.png: no such file" in warnings
    assert "excludes --encoded" in convert("--stack", "--encoded", status=2).err
    listed("0.png 1.png 1\n0.png 1\n")
    assert "list.txt:2: this line has 1 images" in convert("--stack", to="b", status=1).err


@pytest.mark.parametrize("text", ["0.png 1.png 1\n", "0.png,1.png,1\n", "2.png 1\n0.png 1.png 1\n"])
def test_without_the_flag_the_line_is_said_to_name_two_files(convert, text):
    listed(text)
    assert "the line names two files; --stack" in convert("--max_errors=0", status=1).err


def test_a_dataset_file_in_place_of_the_list_is_named(cli):
    np.savez("list.npz", data=np.zeros(3))
    error = cli("convert_imageset", ".", "list.npz", "db", status=1).err
    assert "list.npz is no text, but a zip archive" in error


@pytest.mark.parametrize("command", ["copy", "compute_image_mean"])
def test_other_commands_name_the_suffix_flag_too(cli, command):
    cv2.imwrite("id7.png", picture(0))
    Path("ids.txt").write_text("id7 0\n")
    assert "--path_suffix .png finds one" in cli(command, "ids.txt", "out", status=1).err
