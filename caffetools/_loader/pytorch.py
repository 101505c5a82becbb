"""Handing records to torchvision's transforms. PyTorch is imported only where it is in use."""

import importlib
from typing import Any

import cv2
import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import shape_text
from caffetools._transforms.arrays import dense_image
from caffetools.errors import FormatError

_TO_RGB = {1: cv2.COLOR_GRAY2RGB, 3: cv2.COLOR_BGR2RGB, 4: cv2.COLOR_BGRA2RGB}
_HEIGHT_FIRST = {"ToTensor", "ToImage", "ToPILImage", "to_tensor", "to_image"}
_STILL = {
    *("ToTensor", "PILToTensor", "to_tensor", "pil_to_tensor", "ConvertImageDtype"),
    *("Normalize", "ColorJitter", "Grayscale", "RandomGrayscale", "GaussianBlur"),
}


def pil_image(planes: Array, is_gray: bool) -> Any:
    from PIL import Image

    if planes.dtype != np.uint8 or len(planes) not in _TO_RGB:
        raise FormatError(
            f"it holds {shape_text(planes.shape)} values of {planes.dtype}, but as_pil needs 1, 3 "
            "or 4 channels of bytes"
        )
    image = Image.fromarray(cv2.cvtColor(dense_image(planes), _TO_RGB[len(planes)]))
    return image.convert("L") if is_gray else image


def _steps(transform: Any) -> list[str]:
    """The names of a torchvision transform's steps, with "" for anything else."""
    if not str(getattr(transform, "__module__", "")).startswith("torchvision."):
        return [""]
    if (name := getattr(transform, "__name__", type(transform).__name__)) == "Compose":
        return [step for inner in transform.transforms for step in _steps(inner)]
    return [name]


def misreads_planes(transform: object) -> bool:
    """Whether it would take a C×H×W array for H×W×C."""
    return bool(_HEIGHT_FIRST.intersection(_steps(transform)[:1]))


def leaves_pixels_in_place(transform: object) -> bool:
    return _STILL.issuperset(_steps(transform))


def moves_targets(transform: object) -> bool:
    """Whether it is one of torchvision's v2 transforms, which take an image with its target."""
    modules = (kind.__module__ for kind in type(transform).__mro__)
    return any(module.startswith("torchvision.transforms.v2") for module in modules)


def transform_pair(transform: Any, image: Any, target: Array | dict[str, Array]) -> tuple[Any, Any]:
    """A v2 transform moves only those targets that have its own types."""
    torch, types = map(importlib.import_module, ("torch", "torchvision.tv_tensors"))
    if not isinstance(target, dict):
        image, mask = transform(image, types.Mask(target))
        return image, mask
    tensors = {name: torch.from_numpy(values) for name, values in target.items()}
    size = (image.height, image.width)
    tensors["boxes"] = types.BoundingBoxes(tensors["boxes"], format="XYXY", canvas_size=size)
    image, tensors = transform(image, tensors)
    if len(tensors["difficult"]) != len(tensors["boxes"]):  # a step has removed boxes and labels
        del tensors["difficult"]
    return image, tensors


def collate(items: list[tuple[Any, Any]]) -> tuple[list[Any], list[Any]]:
    tensors = importlib.import_module("torch.utils.data").default_convert(items)
    return [image for image, _ in tensors], [target for _, target in tensors]
