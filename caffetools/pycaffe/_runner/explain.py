"""Saying why an old script stopped, where its age is the likely cause."""

import contextlib
import os
import re
import shlex
import sys
import traceback
from collections.abc import Iterator

from caffetools._base.wording import log
from caffetools.errors import CaffeToolsError

_PYTHON2_SYNTAX = re.compile(
    r"""
    \b(print|exec)\b(?!\s*[(=.,)])      # the statements
    | \bexcept\b.*,\s*[\w.]+\s*:        # except ValueError, error:
    | \braise\s+[\w.]+\s*,              # raise ValueError, "text"
    | \b(0\d+|\d+[lL]|0x[\da-f]+L)\b    # 0755 and 1L
    | \bur["'] | <> | `
    | \blambda\s*\( | \bdef\s.*[(,]\s*\(  # a tuple as a parameter
    """,
    re.VERBOSE,
)
# Built-ins, modules and attributes that only Python 2 has.
_PYTHON2_NAMES = {
    *("basestring", "cmp", "execfile", "long", "raw_input", "reduce", "reload", "unicode"),
    *("xrange", "ConfigParser", "Queue", "StringIO", "Tkinter", "cPickle", "cStringIO"),
    *("urllib2", "has_key", "iteritems", "iterkeys", "itervalues", "maxint"),
}
_RUNNERS_FILES = (os.path.dirname(os.path.dirname(__file__)), "<frozen runpy>")
_STR_AS_BYTES = (
    "Python 2's str also held bytes, which --python2 cannot mend. Open binary files with 'rb' or "
    "'wb', and use io.BytesIO for their contents."
)
_OPENCV_4 = (
    "If OpenCV 4 had this, go back to that version, with which caffetools works too: "
    "pip install 'opencv-python-headless<5', or 'opencv-python<5' if you have that package."
)


class CannotRun(CaffeToolsError):
    """The script cannot start. It is told in a sentence, where its own errors get a traceback."""


def command_with(*options: str) -> str:
    """The user's command line, with more options before the script's name."""
    return shlex.join(["python", "-m", "caffetools.pycaffe", *options, *sys.argv])


@contextlib.contextmanager
def explaining_failure(is_python2: bool, is_module: bool) -> Iterator[None]:
    """Add a remedy to the errors that have one."""
    command = command_with("--python2", *(["-m"] if is_module else []))
    try:
        yield
    except SyntaxError as error:
        if is_python2 or not _is_python2_syntax(error):
            raise
        raise CannotRun(
            f"{error.filename}:{error.lineno} is Python 2 ({error.msg}). Run it with: {command}"
        ) from None
    except (AttributeError, ImportError, NameError) as error:
        if _is_missing_from_opencv_5(error):
            error.add_note(_OPENCV_4)
        elif error.name in _PYTHON2_NAMES and not is_python2:
            error.add_note(f"This looks like Python 2. Run it with: {command}")
        raise
    except UnicodeDecodeError as error:
        if is_python2:
            error.add_note(_STR_AS_BYTES)
        raise


def print_traceback(error: Exception) -> None:
    """As Python prints it for a script that it runs itself: without the runner's own frames."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_RUNNERS_FILES):
        frames = frames.tb_next
    error.__traceback__ = frames
    if sys.excepthook is sys.__excepthook__:
        traceback.print_exception(error)  # unlike the hook, this finds a notebook's lines
    else:
        sys.excepthook(type(error), error, frames)


def warn_of_python2_shebang(path: str) -> None:
    """Such a script may run to its end under Python 3, with other results from `/`."""
    if not os.path.isfile(path):  # a folder, or a pipe that can be read only once
        return
    with open(path, "rb") as file:
        first_line = file.readline(200)
    if re.match(rb"#!.*\bpython2", first_line):
        warn_of_python2(path)


def warn_of_python2(path: str) -> None:
    log.warning(
        "%s says that it is Python 2, where / and round give other results. Add --python2 before "
        "its name to get those.",
        path,
    )


def _is_python2_syntax(error: SyntaxError) -> bool:
    if isinstance(error, IndentationError):  # Python 2 let tabs and spaces mix
        return isinstance(error, TabError) or "\t" in (error.text or "")
    return bool(_PYTHON2_SYNTAX.search(error.text or ""))


def _is_missing_from_opencv_5(error: Exception) -> bool:
    cv2 = sys.modules["cv2"]
    if not isinstance(error, AttributeError) or cv2.__version__.startswith("4."):
        return False
    return error.obj is cv2 or error.obj is cv2.dnn
