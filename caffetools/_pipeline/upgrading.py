"""What the commands that upgrade a prototxt and a caffemodel share."""

import dataclasses
from collections.abc import Callable

from caffetools import proto
from caffetools._base.options import Options
from caffetools._base.outputs import Kind, Outputs
from caffetools._base.reports import Report
from caffetools._base.types import StrPath
from caffetools._nets.upgrade import upgrade_net
from caffetools.errors import FormatError


@dataclasses.dataclass
class UpgradeOptions(Options):
    source: StrPath
    output: StrPath
    _: dataclasses.KW_ONLY
    overwrite: bool = False


@dataclasses.dataclass
class UpgradeReport(Report):
    layers: int
    upgraded: list[str]  # the old forms that it had


def write_upgraded(
    options: UpgradeOptions, net: proto.NetParameter, kind: Kind, serialize: Callable[[], bytes]
) -> UpgradeReport:
    try:
        forms = upgrade_net(net)
    except FormatError as error:
        raise FormatError(f"{options.source}: {error}.") from None
    if not net.layer:
        raise FormatError(f"{options.source} is no net: it has no layers.")
    # As with Caffe's tool, a file may be upgraded in its place: it is replaced whole or not at all.
    with Outputs(overwrite=options.overwrite) as outputs:
        outputs.open(options.output, kind).write(serialize())
        outputs.publish()
    return UpgradeReport(len(net.layer), forms)
