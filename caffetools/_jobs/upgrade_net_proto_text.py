"""upgrade_net_proto_text: an old prototxt in today's form."""

import re

from caffetools import proto
from caffetools._base.outputs import file_kind
from caffetools._jobs.job import job
from caffetools._pipeline.upgrading import UpgradeOptions, UpgradeReport, write_upgraded
from caffetools.io._messages import read_proto_text

_PROTOTXT = file_kind("no net's prototxt", rb"[^\0]*?\b(layers?|input)\s*[:{]")


@job(UpgradeOptions)
def upgrade_net_proto_text(options: UpgradeOptions) -> UpgradeReport:
    """Rewrite a prototxt of Caffe's older forms in today's."""
    net = read_proto_text(options.source, proto.NetParameter)
    return write_upgraded(options, net, _PROTOTXT, lambda: _as_caffe_prints(net))


def _as_caffe_prints(net: proto.NetParameter) -> bytes:
    from google.protobuf import text_format

    text = text_format.MessageToString(net, as_utf8=False)
    return re.sub(r"(?<=[0-9])\.0$", "", text, flags=re.MULTILINE).encode()
