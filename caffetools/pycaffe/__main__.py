"""`python -m caffetools.pycaffe SCRIPT [ARGS]`: run a script of Caffe or of OpenCV 4 unchanged."""

import gc
import os
import sys

from caffetools.pycaffe._runner.explain import CannotRun, print_traceback

_USAGE = """\
usage: python -m caffetools.pycaffe [--python2] SCRIPT [ARGS]
       python -m caffetools.pycaffe [--python2] NOTEBOOK.ipynb
       python -m caffetools.pycaffe [--python2] -m MODULE [ARGS]
"""
_HELP = f"""{_USAGE}
Runs a script in which `import caffe` and `cv2.dnn.readNetFromCaffe` are those of caffetools.

  --python2  The script and its own modules are Python 2. No file is changed.

Example:
  python -m caffetools.pycaffe --python2 classify.py cat.jpg scores.npy
"""


def main(arguments: list[str]) -> int:
    arguments = list(arguments)
    is_python2 = _take_flag(arguments, "--python2")
    if arguments[:1] in (["-h"], ["--help"]):
        sys.stdout.write(_HELP)
        return 0
    is_module = _take_flag(arguments, "-m")
    if not arguments:
        sys.stderr.write(_USAGE)
        return 2
    target = arguments[0]
    if not is_module and not os.path.exists(target):
        problem = "is not an option" if target.startswith("-") else "does not exist"
        sys.stderr.write(f"error: {target} {problem}.\n{_USAGE}")
        return 2
    sys.argv = arguments
    # Imports make many objects and no garbage, and a short script is mostly imports.
    gc.disable()
    from caffetools.pycaffe._runner.launch import launch  # heavy: NumPy and OpenCV

    gc.freeze()
    gc.enable()
    try:
        launch(target, is_module=is_module, is_python2=is_python2)
    except CannotRun as error:
        sys.stderr.write(f"error: {error}\n")
        return 1
    except Exception as error:
        print_traceback(error)
        return 1
    return 0


def _take_flag(arguments: list[str], flag: str) -> bool:
    """Only a leading flag is ours: what follows the script's name belongs to the script."""
    if arguments[:1] != [flag]:
        return False
    del arguments[0]
    return True


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
