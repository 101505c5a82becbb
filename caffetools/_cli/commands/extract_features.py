from typing import Any

from caffetools._base.wording import counted, shape_text
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.extract_features import FeatureOptions, extract_features


@command_of(
    FeatureOptions,
    "WEIGHTS MODEL_DEF BLOBS DBS BATCHES [BACKEND] [CPU|GPU] [DEVICE]",
    "caffetools extract_features net.caffemodel train_val.prototxt pool,fc pool_db,fc_db 2 lmdb",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Store a net's blobs for the images of its own data layer.

    BLOBS and DBS are lists with commas: each blob goes to its database, as float records. The net
    runs BATCHES times in the TEST phase, and starts over at the end of its source, as in Caffe.
    BACKEND is lmdb or leveldb. Needs the extra `classify`.
    """
    report = extract_features(**flags)
    lines = (
        f"Wrote {each.database}: {counted(each.count, 'record')} of {shape_text(each.shape or ())}."
        for each in report.features
    )
    console.summary(report, lines)
