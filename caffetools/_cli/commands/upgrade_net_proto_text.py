from typing import Any

from caffetools._base.wording import counted, first_few
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.upgrade_net_proto_text import upgrade_net_proto_text
from caffetools._pipeline.upgrading import UpgradeOptions, UpgradeReport


@command_of(
    UpgradeOptions, "IN OUT", "caffetools upgrade_net_proto_text deploy.prototxt upgraded.prototxt"
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Rewrite a prototxt of Caffe's older forms in today's.

    Those are V0 and V1 `layers`, and `input` fields. Comments are not kept.
    """
    summarise_upgrade(console, upgrade_net_proto_text(**flags), flags["output"])


def summarise_upgrade(console: Console, report: UpgradeReport, output: str) -> None:
    change = f"upgraded from {first_few(report.upgraded)}" if report.upgraded else "as it was"
    console.summary(report, [f"Wrote {output}: {counted(report.layers, 'layer')}, {change}."])
