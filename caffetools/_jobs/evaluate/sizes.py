"""At what size a net sees the images, so that files give what a database of them would."""

import itertools
from typing import NamedTuple

from caffetools._base.wording import log, shape_text
from caffetools._formats.access import first_size, scan
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import open_source
from caffetools._formats.source import Source
from caffetools._jobs.evaluate.options import EvaluateOptions
from caffetools._loader.feeding.framing import Framing, is_small_crop, warn_of_small_crop
from caffetools._loader.feeding.normalisation import Mean
from caffetools._nets.graph import Dims
from caffetools._nets.model import Model
from caffetools._nets.transform_param import layer_resize
from caffetools.db._detect import is_database
from caffetools.errors import FormatError, OptionError

_LOOKED_AT = 16  # records, to tell whether a dataset's images have one size
_USUAL_SIZE = (256, 256)  # that ImageNet's images are stored at, and classify's default


class Sizes(NamedTuple):
    """What is known before the net is translated. Each is a height and a width."""

    first: Dims  # of the first image
    are_alike: bool  # whether the first few have that size
    resize: Dims | None  # what a flag, the prototxt or its data call for
    interpolation: str
    are_stored: bool  # a database, which Caffe would crop and never resize

    @property
    def uncropped(self) -> Dims:
        return self.resize or self.first


def sizes_of(source: Source, model: Model, mean: Mean | None, options: EvaluateOptions) -> Sizes:
    first = first_size(source)
    stated, interpolation = layer_resize(model.net.data_layer, model.path)
    resize = tuple(options.images_dim) if options.images_dim else stated
    are_stored = source.codec.holds_values
    if resize is None and not are_stored:
        own_data = _own_data_sizes(model)
        if len(own_data) == 1:
            (resize,) = own_data
        elif own_data:  # the net was tested on images that nobody had resized
            are_stored = True
        elif mean and _may_be_images_size(mean.size, model, options):
            resize = mean.size
    return Sizes(first, _first_sizes(source) == {first}, resize, interpolation, are_stored)


def _may_be_images_size(size: Dims | None, model: Model, options: EvaluateOptions) -> bool:
    """A mean has the size of the images that it was made from, unless it has been fitted."""
    if size is None or options.mean_fit == "resize":
        return False
    crop = model.input_shapes(size)[model.input][-2:]
    return _covers(size, crop) and (_has_crop_size(model) or not is_small_crop(crop, size))


def _own_data_sizes(model: Model) -> set[Dims]:
    """The sizes in the database of the net's data layer, if that is here."""
    layer = model.net.data_layer
    if not layer or not layer.data_param.source or not is_database(layer.data_param.source):
        return set()
    with open_source(layer.data_param.source, Reading(), limit=_LOOKED_AT) as database:
        return _first_sizes(database)


def _first_sizes(source: Source) -> set[Dims]:
    items = ((chunk.codec, item) for chunk in scan(source) for item in chunk.items)
    sizes = set()
    for codec, item in itertools.islice(items, _LOOKED_AT):
        try:
            sizes.add(codec.sample(item, "native").planes.shape[1:])
        except FormatError:  # it is named when its turn comes
            continue
    return sizes


def framing_for(task: str, sizes: Sizes, crop: Dims, model: Model, source: Source) -> Framing:
    """`crop` is the size of the net's input. Without a crop, each image is run at its own size."""
    if task == "detections":  # boxes are shares of the whole image
        return Framing(crop, crop, sizes.interpolation)
    if task == "masks":
        # A deploy net's size may be a mere example, so images that were not made for it stay whole.
        is_cropped = _are_made_for(crop, sizes, model) and sizes.uncropped != crop
        is_cropped = is_cropped or _has_crop_size(model)
        return Framing(sizes.resize, crop if is_cropped else None, sizes.interpolation)
    return Framing(_size_for_classes(sizes, crop, model, source), crop, sizes.interpolation)


def _are_made_for(crop: Dims, sizes: Sizes, model: Model) -> bool:
    """Whether the images have one size, of which the net would see a fair part."""
    has_one_size = sizes.resize is not None or sizes.are_alike
    is_fair = _has_crop_size(model) or not is_small_crop(crop, sizes.uncropped)
    return has_one_size and _covers(sizes.uncropped, crop) and is_fair


def _size_for_classes(sizes: Sizes, crop: Dims, model: Model, source: Source) -> Dims | None:
    """What to resize the images to before the crop, if anything."""
    whole = f"--images_dim {crop[0]},{crop[1]}"
    if sizes.resize is not None:
        if not _covers(sizes.resize, crop):
            raise OptionError(
                f"The net takes {shape_text(crop)} crops, but the images are resized to "
                f"{shape_text(sizes.resize)}. Pass {whole} or more."
            )
        return sizes.resize
    if not sizes.are_alike and model.net.data_layer and not _has_crop_size(model):
        raise FormatError(
            f"{source.name} has images of several sizes, and {model.path} states none. "
            "Pass --images_dim H,W with the size that the net was trained at."
        )
    if sizes.are_stored or _are_made_for(crop, sizes, model):
        if not _has_crop_size(model):
            warn_of_small_crop(crop, sizes.first, "records of", f"{whole} shows it whole images.")
        return None
    is_usual = _covers(_USUAL_SIZE, crop) and not is_small_crop(crop, _USUAL_SIZE)
    guess = _USUAL_SIZE if is_usual else crop
    log.warning(
        "Nothing says at what size %s was trained, so the images are resized to %s. "
        "--images_dim H,W sets that.",
        model.path,
        shape_text(guess),
    )
    return guess


def _has_crop_size(model: Model) -> bool:
    layer = model.net.data_layer
    return bool(layer and layer.transform_param.crop_size)


def _covers(size: Dims, crop: Dims) -> bool:
    return size[0] >= crop[0] and size[1] >= crop[-1]
