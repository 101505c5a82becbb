"""Loader against Caffe's Data layer, DALI, MXNet's ImageIter and PyTorch, in batches of 50.

Each side is timed from building its loader to its last batch, so imports are left out. The row
for small records times whole processes instead, against `caffe time`.
"""

import sys
from pathlib import Path

from benchmarks.harness import (
    REFERENCE_TOOLS,
    Bench,
    Command,
    Measurement,
    measure,
    self_timed,
)

_BATCH = 50
_RECORDS = 5_000
_CROP = "crop_size=227, mirror=True, phase='train'"
_JITTER = (
    "resize=256, rand_crop=True, rand_mirror=True, brightness=0.4, contrast=0.4, "
    "saturation=0.4, pca_noise=0.1, mean=True, std=True"
)

_OURS = """
import time
from caffetools import DataTransformer, Loader, create_augmenter
started = time.perf_counter()
loader = Loader(
    {source!r}, batch_size={batch}, transform={transform}, root={root!r}, as_uint8={as_uint8}
)
assert sum(len(data) for epoch in range({epochs}) for data, labels in loader) == {total}
print(time.perf_counter() - started)
"""
_CAFFE = """
import time, caffe
started = time.perf_counter()
net = caffe.Net({net!r}, caffe.TRAIN)
for batch in range({batches}):
    net.forward()
print(time.perf_counter() - started)
"""
_DATA_LAYER = """
layer {{
  name: "data" type: "Data" top: "data" top: "label"
  transform_param {{ crop_size: {crop} mirror: true mean_file: "{mean}" }}
  data_param {{ source: "{database}" backend: LMDB batch_size: {batch} }}
}}
"""
_DALI = """
import time, numpy
from nvidia.dali import fn, pipeline_def, types

@pipeline_def(batch_size={batch}, num_threads=2, device_id=None)
def pipeline():
    files, labels = fn.readers.caffe(path={database!r})
    corner = {{f"crop_pos_{{axis}}": fn.random.uniform(range=(0, 1)) for axis in "xy"}}
    finish = dict(dtype=types.FLOAT, mirror=fn.random.coin_flip())
    if {mean_image}:
        mean = types.Constant(numpy.full((256, 256, 3), 115.5, numpy.float32), layout="HWC")
        centred = fn.decoders.image(files, device="cpu") - mean
        return labels, fn.crop_mirror_normalize(centred, crop=(227, 227), **corner, **finish)
    crops = fn.decoders.image_crop(files, device="cpu", crop=(227, 227), **corner)
    return labels, fn.crop_mirror_normalize(crops, mean=[123, 117, 104], **finish)

started = time.perf_counter()
loader = pipeline()
loader.build()
for batch in range({batches}):
    loader.run()
print(time.perf_counter() - started)
"""
_MXNET = """
import time, mxnet
lines = [line.rstrip("\\n").rpartition(" ") for line in open({listing!r})]
started = time.perf_counter()
images = [[float(label), path] for path, _, label in lines]
loader = mxnet.image.ImageIter(
    {batch}, (3, 224, 224), imglist=images, path_root={root!r}, {jitter}
)
for batch in loader:
    batch.data[0].wait_to_read()
print(time.perf_counter() - started)
"""
_PYTORCH = """
import io, time, lmdb, PIL.Image, torch
from torchvision import transforms
from caffetools.proto import Datum

class Records(torch.utils.data.Dataset):
    def __init__(self, path, transform):
        self.transform = transform
        self.database = lmdb.open(path, readonly=True, lock=False)
        self.keys = list(self.database.begin().cursor().iternext(values=False))

    def __len__(self):
        return len(self.keys)

    def __getitem__(self, index):
        with self.database.begin() as transaction:
            datum = Datum.FromString(transaction.get(self.keys[index]))
        return self.transform(PIL.Image.open(io.BytesIO(datum.data)).convert("RGB")), datum.label

steps = transforms.Compose([
    transforms.RandomCrop(227),
    transforms.RandomHorizontalFlip(),
    transforms.ToTensor(),
    transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
])
started = time.perf_counter()
loader = torch.utils.data.DataLoader(
    Records({database!r}, steps), {batch}, num_workers=2, multiprocessing_context="fork"
)
assert sum(len(data) for data, labels in loader) == {total}
print(time.perf_counter() - started)
"""


def _ours(
    source: Path,
    transform: str,
    records: int,
    epochs: int = 1,
    root: str = "",
    *,
    as_uint8: bool = False,
) -> Command:
    script = _OURS.format(
        source=str(source),
        batch=_BATCH,
        transform=transform,
        root=root,
        as_uint8=as_uint8,
        epochs=epochs,
        total=records * epochs,
    )
    return [sys.executable, "-c", script]


