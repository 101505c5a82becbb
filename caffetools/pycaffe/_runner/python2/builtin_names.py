"""The built-ins that translated code sees. Libraries keep Python 3's."""

import __future__

import builtins
import functools
import importlib
import importlib.util
import math
import sys
import types
from collections.abc import Sequence
from typing import Any

from caffetools.pycaffe._runner.python2 import arithmetic, methods, syntax

_PIL_MODULES = ("Image", "ImageDraw", "ImageEnhance", "ImageFilter", "ImageFont", "ImageOps")


@functools.cache
def python2_builtins() -> dict[str, Any]:
    helpers = types.SimpleNamespace(
        as_number=arithmetic.as_number,
        divide=arithmetic.divide,
        divide_in_place=arithmetic.divide_in_place,
        Dividing=arithmetic.Dividing,
        old_method=methods.old_method,
    )
    return vars(builtins) | {
        syntax.HELPERS: helpers,
        "__import__": _import,
        "StandardError": Exception,
        "basestring": str,
        "cmp": lambda first, second: int(first > second) - int(first < second),
        "execfile": _execfile,
        "file": open,
        "intern": sys.intern,
        "long": int,
        "reduce": functools.reduce,
        "reload": _reload,
        "round": arithmetic.round_half_away,
        "sorted": methods.sorted_with_cmp,
    }


def _import(
    name: str,
    globals: dict[str, Any] | None = None,
    locals: dict[str, Any] | None = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> types.ModuleType:
    if level == 0 and _is_sibling(name, globals or {}):
        level = 1
    elif level == 0 and name in _PIL_MODULES and importlib.util.find_spec(name) is None:
        # PIL's modules could be imported without their package's name.
        return importlib.import_module(f"PIL.{name}")
    module = builtins.__import__(name, globals, locals, fromlist, level)
    return _math_with_floats() if module is math else module


def _is_sibling(name: str, importer: dict[str, Any]) -> bool:
    """Within a package, Python 2's `import x` looked in that package first."""
    package = importer.get("__package__")
    if not package or importer.get("absolute_import") is __future__.absolute_import:
        return False
    spec = importlib.util.find_spec(f"{package}.{name.partition('.')[0]}")
    return spec is not None and spec.origin is not None  # a plain folder was no package


@functools.cache
def _math_with_floats() -> types.ModuleType:
    """`floor` and `ceil` gave floats, so that a `/` after them did not round down."""
    module = types.ModuleType("math")
    vars(module).update(
        vars(math),
        floor=lambda x: float(math.floor(x) if math.isfinite(x) else x),
        ceil=lambda x: float(math.ceil(x) if math.isfinite(x) else x),
    )
    return module


def _reload(module: types.ModuleType) -> types.ModuleType:
    """Scripts reload `sys` only to reach `setdefaultencoding`."""
    return module if module is sys else importlib.reload(module)


def _execfile(
    path: str, globals: dict[str, Any] | None = None, locals: dict[str, Any] | None = None
) -> None:
    if globals is None:
        caller = sys._getframe(1)
        globals, locals = caller.f_globals, caller.f_locals
    globals.setdefault("__builtins__", python2_builtins())
    exec(syntax.compile_file(path), globals, locals)
