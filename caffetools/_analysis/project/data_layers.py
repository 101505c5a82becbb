"""From each kind of data layer to the shapes and values of its tops."""

from caffetools import proto
from caffetools._analysis.project.databases import read_database
from caffetools._analysis.project.definitions import CAFFES_TYPES, SOURCE_TYPES
from caffetools._analysis.project.feed import Feed, FeedReader
from caffetools._analysis.project.findings import Findings, place_of
from caffetools._analysis.project.hdf5_lists import read_hdf5_list
from caffetools._analysis.project.image_lists import read_image_list
from caffetools._analysis.project.solver import Phase
from caffetools._analysis.project.transformation import check_transform_param, transform_records
from caffetools._base.wording import shape_text
from caffetools._nets.graph import Dims

_TOP_COUNTS = {"Data": (1, 2), "ImageData": (2,), "MemoryData": (2,), "WindowData": (2,)}


def is_feed(layer: proto.LayerParameter) -> bool:
    """Caffe's own data layers, and a fork's that reads a database."""
    is_forks = layer.type not in CAFFES_TYPES and not layer.bottom and layer.HasField("data_param")
    return layer.type in SOURCE_TYPES or is_forks


def read_feed(layer: proto.LayerParameter, phase: Phase, reader: FeedReader | None) -> Feed:
    """Without a reader no file is opened, and the shapes are those that the layer states."""
    is_training = layer.phase == proto.TRAIN if layer.HasField("phase") else phase.is_training
    feed = Feed(layer, place_of(phase.definition.file, layer), is_training)
    findings = reader.findings if reader else Findings()
    has_fork_options = phase.definition.unknown_options(layer) or layer.transform_param.resize_param
    is_known = layer.type in CAFFES_TYPES and not has_fork_options
    if not layer.top:
        findings.fail("tops", feed.place, "it has no top. Name the blob that it fills.")
        return feed
    if len(layer.top) not in _TOP_COUNTS.get(layer.type, [len(layer.top)]):
        text = f"it takes a top for the images and one for the labels, but has {len(layer.top)}."
        findings.fail_unless_forked("tops", feed.place, text)
    if layer.type in ("Input", "DummyData"):
        _take_declared_shapes(feed, findings)
        return feed
    feed.batch_size = _settings(layer).batch_size
    if not feed.batch_size:
        findings.fail("batch_size", feed.place, "its batch_size is missing or 0. Set it.")
    if reader:
        _read_source(feed, reader)
    feed.batch_size = max(feed.batch_size, 1)
    if layer.type == "HDF5Data":
        return feed
    if not is_known:
        _take_resized_shape(feed)
        return feed
    if feed.records:
        transform_records(feed, findings)
    else:
        _take_stated_shape(feed, findings)
    if len(layer.top) > 1:
        feed.shapes[layer.top[1]] = (feed.batch_size,)
    return feed


def _settings(layer: proto.LayerParameter) -> proto.DataParameter:
    homes = {
        "HDF5Data": layer.hdf5_data_param,
        "ImageData": layer.image_data_param,
        "MemoryData": layer.memory_data_param,
        "WindowData": layer.window_data_param,
    }
    return homes.get(layer.type, layer.data_param)


def _read_source(feed: Feed, reader: FeedReader) -> None:
    layer = feed.layer
    if layer.type == "HDF5Data":
        read_hdf5_list(feed, reader)
        return
    if layer.type == "ImageData":
        read_image_list(feed, reader)
    elif layer.type == "WindowData":
        feed.path = layer.window_data_param.source
        reader.finder.find(feed.path, feed.place, "source")
        reader.findings.limit(f"{feed.place}: the windows in {feed.path} are not read.")
    elif layer.type != "MemoryData":
        read_database(feed, reader)
    if label_map := layer.annotated_data_param.label_map_file:
        reader.finder.find(label_map, feed.place, "label_map_file")
    check_transform_param(feed, reader)


def _take_declared_shapes(feed: Feed, findings: Findings) -> None:
    layer, dummy = feed.layer, feed.layer.dummy_data_param
    shapes: list[Dims] = [tuple(shape.dim) for shape in (*layer.input_param.shape, *dummy.shape)]
    old_axes = dummy.num, dummy.channels, dummy.height, dummy.width
    if not shapes and all(old_axes):
        for top in range(len(layer.top)):
            shapes.append(tuple(sizes[min(top, len(sizes) - 1)] for sizes in old_axes))
    if not shapes and layer.type == "Input":
        findings.limit(f"{feed.place} states no shape, so the shapes that follow are not known.")
        return
    if len(shapes) not in (1, len(layer.top)):
        findings.fail("input_shapes", feed.place, "it needs one shape, or one for each top.")
        return
    feed.shapes.update(zip(layer.top, shapes * (len(layer.top) // len(shapes)), strict=True))
    feed.batch_size = shapes[0][0] if shapes[0] else 1


def _take_stated_shape(feed: Feed, findings: Findings) -> None:
    """For a layer whose records are not at hand."""
    layer, settings = feed.layer, feed.layer.transform_param
    memory, images = layer.memory_data_param, layer.image_data_param
    if layer.type == "MemoryData":
        feed.shapes[layer.top[0]] = (feed.batch_size, memory.channels, memory.height, memory.width)
        return
    sizes = [(settings.crop_size,) * 2, (images.new_height, images.new_width)]
    if feed.mean is not None:
        sizes.append(feed.mean.shape[1:])
    size = next(filter(all, sizes), None)
    if not size:
        findings.limit(f"{feed.place}: without its records, the shapes that follow are not known.")
        return
    shape = (_stated_channels(feed), *size)
    feed.shapes[layer.top[0]] = (feed.batch_size, *shape)
    findings.limit(f"{feed.place}: without its records, they are taken to be {shape_text(shape)}.")


def _stated_channels(feed: Feed) -> int:
    settings = feed.layer.transform_param
    if settings.force_gray or not feed.layer.image_data_param.is_color:
        return 1
    if feed.mean is not None:
        return len(feed.mean)
    return len(settings.mean_value) if len(settings.mean_value) > 1 else 3


def _take_resized_shape(feed: Feed) -> None:
    """The layers of SSD and its forks bring every image to one size. Other forks' are not known."""
    for resize in feed.layer.transform_param.resize_param[:1]:
        if resize.height and resize.width and resize.resize_mode != resize.FIT_SMALL_SIZE:
            shape = (_stated_channels(feed), resize.height, resize.width)
            feed.shapes[feed.layer.top[0]] = (feed.batch_size, *shape)
