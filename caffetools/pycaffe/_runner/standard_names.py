"""Giving the standard library back the names that it has dropped since Caffe's day."""

import collections
import collections.abc
import sys
import time


def add_to_standard_library(is_python2: bool) -> None:
    vars(time).setdefault("clock", time.process_time)
    for name in ("Callable", "Iterable", "Mapping", "MutableMapping", "Sequence"):
        vars(collections).setdefault(name, getattr(collections.abc, name))
    if is_python2:
        vars(sys).setdefault("setdefaultencoding", lambda encoding: None)  # it is UTF-8 now
