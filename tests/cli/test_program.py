"""What holds for the `caffetools` process, whatever the command."""

import os
import pty
import shlex
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from tests.support import PROGRAMS, raw_datums, run_program, write_database


def test_help_imports_neither_numpy_nor_opencv():
    command = [sys.executable, "-X", "importtime", "-m", "caffetools", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "cv2"}
    assert "convert_imageset" in done.stdout


def test_hyphens_work_in_commands_and_flags(cli):
    write_database("db", raw_datums(2))
    assert cli("compute-image-mean", "--per-channel", "--json", "db").json["count"] == 2
    assert "No such option" in cli("compute_image_mean", "--per", "db", status=2).err


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("convert a b", "convert_imageset"),
        ("inpsect db", "Did you mean inspect?"),
        ("mean db", "compute_image_mean or convert_mean?"),
        ("frobnicate", "`caffetools --help` lists"),
        ("help inpsect", "Did you mean inspect?"),
        ("copy --resize 64 a b", "--resize_height N --resize_width N, or --resize_short N"),
        ("copy --shufle a b", "Did you mean --shuffle?"),
        ("copy --height=8 a b", "Did you mean --resize_height?"),
    ],
)
def test_a_wrong_name_gets_a_suggestion(cli, typed, advice):
    assert advice in cli(*typed.split(), status=2).err


def test_help_is_a_word_too(cli):
    assert cli("help").out == cli("--help").out
    assert cli("help", "copy").out == cli("copy", "--help").out


def test_the_helps_line_for_completion_works(cli):
    line = next(line for line in cli("--help").out.splitlines() if "_COMPLETE" in line)
    script = f"PATH={shlex.quote(str(PROGRAMS))}:$PATH\n{line}\ncomplete -p caffetools"
    assert subprocess.run(["bash", "-c", script], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("caffetools comp", "plain,compute_image_mean"),
        ("caffetools convert_imageset --mean", "plain,--mean_file"),
        ("caffetools convert_imageset --backend le", "plain,leveldb"),
        ("caffetools inspect tr", "file,tr"),
    ],
)
@pytest.mark.slow
def test_shell_completion(words, expected):
    request = {"COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    environment = {**os.environ, **request, "_CAFFETOOLS_COMPLETE": "bash_complete"}
    done = run_program("caffetools", env=environment)
    assert (done.returncode, done.stdout.split()) == (0, [expected])


def test_a_closed_pipe_ends_the_command_quietly():
    write_database("db", raw_datums(1, (1, 1, 1)) * 20_000)
    command = [PROGRAMS / "caffetools", "inspect", "--list", "db"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_output_survives_an_ascii_terminal():
    write_database("db", raw_datums(2))
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = run_program("caffetools", "compute_image_mean", "db", env=environment)
    assert done.stdout.startswith("2 records of 3\\xd78\\xd710")


def test_binary_output_is_kept_off_a_terminal():
    write_database("db", raw_datums(2))
    screen, terminal = pty.openpty()
    streams = {"capture_output": False, "stdout": terminal, "stderr": subprocess.PIPE}
    done = run_program("caffetools", "compute_image_mean", "db", "-", **streams)
    os.close(screen)
    os.close(terminal)
    assert (done.returncode, "This output is binary" in done.stderr) == (2, True)


def test_the_progress_bar_names_the_command_and_its_unit():
    write_database("db", raw_datums(2))
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    run_program("caffetools", "compute_image_mean", "db", capture_output=False, stderr=terminal)
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert "compute_image_mean: " in shown
    assert " records/s" in shown


@pytest.mark.parametrize(
    "command",
    [
        "inspect {}/train.tar",
        "copy {}/train-%03d.tar out",
        "convert_imageset . {}/list.txt out",
        "convert_imageset {}/images list.txt out",
        "transform --mean_file {}/mean.npy db out.npy",
        "convert_mnist_data {0}/images {0}/labels out",
        "export_onnx {0}/deploy.prototxt {0}/net.caffemodel out.onnx",
    ],
)
@pytest.mark.parametrize("place", ["https://example.invalid", "s3://bucket"])
def test_a_url_is_named_as_one(cli, command, place):
    write_database("db", raw_datums(2))
    Path("list.txt").write_text("a.jpg 0\n")
    assert "is a URL" in cli(*command.format(place).split(), status=1).err


@pytest.mark.parametrize("command", ["transform", "copy"])
def test_a_database_with_a_files_name_gets_a_warning(cli, command):
    write_database("db", raw_datums(2))
    assert "out.bin will be a database" in cli(command, "db", "out.bin").err
    assert cli(command, "db", "train.v2").err == ""
