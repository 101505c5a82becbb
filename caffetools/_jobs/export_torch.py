"""export_torch: a trained net as Python source and weights that need only PyTorch."""

import dataclasses
import io
import os
from collections.abc import Sequence

from caffetools._base.extras import require
from caffetools._base.options import Options, flag, whole_numbers
from caffetools._base.outputs import ANY_FILE, Outputs, check_place
from caffetools._base.reports import Report
from caffetools._base.types import StrPath
from caffetools._jobs.job import job
from caffetools.errors import CaffeToolsError

# People edit the source and tune the weights, so not even our own files are replaced unasked.
_EDITABLE = dataclasses.replace(ANY_FILE, is_dataset=True)


@dataclasses.dataclass
class TorchOptions(Options):
    model_def: StrPath
    weights: StrPath
    out_dir: StrPath
    _: dataclasses.KW_ONLY
    outputs: Sequence[str] | None = flag(
        None, "Return this blob in place of the net's outputs. Repeat it for several.", "BLOB"
    )
    images_dim: Sequence[int] | None = flag(
        None, "The input's size, for a training prototxt that does not state it.", "H,W"
    )
    overwrite: bool = False


@dataclasses.dataclass
class TorchReport(Report):
    model_file: str
    weights_file: str
    inputs: dict[str, list[int]]  # the shapes for the prototxt's own input
    outputs: dict[str, list[int | None]]  # None for a size that depends on the values
    stops_before: list[str]  # a detector's last layers, which have no gradient


@job(TorchOptions)
def export_torch(options: TorchOptions) -> TorchReport:
    """Save a trained net as a readable model.py and its weights, which need only PyTorch."""
    size = options.images_dim
    images_dim = None if size is None else whole_numbers("images_dim", size, 2)
    check_place(options.out_dir, dataclasses.replace(_EDITABLE, is_folder=True))
    if os.path.isfile(options.out_dir):
        raise CaffeToolsError(f"{options.out_dir} is a file. Name a folder for the two files.")
    torch = require("torch", "torch")
    from caffetools._nets.pytorch.convert import convert
    from caffetools._nets.pytorch.source import MODEL_FILE, WEIGHTS_FILE, model_source

    blobs = options.outputs or None
    converted = convert(options.model_def, options.weights, blobs, images_dim, allow_unset=False)
    state = io.BytesIO()  # PyTorch would report a full disk as a fault of its own
    torch.save(converted.net.state_dict(), state)
    paths = [os.path.join(options.out_dir, name) for name in (MODEL_FILE, WEIGHTS_FILE)]
    with Outputs(*options.inputs, overwrite=options.overwrite) as outputs:
        outputs.open(paths[0], _EDITABLE).write(model_source(converted).encode())
        outputs.open(paths[1], _EDITABLE).write(state.getbuffer())
        outputs.publish()
    net, graph = converted.net, converted.graph
    ends = {blob: graph.blobs[blob] for blob in net.outputs}
    return TorchReport(
        model_file=paths[0],
        weights_file=paths[1],
        inputs={blob: list(graph.inputs[blob].shape) for blob in net.inputs},
        outputs={
            blob: [None if axis == end.ragged else size for axis, size in enumerate(end.shape)]
            for blob, end in ends.items()
        },
        stops_before=converted.stops_before,
    )
