"""to_torch and save_caffemodel: a Caffe net as a PyTorch module, and its weights back."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from caffetools._base.extras import require
from caffetools._base.options import whole_numbers
from caffetools._base.types import StrPath
from caffetools._nets.caffemodel import write_caffemodel
from caffetools.errors import OptionError

if TYPE_CHECKING:
    from torch import nn


def to_torch(
    model_def: StrPath,
    weights: StrPath | None = None,
    *,
    outputs: str | Iterable[str] | None = None,
    images_dim: Sequence[int] | None = None,
) -> "nn.Module":
    """A deploy or training prototxt as a `torch.nn.Module`, in eval mode.

    It returns the net's outputs, or the blobs in `outputs`. Fillers give the weights that the
    caffemodel lacks. `images_dim` is the input's size, for a data layer that does not state it.
    """
    require("torch", "torch")
    from caffetools._nets.pytorch.convert import convert

    size = None if images_dim is None else whole_numbers("images_dim", images_dim, 2)
    return convert(model_def, weights, outputs, size, allow_unset=True).net


def save_caffemodel(module: "nn.Module", path: StrPath) -> None:
    """Write the weights of a module from `to_torch`, or of a wrapper that holds one."""
    torch = require("torch", "torch")
    from caffetools._nets.pytorch.net import CaffeNet
    from caffetools._nets.pytorch.saving import present_layers

    inside = module.modules() if isinstance(module, torch.nn.Module) else ()
    nets = [each for each in inside if isinstance(each, CaffeNet)]
    if len(nets) != 1:
        raise OptionError(
            f"save_caffemodel takes a module that holds one net from to_torch, and this "
            f"{type(module).__name__} holds {len(nets) or 'none'}. For other weights, such as an "
            "exported net's, call to_torch(model_def) and load_state_dict first."
        )
    saved = nets[0]._saved
    write_caffemodel(path, saved.name, present_layers(nets[0], saved), saved.prototxt)