def _transformer(mean: Path, crop: int) -> str:
    return f"DataTransformer(crop_size={crop}, mirror=True, mean_file={str(mean)!r}, phase='train')"


def _net(database: Path, mean: Path, crop: int) -> Path:
    net = database.with_name(f"{database.name}.prototxt")
    net.write_text(_DATA_LAYER.format(crop=crop, mean=mean, database=database, batch=_BATCH))
    return net


def _peer(name: str, script: str, **fields: object) -> Measurement:
    return self_timed([REFERENCE_TOOLS / name, "-c", script.format(batch=_BATCH, **fields)])


def _against_caffe(bench: Bench, title: str, database: Path, epochs: int) -> None:
    mean = bench.mean_of(database)
    net, batches = _net(database, mean, 227), epochs * _RECORDS // _BATCH
    bench.compare(
        f"Loader, {epochs * _RECORDS:,} {title} 256×256 records: crop 227, mirror, mean file",
        lambda: self_timed(_ours(database, _transformer(mean, 227), _RECORDS, epochs)),
        lambda: _peer("pycaffe", _CAFFE, net=str(net), batches=batches),
    )


def bench_loader_raw(bench: Bench) -> None:
    _against_caffe(bench, "raw", bench.photo_database(_RECORDS), epochs=4)


def bench_loader_encoded(bench: Bench) -> None:
    database = bench.photo_database(_RECORDS, "--encode_type=jpg")
    _against_caffe(bench, "encoded", database, epochs=2)


def bench_loader_dali(bench: Bench) -> None:
    _against_dali(bench, "mean file", mean_image=True)


def bench_loader_dali_crop_decoding(bench: Bench) -> None:
    """DALI's fastest pipeline, which does less than we do."""
    title = "mean file (DALI subtracts three values, and decodes only the crop)"
    _against_dali(bench, title, mean_image=False)


def _against_dali(bench: Bench, title: str, *, mean_image: bool) -> None:
    database = bench.photo_database(_RECORDS, "--encode_type=jpg")
    ours = _ours(database, _transformer(bench.mean_of(database), 227), _RECORDS, epochs=2)
    fields = {"database": str(database), "batches": 2 * _RECORDS // _BATCH}
    bench.compare(
        f"Loader, {2 * _RECORDS:,} encoded 256×256 records: crop 227, mirror, {title}",
        lambda: self_timed(ours),
        lambda: _peer("pydali", _DALI, mean_image=mean_image, **fields),
        peer="DALI",
    )


def bench_loader_pytorch(bench: Bench) -> None:
    database = bench.photo_database(_RECORDS, "--encode_type=jpg")
    transform = f"DataTransformer({_CROP}, mean_value=[104, 116, 124], scale=1 / 58)"
    theirs = _PYTORCH.format(database=str(database), batch=_BATCH, total=_RECORDS)
    bench.compare(
        f"Loader, {_RECORDS:,} encoded 256×256 records: crop 227, mirror, normalising",
        lambda: self_timed(_ours(database, transform, _RECORDS)),
        lambda: self_timed([sys.executable, "-c", theirs]),
        peer="DataLoader",
    )


def bench_loader_uint8(bench: Bench) -> None:
    """Against the float batches of `loader_raw`."""
    database = bench.photo_database(_RECORDS)
    narrow = _ours(database, f"DataTransformer({_CROP})", _RECORDS, epochs=4, as_uint8=True)
    floats = _ours(database, _transformer(bench.mean_of(database), 227), _RECORDS, epochs=4)
    bench.compare(
        f"Loader, {4 * _RECORDS:,} raw 256×256 records as uint8: crop 227, mirror",
        lambda: self_timed(narrow),
        lambda: self_timed(floats),
        peer="float32",
    )


def bench_loader_photos(bench: Bench) -> None:
    listing, root = bench.photo_list(1_000), str(bench.photos)
    ours = _ours(listing, f"create_augmenter((3, 224, 224), {_JITTER})", 1_000, root=root)
    bench.compare(
        "Loader, 1,000 photos: resize, crop, mirror, jitter, PCA noise, normalising",
        lambda: self_timed(ours),
        lambda: _peer("pymxnet", _MXNET, listing=str(listing), root=root, jitter=_JITTER),
        peer="MXNet",
    )


def bench_loader_small(bench: Bench) -> None:
    database = bench.small_database(500_000)
    mean = bench.mean_of(database)
    net = _net(database, mean, 28)
    caffe: Command = [REFERENCE_TOOLS / "caffe", "time", f"--model={net}", "--iterations=10000"]
    bench.compare(
        "Loader, 500,000 raw 32×32 records: crop 28, mirror, mean file (whole process)",
        lambda: measure(_ours(database, _transformer(mean, 28), 500_000)),
        lambda: measure(caffe),
    )
