from typing import Any

from caffetools._cli.commands.upgrade_net_proto_text import summarise_upgrade
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.upgrade_net_proto_binary import upgrade_net_proto_binary
from caffetools._pipeline.upgrading import UpgradeOptions


@command_of(
    UpgradeOptions,
    "IN OUT",
    "caffetools upgrade_net_proto_binary net.caffemodel upgraded.caffemodel",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Rewrite a caffemodel of Caffe's older forms in today's."""
    summarise_upgrade(console, upgrade_net_proto_binary(**flags), flags["output"])
