"""Feeding images to a net as classify.py does: resized, cropped and preprocessed by pycaffe."""

from caffetools._base.types import Array
from caffetools._base.wording import log, shape_text
from caffetools._jobs.classify.feed import NetInputs, Prepared, graph_for
from caffetools._jobs.classify.files import open_images
from caffetools._jobs.classify.options import ClassifyOptions
from caffetools._loader.feeding.framing import warn_of_small_crop
from caffetools._loader.feeding.normalisation import mean_of_flags
from caffetools._nets.graph import Dims
from caffetools._nets.model import Model
from caffetools._nets.transform_param import layer_settings
from caffetools._transforms.pycaffe_images import with_channels
from caffetools._transforms.pycaffe_transformer import Transformer, preprocess_crops
from caffetools.errors import OptionError

_IMAGES_DIM = (256, 256)


def image_feed(options: ClassifyOptions, kind: str, model: Model) -> NetInputs:
    graph = graph_for(options, model, tuple(options.images_dim or ()))
    shape = graph.inputs[model.input].shape
    channels, crop = shape[1], shape[2:]
    size = _images_dim(options, crop)
    transformer = _transformer(options, model.input, shape, size)
    _warn_of_data_layer(options, model)
    images = open_images(options, kind, channels)
    crops = 1 if options.center_only else 10
    # A net that works across its batch must see the same batches as in pycaffe.
    span = graph.batch if graph.fixed_by is not None else max(1, graph.images_per_pass // crops)

    def load(index: int) -> Array:
        image = images.load(index)
        if options.force_grayscale:
            image = with_channels(image, 1)
        return with_channels(image, channels)

    def prepare(start: int) -> Prepared:
        stop = min(start + span, images.total)
        group = map(load, range(start, stop))
        data = preprocess_crops(transformer, model.input, group, size, crop, crops > 1)
        return Prepared(data, None if images.labels is None else images.labels[start:stop])

    starts = range(0, images.total, span)
    names, files_like = images.class_names, images.files_like
    return NetInputs(graph, images.total, crops, images.name, names, files_like, starts, prepare)


def _images_dim(options: ClassifyOptions, crop: Dims) -> Dims:
    size = tuple(options.images_dim or _IMAGES_DIM)
    whole = f"--images_dim {crop[0]},{crop[1]}"
    if size[0] < crop[0] or size[1] < crop[1]:
        raise OptionError(
            f"The net takes {shape_text(crop)} crops, but the images are resized to "
            f"{shape_text(size)}. Pass {whole} or more."
        )
    if not options.images_dim:
        warn_of_small_crop(crop, size, "images resized to", f"{whole} shows it whole images.")
    return size


def _transformer(options: ClassifyOptions, blob: str, shape: Dims, size: Dims) -> Transformer:
    transformer, channels = Transformer({blob: shape}), shape[1]
    transformer.set_transpose(blob, (2, 0, 1))
    swap = (2, 1, 0) if options.channel_swap is None and channels == 3 else options.channel_swap
    if swap and channels > 1:
        transformer.set_channel_swap(blob, swap)
    transformer.set_raw_scale(blob, options.raw_scale or 255)
    if mean := mean_of_flags(options):
        transformer.set_mean(blob, mean.fitted(shape[1:], size, options.mean_fit, quiet=False))
    if options.input_scale:
        transformer.set_input_scale(blob, options.input_scale)
    return transformer


def _warn_of_data_layer(options: ClassifyOptions, model: Model) -> None:
    """Only the flags apply to images, so a training prototxt's own settings must not go unseen."""
    settings = layer_settings(model.net.data_layer) if model.net.data_layer else {}
    flags = []
    if settings.get("scale", 1) != 1 and not options.input_scale:
        if options.raw_scale not in (None, 255):
            flags.append("--raw_scale 255")
        flags.append(f"--input_scale {settings['scale']:.8g}")
    if not options.gives_mean:
        if path := settings.get("mean_file"):
            flags.append(f"--mean_file {path}")
        if values := settings.get("mean_value"):
            flags.append(f"--mean_value {','.join(f'{value:g}' for value in values)}")
    if flags:
        log.warning(
            "The data layer of %s applies to databases only. For the same on images, pass %s.",
            model.path,
            " ".join(flags),
        )
