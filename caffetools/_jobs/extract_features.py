"""extract_features: a net's blobs for the batches of its own data layer, as databases."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from caffetools._base.options import Options, flag
from caffetools._base.outputs import Outputs
from caffetools._base.reports import Report
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import log
from caffetools._formats.chunks import Chunk
from caffetools._formats.database import DatabaseSink
from caffetools._formats.sink import Writing
from caffetools._jobs.job import job
from caffetools._loader.data_layers import batches, has_source
from caffetools._nets.blob_names import find_blob
from caffetools._nets.model import Model
from caffetools._nets.runner import Runner
from caffetools._nets.runtime import check_gpu
from caffetools._pipeline.loop import write_computed
from caffetools._pipeline.made import Ready
from caffetools.errors import FormatError, OptionError
from caffetools.io._datum import array_to_datum


@dataclasses.dataclass
class FeatureOptions(Options):
    weights: StrPath
    model_def: StrPath
    blobs: str | Sequence[str]  # with commas, or as a list
    databases: str | Sequence[StrPath]
    batches: int = flag(dataclasses.MISSING, "", within=(1, None))
    backend: str = "lmdb"
    mode: str = flag("cpu", "", within=("cpu", "gpu"))
    device: int = flag(0, "", within=(0, None))
    _: dataclasses.KW_ONLY
    seed: int | None = None
    overwrite: bool = False
    jobs: int | None = None


@dataclasses.dataclass
class Features(Report):
    blob: str
    database: str
    count: int = 0
    shape: list[int] | None = None  # of the last record


@dataclasses.dataclass
class FeatureReport(Report):
    backend: str
    features: list[Features]


@job(FeatureOptions)
def extract_features(options: FeatureOptions) -> FeatureReport:
    """Run a net on its own data layer, and store blobs as databases of float records."""
    blobs, paths = _names(options.blobs), _names(options.databases)
    if len(blobs) != len(paths) or "" in (*blobs, *paths):
        raise OptionError(f"Name one database for each blob, not {paths} for {blobs}.")
    gpu = options.device if options.mode == "gpu" else None
    if gpu is not None:
        check_gpu()
    model = Model(options.model_def, options.weights, can_feed=has_source)
    if not model.net.is_fed:
        raise FormatError(_why_unfed(model))
    sources = [
        layer.data_param.source or layer.image_data_param.source for layer in model.net.sources
    ]
    found = list(map(Features, blobs, paths))
    with Outputs(*options.inputs, *sources, overwrite=options.overwrite) as outputs:
        sinks = [DatabaseSink(outputs, path, options.backend, Writing()) for path in paths]
        chunks = _chunks(model, found, gpu, options)
        write_computed(model.path, chunks, None, sinks)
        for features in found:
            log.info(
                "Extracted features of %d query images for feature blob %s",
                features.count,
                features.blob,
            )
        outputs.publish()
    return FeatureReport(options.backend, found)


def _chunks(
    model: Model, found: list[Features], gpu: int | None, options: FeatureOptions
) -> Iterator[Chunk]:
    """A chunk for each batch, with the first blob's records. The others' are its targets."""
    runner, blobs = Runner(model), list[str]()
    feed = batches(model.net.sources, "test", options.seed, options.jobs)
    for done, tops in enumerate(itertools.islice(feed, options.batches)):
        options.progress(done, options.batches)
        if not done:
            graph = model.graph({top: values.shape for top, values in tops.items()})
            blobs = [find_blob(model, graph, features.blob) for features in found]
        computed = {*blobs} - _untouched(model, tops)
        results = tops | runner.run(tops, range(len(model.net.layers)), computed, gpu)
        chunks = [_records(results[blob], own) for blob, own in zip(blobs, found, strict=True)]
        for chunk, following in itertools.pairwise(chunks):
            chunk.targets = following
        yield chunks[0]


def _names(given: object) -> list[str]:
    if isinstance(given, str):
        return given.split(",")
    return list(map(str, given if isinstance(given, Sequence) else [given]))


def _untouched(model: Model, tops: Iterable[str]) -> set[str]:
    """The data layers' tops that no layer changes in place."""
    return set(tops).difference(*(layer.top for layer in model.net.layers))


def _why_unfed(model: Model) -> str:
    layer = model.net.data_layer
    if layer and (source := layer.data_param.source or layer.image_data_param.source):
        return (
            f"{model.path}: the source of the layer '{layer.name}', {source}, is not here. "
            "Run this from the folder that the path starts from, or correct it."
        )
    return (
        f"{model.path} has no Data or ImageData layer to read from. "
        "`classify --blob` runs a deploy net on any images."
    )


def _records(values: Array, features: Features) -> Chunk:
    """A record for each row. As in Caffe, missing axes count as 1 and there is no label."""
    if values.ndim > 4:
        raise FormatError(
            f"The blob '{features.blob}' has {values.ndim} axes, but a Datum takes 4."
        )
    keys, records = [], []
    for row in values.reshape(*values.shape, *[1] * (4 - values.ndim)):
        datum = array_to_datum(row.astype(np.float32))
        datum.ClearField("encoded")
        keys.append(b"%010d" % features.count)
        records.append(datum.SerializeToString())
        features.count, features.shape = features.count + 1, list(row.shape)
    return Chunk(Ready(), keys, records)
