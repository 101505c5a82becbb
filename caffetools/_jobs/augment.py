"""augment: the tensors that MXNet's CreateAugmenter makes of a dataset."""

import dataclasses
from collections.abc import Sequence

from caffetools._base.options import flag
from caffetools._base.types import StrPath
from caffetools._jobs.job import job
from caffetools._pipeline.tensors import TensorOptions, TensorReport, write_tensors
from caffetools._transforms.augmenter import create_augmenter


@dataclasses.dataclass(kw_only=True)
class _Steps:
    """The arguments of create_augmenter."""

    data_shape: Sequence[int] = flag((3, 224, 224), "The shape of each result.", "C,H,W")
    resize: int = flag(0, "First resize the shorter side to N.")
    inter_method: int = flag(
        2, "0 nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos, 9 by direction, 10 at random."
    )
    rand_crop: bool = flag(False, "Crop at a random place, not the centre.")
    rand_resize: bool = flag(False, "Crop a random area and aspect, and resize it.")
    min_area: float = flag(0.3, "The least share of the image that --rand_resize keeps.")
    rand_mirror: bool = flag(False, "Mirror half of the images.")
    brightness: float = flag(0, "Scale the brightness by 1-F to 1+F.")
    contrast: float = flag(0, "Scale the contrast by 1-F to 1+F.")
    saturation: float = flag(0, "Scale the saturation by 1-F to 1+F.")
    hue: float = flag(0, "Turn the hue by up to F×180 degrees.")
    pca_noise: float = flag(0, "Add lighting noise of this deviation.")
    rand_gray: float = flag(0, "Turn this share of the images gray.")
    mean: Sequence[float] | float | str | None = flag(
        None, "Subtract one value, or one for each channel.", "R,G,B|imagenet"
    )
    std: Sequence[float] | float | str | None = flag(
        None, "Then divide by these.", "R,G,B|imagenet"
    )
    stats: StrPath | None = flag(
        None, "Take mean, std and colour eigenvalues from compute_image_mean's JSON."
    )


@dataclasses.dataclass(kw_only=True)
class AugmentOptions(TensorOptions, _Steps):
    copies: int = flag(1, "Results for each image.")


@job(AugmentOptions)
def augment(options: AugmentOptions) -> TensorReport:
    """Resize, crop, jitter and normalise images as MXNet's CreateAugmenter does."""
    steps = {field.name: getattr(options, field.name) for field in dataclasses.fields(_Steps)}
    for name in ("mean", "std"):
        if str(steps[name]).lower() == "imagenet":
            steps[name] = True
    augmenter = create_augmenter(**steps, seed=options.seed)
    return write_tensors(options, augmenter, copies=options.copies)
