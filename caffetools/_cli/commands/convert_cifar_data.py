from typing import Any

from caffetools._base.wording import counted
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.convert_cifar_data import CifarOptions, convert_cifar_data


@command_of(
    CifarOptions, "SOURCE DIR [BACKEND]", "caffetools convert_cifar_data cifar-10-binary.tar.gz ."
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Convert CIFAR-10's binary version to a training and a test database.

    SOURCE is the download or its unpacked folder. BACKEND is lmdb, the default, or leveldb. The
    names, keys and records are those of Caffe's tool, so the records are RGB.
    """
    report = convert_cifar_data(**flags)
    lines = [f"Wrote {counted(n, 'record')} to {path}." for path, n in report.databases.items()]
    order = "As in Caffe, they are RGB, where other databases are BGR: see copy --swap_channels."
    console.summary(report, [*lines, order])
