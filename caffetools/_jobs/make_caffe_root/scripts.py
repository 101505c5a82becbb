"""The small scripts that stand in for Caffe's executables and for its Python package."""

import hashlib
import shlex
import sys
from pathlib import Path

# Caffe's Makefile builds NAME.bin, and links the tools as NAME too.
TOOLS = {
    "build/tools": (
        *("convert_imageset", "compute_image_mean", "extract_features"),
        *("upgrade_net_proto_text", "upgrade_net_proto_binary"),
        *("convert_annoset", "create_label_map", "get_image_size"),
    ),
    "build/examples/mnist": ("convert_mnist_data",),
    "build/examples/cifar10": ("convert_cifar_data",),
    "build/examples/siamese": ("convert_mnist_siamese_data",),
}
_MARK = b"# Made by caffetools make_caffe_root, which replaces it unless it was edited: "
_LONGEST_SCRIPT = 1 << 16

CAFFE_PACKAGE = """\
# `import caffe` gives caffetools.pycaffe.
try:
    from caffetools import pycaffe
except ImportError as error:
    raise ImportError(
        "This caffe leads to caffetools, which this Python cannot import (%s). "
        "Export the PATH that `caffetools make_caffe_root` prints." % error
    )

pycaffe._stand_in_for_caffe()
"""

# Python imports this at its start. Any Python that has our PYTHONPATH does, also Python 2.
SITECUSTOMIZE = """\
# Scripts put the checkout's own python/caffe first on sys.path, but that is not built.
import os
import sys

if sys.version_info[0] >= 3:
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    here = os.path.dirname(os.path.realpath(__file__))

    class CaffeFinder:
        @staticmethod
        def find_spec(name, path=None, target=None):
            return PathFinder.find_spec(name, [here]) if name == "caffe" else None

    sys.meta_path.insert(0, CaffeFinder)

    # This file hides any other of its name, such as a distribution's.
    folders = [os.path.realpath(folder) for folder in sys.path]
    later = folders[folders.index(here) :]
    hidden = PathFinder.find_spec("sitecustomize", [f for f in later if f != here])
    if hidden and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))
"""


def tool(name: str) -> str:
    """-P keeps the working folder off sys.path, as for an installed executable."""
    program = f"from caffetools._cli.gflags import {name}; {name}()"
    return f'#!/bin/sh\nexec {shlex.join([sys.executable, "-P", "-c", program])} "$@"\n'


def python(package_folder: Path) -> str:
    """The Python that has caffetools. It finds `caffe` also if a script has reset PYTHONPATH."""
    return (
        "#!/bin/sh\n"
        f"export PYTHONPATH={in_front_of('PYTHONPATH', package_folder)}\n"
        f'exec {shlex.quote(sys.executable)} "$@"\n'
    )


def in_front_of(variable: str, folder: Path) -> str:
    """Shell text for a search path. An empty entry would stand for the working folder."""
    return f'{shlex.quote(str(folder))}"${{{variable}:+:${variable}}}"'


def signed(script: str) -> bytes:
    """With a last line that holds the hash of the others."""
    return _with_signature(script.encode(errors="surrogateescape"))


def is_ours(path: Path) -> bool:
    """Whether any release wrote this file, and nobody has edited it since."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        content = file.read(_LONGEST_SCRIPT)
    return content == _with_signature(content.rpartition(_MARK)[0])


def _with_signature(content: bytes) -> bytes:
    return content + _MARK + hashlib.sha256(content).hexdigest()[:16].encode() + b"\n"
