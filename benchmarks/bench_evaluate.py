"""evaluate against `caffe test`, and how its memory grows."""

from functools import partial
from pathlib import Path

from benchmarks import architectures
from benchmarks.harness import (
    CAFFETOOLS,
    REFERENCE_TOOLS,
    Bench,
    measure,
    peak_megabytes,
    print_row,
)

_DATA = """layer {{ name: "data" type: "Data" top: "data" top: "label" transform_param {{ {} }}
    data_param {{ source: "{}" backend: LMDB batch_size: {} }} }}
"""
_ACCURACY = 'layer {{ name: "accuracy" type: "Accuracy" bottom: "{}" bottom: "label" top: "a" }}\n'


def _test_net(bench: Bench, name: str, deploy: str, data_layer: str) -> tuple[Path, Path]:
    """The prototxt with a data layer and an Accuracy layer, and random weights for it."""
    net, weights = bench.work / f"{name}-test.prototxt", bench.work / f"{name}-test.caffemodel"
    body = deploy.partition("\n")[2]
    output = body.rpartition('top: "')[2].partition('"')[0]
    net.write_text(data_layer + body + _ACCURACY.format(output))
    if not weights.exists():
        measure([REFERENCE_TOOLS / "pycaffe", Path(__file__).with_name("random_weights.py"), net])
    return net, weights


def _evaluate(net: Path, weights: Path, database: Path) -> list[str | Path]:
    return [CAFFETOOLS, "evaluate", "--model_def", net, "--pretrained_model", weights, database]


def _digits(bench: Bench, count: int) -> Path:
    """Records of MNIST's shape."""
    path = bench.work / f"digits-{count}"
    if not path.exists():
        flags = ["--gray", "--resize_height=28", "--resize_width=28"]
        measure([CAFFETOOLS, "convert_imageset", *flags, bench.work, bench.small_list(count), path])
    return path


def _lenet(bench: Bench) -> tuple[Path, Path]:
    layer = _DATA.format("scale: 0.00390625", _digits(bench, 10_000), 100)
    return _test_net(bench, "lenet", architectures.lenet(), layer)


def _compare(
    bench: Bench, title: str, net: Path, weights: Path, database: Path, passes: int
) -> None:
    test: list[str | Path] = [REFERENCE_TOOLS / "caffe", "test", "-model", net, "-weights", weights]
    bench.compare(
        title,
        partial(measure, _evaluate(net, weights, database)),
        partial(measure, [*test, "-iterations", str(passes)]),
        peer="`caffe test`",
    )


def bench_evaluate_lenet(bench: Bench) -> None:
    _compare(bench, "LeNet, 10,000 records", *_lenet(bench), _digits(bench, 10_000), 100)


def bench_evaluate_squeezenet(bench: Bench) -> None:
    database = bench.photo_database(500)
    layer = _DATA.format("crop_size: 227 mean_value: 117", database, 25)
    files = _test_net(bench, "squeezenet", architectures.squeezenet(), layer)
    _compare(bench, "SqueezeNet 1.1, 500 records", *files, database, 20)


def bench_evaluate_memory(bench: Bench) -> None:
    for count in (10_000, 100_000, 400_000):
        command = _evaluate(*_lenet(bench), _digits(bench, count))
        memory = peak_megabytes(partial(measure, command))
        print_row(f"`evaluate`, LeNet on {count:,} records", f"{memory:.0f} MB")
