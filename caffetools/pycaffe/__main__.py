"""`python -m caffetools.pycaffe SCRIPT [ARGS]`: run a script of Caffe or of OpenCV 4 unchanged."""

import gc
import importlib
import os
import runpy
import sys

from caffetools import pycaffe
from caffetools.pycaffe._opencv_names import add_to_opencv

_USAGE = """usage: python -m caffetools.pycaffe SCRIPT [ARGS]
       python -m caffetools.pycaffe -m MODULE [ARGS]

Runs a script in which `import caffe` and `cv2.dnn.readNetFromCaffe` are those of caffetools."""


def main(arguments: list[str]) -> int:
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[1:] if is_module else arguments
    if arguments[:1] in (["-h"], ["--help"]):
        sys.stdout.write(f"{_USAGE}\n")
        return 0
    if not sys.argv or not (is_module or os.path.exists(sys.argv[0])):
        problem = f"error: {sys.argv[0]} does not exist.\n" if sys.argv else ""
        sys.stderr.write(f"{problem}{_USAGE}\n")
        return 2
    pycaffe._stand_in_for_caffe()
    # Imports make many objects and no garbage, and a short script is mostly imports.
    gc.disable()
    add_to_opencv()
    importlib.import_module("caffetools._nets.runner")
    gc.freeze()
    gc.enable()
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return 0
    if not sys.flags.safe_path:  # as for any script, its folder takes the place of the current one
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
