"""upgrade_net_proto_text: an old prototxt in today's form."""

import dataclasses
import re
from collections.abc import Callable

from caffetools import proto
from caffetools._base.options import Options
from caffetools._base.outputs import Kind, Outputs, file_kind
from caffetools._base.reports import Report
from caffetools._base.types import StrPath
from caffetools._jobs.job import job
from caffetools._nets.upgrade import upgrade_net
from caffetools.errors import FormatError
from caffetools.io._messages import read_proto_text

_PROTOTXT = file_kind("no net's prototxt", rb"[^\0]*?\b(layers?|input)\s*[:{]")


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


@job(UpgradeOptions)
def upgrade_net_proto_text(options: UpgradeOptions) -> UpgradeReport:
    """Rewrite a prototxt of Caffe's older forms in today's."""
    net = read_proto_text(options.source, proto.NetParameter)
    return write_upgraded(options, net, _PROTOTXT, lambda: _as_caffe_prints(net))


def _as_caffe_prints(net: proto.NetParameter) -> bytes:
    from google.protobuf import text_format

    text = text_format.MessageToString(net, as_utf8=False)
    return re.sub(r"(?<=[0-9])\.0$", "", text, flags=re.MULTILINE).encode()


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
