"""Giving the standard library back the names that it has dropped since Caffe's day."""

import collections
import collections.abc
import json
import sys
import threading
import time
from typing import Any

import numpy as np


def add_to_standard_library(is_python2: bool) -> None:
    vars(time).setdefault("clock", time.process_time)
    for name in ("Callable", "Iterable", "Mapping", "MutableMapping", "Sequence"):
        vars(collections).setdefault(name, getattr(collections.abc, name))
    if is_python2:
        vars(sys).setdefault("setdefaultencoding", lambda encoding: None)  # it is UTF-8 now
        _let_json_take_numpy_integers()
        _let_threads_take_verbose()


def _let_json_take_numpy_integers() -> None:
    """Under Python 2 an `np.int64`, such as `argmax` gives, was an `int`."""
    encoder: Any = json.JSONEncoder
    refuse = encoder.default
    encoder.default = lambda self, o: int(o) if isinstance(o, np.int64) else refuse(self, o)


def _let_threads_take_verbose() -> None:
    """Subclasses of Thread often pass on this argument, which was for debugging."""
    thread: Any = threading.Thread
    initialise = thread.__init__
    thread.__init__ = lambda *arguments, verbose=None, **others: initialise(*arguments, **others)
