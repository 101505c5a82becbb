"""What this process may use of the machine: cores and open files."""

import contextlib
import math
import os
import resource
import sys
from collections.abc import Iterator
from pathlib import Path

_ENOUGH_FILES = 10_240  # which macOS allows too


def usable_cores(system: Path = Path("/")) -> int:
    """The number of cores in the affinity mask, or fewer under a container's CPU quota."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *map(math.ceil, _cpu_quotas(system))])


def _cpu_quotas(system: Path) -> Iterator[float]:
    """The quotas of our cgroup and those above it. A container may show only the top one."""
    groups = []
    with contextlib.suppress(OSError):
        groups = os.fsdecode((system / "proc/self/cgroup").read_bytes()).splitlines()
    for line in groups:
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for level in (Path(group[1:]), *Path(group[1:]).parents):
            folder = system / "sys/fs/cgroup" / ("cpu" if controllers else "") / level
            with contextlib.suppress(OSError):
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                if quota not in ("max", "-1"):
                    yield int(quota) / int(period)


def allow_many_open_files() -> None:
    """Raise the soft limit, which is often 256 or 1,024, as far as the hard one allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _ENOUGH_FILES if hard == resource.RLIM_INFINITY else min(hard, _ENOUGH_FILES)
    if 0 <= soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def spare_open_files() -> int:
    """How many more this process may open."""
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError):
        soft -= len(os.listdir("/dev/fd"))
    return soft
