"""upgrade_net_proto_binary: an old caffemodel in today's form."""

import contextlib

from caffetools import proto
from caffetools._base.outputs import Kind
from caffetools._base.staging import Stage
from caffetools._jobs.job import job
from caffetools._pipeline.upgrading import UpgradeOptions, UpgradeReport, write_upgraded
from caffetools.errors import FormatError
from caffetools.io._messages import read_proto_binary


def _is_caffemodel(stage: Stage) -> bool:
    with contextlib.suppress(FormatError):
        net = read_proto_binary(stage.target, proto.NetParameter)
        return bool(net.layer or net.layers)
    return False


@job(UpgradeOptions)
def upgrade_net_proto_binary(options: UpgradeOptions) -> UpgradeReport:
    """Rewrite a caffemodel of Caffe's older forms in today's."""
    net = read_proto_binary(options.source, proto.NetParameter)
    return write_upgraded(
        options, net, Kind("no caffemodel", _is_caffemodel), net.SerializeToString
    )
