"""Preparing this process for an old script, and starting the script."""

import os
import runpy
import sys
import types
from typing import Any

from caffetools import pycaffe
from caffetools.pycaffe import _mode
from caffetools.pycaffe._runner import (
    explain,
    library_names,
    numpy_names,
    opencv_names,
    standard_names,
    windows,
)
from caffetools.pycaffe._runner.notebooks import run_notebook
from caffetools.pycaffe._runner.python2 import builtin_names, imports, syntax


def launch(target: str, *, is_module: bool, is_python2: bool) -> None:
    """Run a script, a notebook or a module as `__main__`. `sys.argv` is already its own."""
    libraries = sys.path if sys.flags.safe_path else sys.path[1:]
    _restore_old_names(is_python2)
    if is_python2:
        syntax.load_fissix()  # before a file beside the script can shadow one that fissix imports
        imports.translate_own_modules(libraries, _folder_of(target, is_module))
        numpy_names.undo_numpy_2()
    with explain.explaining_failure(is_python2, is_module):
        if is_module:
            _run_module(target, is_python2)
        else:
            _run_file(target, is_python2)


def _restore_old_names(is_python2: bool) -> None:
    pycaffe._stand_in_for_caffe()
    _mode.let_cpu_stand_in()
    vars(pycaffe)["set_phase_test"] = lambda: None  # until 2015; a net is now TEST by default
    standard_names.add_to_standard_library(is_python2)
    numpy_names.add_to_numpy()
    opencv_names.add_to_opencv()
    library_names.add_to_libraries()
    if not windows.can_open():
        windows.replace_by_files()


def _folder_of(target: str, is_module: bool) -> str:
    if is_module:
        return os.path.realpath(os.curdir)
    path = os.path.realpath(target)
    return path if os.path.isdir(path) else os.path.dirname(path)


def _run_module(name: str, is_python2: bool) -> None:
    names = None
    if is_python2 and imports.is_translated(name):
        names = {"__builtins__": builtin_names.python2_builtins()}
    runpy.run_module(name, names, run_name="__main__", alter_sys=True)


def _run_file(path: str, is_python2: bool) -> None:
    folder = _folder_of(path, is_module=False)
    if not sys.flags.safe_path:  # as for any script, its folder takes the place of the current one
        sys.path[0] = folder
    if path.lower().endswith(".ipynb"):
        run_notebook(path, _new_main_module(is_python2), is_python2)
    elif is_python2:
        file = os.path.join(path, "__main__.py") if os.path.isdir(path) else path
        exec(syntax.compile_file(file), _new_main_module(is_python2, __file__=file))
    else:
        explain.warn_of_python2_shebang(path)
        runpy.run_path(path, run_name="__main__")


def _new_main_module(is_python2: bool, **names: object) -> dict[str, Any]:
    """Its globals. pickle and multiprocessing look for a script's functions in `__main__`."""
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(names)
    if is_python2:
        vars(module)["__builtins__"] = builtin_names.python2_builtins()
    return vars(module)
