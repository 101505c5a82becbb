"""Python 2 source as a Python 3 syntax tree that does the same."""

import ast
import functools
import io
import tokenize
from types import CodeType
from typing import Any

from caffetools._base.extras import require
from caffetools.errors import CaffeToolsError
from caffetools.pycaffe._runner.explain import CannotRun
from caffetools.pycaffe._runner.python2.methods import OLD_METHODS

HELPERS = "__python2__"  # the built-in through which translated code reaches its helpers

# The others guess wrong, as at `cursor.next()`, `np.sort(a)` and a variable named `long`, or add
# lines, which would shift a traceback's. `builtin_names` and `methods` do their work as it runs.
_FIXERS = """
    apply buffer dict except exec filter funcattrs getcwdu has_key imports imports2 input itertools
    itertools_imports map metaclass methodattrs ne nonzero numliterals paren print raise raw_input
    renames repr sys_exc throw tuple_params types unicode urllib xrange xreadlines zip
"""
_RENAMED_METHODS = {
    "next": "__next__",
    "__div__": "__truediv__",
    "__idiv__": "__itruediv__",
    "__rdiv__": "__rtruediv__",
}


@functools.cache
def load_fissix() -> Any:
    try:
        refactor = require("fissix.refactor", "python2")
    except CaffeToolsError as error:
        raise CannotRun(str(error)) from None
    return refactor.RefactoringTool([f"fissix.fixes.fix_{name}" for name in _FIXERS.split()])


def compile_file(path: str) -> CodeType:
    with open(path, "rb") as file:
        content = file.read()
    # Python 2 let any bytes pass in a comment, and Python 3 looks for the encoding in UTF-8 only.
    readable = io.BytesIO(content.decode("utf-8", "replace").encode())
    encoding, _ = tokenize.detect_encoding(readable.readline)
    text = io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace").read()
    return compile(parse(text, path), path, "exec", dont_inherit=True)


def parse(text: str, filename: str) -> ast.Module:
    """Text that only Python 3 can read stays as it is, since Python 2 never ran it."""
    from fissix.pgen2.parse import ParseError
    from fissix.pgen2.tokenize import TokenError

    try:
        tree = load_fissix().refactor_string(text + "\n", filename)
    except (ParseError, TokenError, IndentationError) as python2_error:
        try:
            return ast.parse(text, filename)
        except SyntaxError:
            raise _syntax_error(python2_error, text, filename) from None
    _expand_tabs(tree)
    module = ast.parse(str(tree), filename)
    _Python2Meaning(true_division="division" in tree.future_features).visit(module)
    return ast.fix_missing_locations(module)


def _syntax_error(error: Any, text: str, filename: str) -> SyntaxError:
    """Where Python 2's parser stopped. Python 3's would blame the first print statement."""
    if isinstance(error, SyntaxError):
        line, column = error.lineno or 1, error.offset or 0
    else:
        line, column = error.context[1] if hasattr(error, "context") else error.args[1]
    lines = text.split("\n")
    line = min(line, len(lines))
    return SyntaxError("invalid syntax for Python 2", (filename, line, column + 1, lines[line - 1]))


def _expand_tabs(tree: Any) -> None:
    """A tab went to the next multiple of eight columns. Those within strings stay."""
    for leaf in tree.leaves():
        leaf.prefix = leaf.prefix.expandtabs(8)
        if leaf.value.isspace():  # the indentation that opens a block
            leaf.value = leaf.value.expandtabs(8)


class _Python2Meaning(ast.NodeTransformer):
    """Mends what Python 3 can parse, but would do otherwise."""

    def __init__(self, true_division: bool) -> None:
        self._true_division = true_division

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not self._is_classic(node.op):
            return node
        return _helper_call(node, "divide", node.left, node.right)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if not self._is_classic(node.op):
            return node
        target = node.target
        if isinstance(target, ast.Name):
            dividend = ast.copy_location(ast.Name(target.id, ast.Load()), target)
            quotient = _helper_call(node, "divide_in_place", dividend, node.value)
            return ast.copy_location(ast.Assign([target], quotient), node)
        target.value = _helper_call(target, "Dividing", target.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Attribute(owner, name)) if name in OLD_METHODS:
                node.func = _helper_call(node.func, "old_method", owner, ast.Constant(name))
            case ast.Call(ast.Name("float" | "int"), [value]) if not isinstance(value, ast.Starred):
                node.args = [_helper_call(value, "as_number", value)]
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self.generic_visit(node)
        methods = {part.name for part in node.body if isinstance(part, ast.FunctionDef)}
        for old, new in _RENAMED_METHODS.items():
            if old in methods and new not in methods:
                node.body.append(
                    ast.Assign([ast.Name(new, ast.Store())], ast.Name(old, ast.Load()))
                )
        return node

    def _is_classic(self, operator: ast.operator) -> bool:
        return isinstance(operator, ast.Div) and not self._true_division


def _helper_call(place: ast.AST, name: str, *arguments: ast.expr) -> ast.Call:
    helper = ast.Attribute(ast.Name(HELPERS, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(helper, list(arguments), []), place)
