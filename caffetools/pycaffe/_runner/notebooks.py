"""Running the code cells of a Jupyter notebook, from the first to the last."""

import ast
import functools
import json
import linecache
import os
import re
import shlex
from collections.abc import Callable
from typing import Any, NamedTuple

from caffetools.pycaffe._runner.explain import CannotRun, warn_of_python2
from caffetools.pycaffe._runner.python2 import syntax

_IPYTHON_LINE = re.compile(r"(?P<indent>\s*)(?P<name>!|%{1,2}\w+)\s*(?P<rest>.*)")
_FUTURE_IMPORT = re.compile(r"^from __future__ import ([\w, ]+)", re.MULTILINE)
_FOR_DISPLAY = {"%matplotlib", "%config", "%load_ext", "%reload_ext", "%autoreload", "%%time"}
_PYLAB = "import numpy, matplotlib; from matplotlib import pyplot; from pylab import *"

Parser = Callable[[str, str], ast.Module]


class _Notebook(NamedTuple):
    cells: list[str]
    says_python2: bool


def run_notebook(path: str, names: dict[str, Any], is_python2: bool) -> None:
    """Every cell is parsed before the first runs. As in Jupyter, they run in its folder."""
    notebook = _read(path)
    features: set[str] = set()
    parse: Parser = functools.partial(_parse_python2, features) if is_python2 else ast.parse
    parsed = {}
    for number, cell in enumerate(notebook.cells, 1):
        for imported in _FUTURE_IMPORT.findall(cell):
            features.update(imported.replace(",", " ").split())
        label = f"{path} [cell {number}]"
        parsed[label] = _parse_cell(cell, label, parse, path)
        linecache.cache[label] = len(cell), None, cell.splitlines(True), label  # for tracebacks
    if notebook.says_python2 and not is_python2:
        warn_of_python2(path)
    os.chdir(os.path.dirname(os.path.abspath(path)))
    names["display"] = print
    for label, module in parsed.items():
        for statement in module.body:
            if statement is module.body[-1] and isinstance(statement, ast.Expr):  # it is shown
                code = compile(ast.Interactive([statement]), label, "single")
            else:
                code = compile(ast.Module([statement], []), label, "exec")
            exec(code, names)


def _read(path: str) -> _Notebook:
    try:
        with open(path, "rb") as file:
            content = json.load(file)
        if "worksheets" in content:  # the format before 2015
            cells = [cell for sheet in content["worksheets"] for cell in sheet["cells"]]
        else:
            cells = content["cells"]
        code = [
            "".join(cell.get("source") or cell.get("input", ""))
            for cell in cells
            if cell["cell_type"] == "code"
        ]
        version = content.get("metadata", {}).get("language_info", {}).get("version", "")
        return _Notebook(code, version.startswith("2."))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise CannotRun(
            f"{path} is not a Jupyter notebook, which is JSON with a list of cells. If you saved "
            "it from a web page, download the raw file."
        ) from None


def _parse_python2(features: set[str], cell: str, label: str) -> ast.Module:
    """What one cell imports from `__future__` holds for those after it."""
    if not features:
        return syntax.parse(cell, label)
    try:
        module = syntax.parse(f"from __future__ import {', '.join(features)}\n{cell}", label)
    except SyntaxError as error:
        error.lineno = (error.lineno or 2) - 1
        raise
    del module.body[0]
    return ast.increment_lineno(module, -1)


def _parse_cell(cell: str, label: str, parse: Parser, path: str) -> ast.Module:
    """Only a line that the parser stops at is IPython's: `%` may also continue an expression."""
    lines = cell.replace("\r\n", "\n").split("\n")
    while True:
        try:
            return parse("\n".join(lines), label)
        except SyntaxError as error:
            index = min(error.lineno or 1, len(lines)) - 1
            line = _IPYTHON_LINE.fullmatch(lines[index])
            if line is None:
                raise
        statement = _as_python(line["name"], line["rest"])
        if statement is None:
            raise CannotRun(
                f"{label} needs IPython for '{line[0].strip()}'. Run: pip install ipython nbformat "
                f"&& python -m caffetools.pycaffe -m IPython {shlex.quote(path)}"
            )
        lines[index] = line["indent"] + statement


def _as_python(name: str, rest: str) -> str | None:
    """What an IPython command does, or None if only IPython can tell."""
    if name in _FOR_DISPLAY:
        return "pass"
    if name == "%pylab":
        return _PYLAB
    if name in ("%time", "%timeit"):
        return re.sub(r"^(-[nr] ?\d+ +)*", "", rest) or "pass"
    if re.search(r"[${]", rest):  # IPython would put the notebook's variables in
        return None
    if name == "!":
        return f"_ = __import__('subprocess').call({rest!r}, shell=True)"
    if name == "%cd" and re.fullmatch(r"[\w./]\S*", rest):
        return f"__import__('os').chdir({rest!r})"
    return None
