"""The public surface of the caffetools that is imported, in the form of surface.json."""

import functools
import importlib
import inspect
import json
import tomllib
from pathlib import Path

import click

import caffetools
from caffetools import db, proto, pycaffe
from caffetools._cli.main import cli
from tests.released import files

MODULES = ("", ".db", ".io", ".errors", ".proto", ".pycaffe", ".pycaffe.io")
PROTOCOLS = (
    *("__call__", "__enter__", "__exit__"),
    *("__getitem__", "__iter__", "__len__", "__next__"),
)

NET = "--model_def deploy.prototxt --pretrained_model net.caffemodel --images_dim 6,6"
# Each runs on the contents of files.tar.gz, and ends with this exit status.
JSON_COMMANDS = {
    "augment --data_shape 3,4,4 --stats stats.json --pca_noise 0.1 --seed 1 lmdb a.npz": 0,
    "augment --data_shape 3,4,4 --rand_crop --copies 2 photos a_db": 0,
    "augment --data_shape 3,4,4 lmdb a.png": 0,
    f"classify {NET} lmdb c1.npy": 0,
    f"classify {NET} --print_results --labels_file labels.txt lmdb c2.npy": 0,
    f"classify {NET} --print_results --ext png photos/cat c3.npy": 0,
    f"classify {NET} --print_results photos/cat/00.png c4.npy": 0,
    f"classify {NET} --print_results images.npy c5.npy": 0,
    "compute_image_mean lmdb": 0,
    "compute_image_mean --pca shards m.binaryproto": 0,
    "compute_image_mean --per_channel --force_color leveldb": 0,
    "convert_imageset photos list.txt c_plain": 0,
    "convert_imageset --shuffle --mean_file c.npy --rejects c.tsv photos list.txt c_shuffled": 0,
    "convert_imageset --shard 0/2 photos list.txt c_shard": 0,
    "convert_imageset --shards 2 photos list.txt c_shards": 0,
    "convert_mean mean.binaryproto": 0,
    "convert_mean --crop 4 mean.binaryproto cropped.npy": 0,
    "copy lmdb copied": 0,
    "copy --shuffle --labels 0 --range :50% lmdb leveldb mixed": 0,
    "copy --partial some_shards merged": 0,
    "copy --append lmdb recoded": 0,
    "diff lmdb shards": 0,
    "diff lmdb flawed": 1,
    "diff --list lmdb flawed": 1,
    "diff --by_index lmdb leveldb": 1,
    "export leveldb e1": 0,
    "export --max_errors 1 flawed e2": 0,
    "export_onnx deploy.prototxt net.caffemodel net.onnx": 0,
    "inspect lmdb": 0,
    "inspect --limit 3 --sheet sheet.png --labels_file labels.txt leveldb": 0,
    "inspect shards": 0,
    "inspect --verify --expect_count 1 --disjoint_from lmdb flawed": 1,
    "inspect --list lmdb": 0,
    "inspect --list flawed": 0,
    "inspect --index 0 lmdb": 0,
    "inspect --index 0 leveldb": 0,
    "inspect --key 0 padded_labels": 0,
    "inspect mean.binaryproto": 0,
    "inspect --expect_shape 1,2,3 mean.npy": 1,
    "inspect list.txt": 0,
    "inspect --root photos --expect_classes 3 repeats.txt": 1,
    "make_list photos new_lists": 0,
    "transform --mean_file mean.binaryproto lmdb t.npy": 0,
    "transform --phase train --crop_size 4 --mirror --root photos lists/val.txt t_db": 0,
    "transform photos t.png": 0,
    # From 0.2.0 on.
    "clean --dry_run --similar --disjoint_from padded flawed": 0,
    "clean --rejects gone.csv --root photos repeats.txt cleaned": 0,
    f"{files.ANNOSET} c_boxes": 0,
    "convert_cifar_data cifar c_cifar": 0,
    "convert_imageset --update photos list.txt updated": 0,
    "convert_mnist_data images-idx3-ubyte labels-idx1-ubyte c_mnist": 0,
    "convert_mnist_siamese_data images-idx3-ubyte labels-idx1-ubyte c_pairs": 0,
    "copy lmdb copied.h5": 0,
    "copy --shard_size 9 lmdb copied-%02d.tar": 0,
    "copy --max_errors 9 --root photos list.txt copied.parquet": 0,
    "create_label_map --include_background names.txt new_map.prototxt": 0,
    "diff --by_index boxes padded_labels": 1,
    "export boxes e3": 0,
    "extract_features net.caffemodel train_val.prototxt fc features 2": 0,
    "get_image_size photos list.txt sizes.txt": 0,
    "inspect --verify --similar --html report.html photos": 1,
    "inspect --verify --label_db padded_labels padded": 0,
    "inspect boxes": 0,
    "inspect --list boxes": 0,
    "inspect --index 0 boxes": 0,
    "inspect data.h5": 0,
    "make_list --anno_type detection voc box_lists": 0,
    "upgrade_net_proto_binary net.caffemodel upgraded.caffemodel": 0,
    "upgrade_net_proto_text deploy.prototxt upgraded.prototxt": 0,
}
# Functions with their arguments, for the attributes of their reports.
CALLS = {
    "augment": (["lmdb", "r.npy"], {"data_shape": (3, 4, 4)}),
    "classify": (
        ["lmdb", "r_classes.npy"],
        {"model_def": "deploy.prototxt", "pretrained_model": "net.caffemodel"},
    ),
    "clean": (["lmdb"], {"dry_run": True}),
    "compute_image_mean": (["lmdb"], {}),
    "convert_annoset": (["photos", "list.txt", "r_annoset"], {}),
    "convert_cifar_data": (["cifar", "r_cifar"], {}),
    "convert_imageset": (["photos", "list.txt", "r_converted"], {}),
    "convert_mean": (["mean.npy"], {}),
    "convert_mnist_data": (["images-idx3-ubyte", "labels-idx1-ubyte", "r_mnist"], {}),
    "convert_mnist_siamese_data": (["images-idx3-ubyte", "labels-idx1-ubyte", "r_pairs"], {}),
    "copy": (["lmdb", "r_copied"], {}),
    "create_label_map": (["names.txt", "r.prototxt"], {}),
    "diff": (["lmdb", "flawed"], {}),
    "export": (["lmdb", "r_export"], {}),
    "export_onnx": (["deploy.prototxt", "net.caffemodel", "r.onnx"], {}),
    "extract_features": (["net.caffemodel", "train_val.prototxt", "fc", "r_features", 1], {}),
    "get_image_size": (["photos", "list.txt", "r_sizes.txt"], {}),
    "inspect": (["lmdb"], {}),
    "make_list": (["photos", "r_lists"], {}),
    "transform": (["lmdb", "r.npz"], {}),
    "upgrade_net_proto_binary": (["net.caffemodel", "r.caffemodel"], {}),
    "upgrade_net_proto_text": (["deploy.prototxt", "r_upgraded.prototxt"], {}),
}


def _module_names(module):
    if module is caffetools:  # the commands' functions stay out of its __all__
        return dir(module)
    if hasattr(module, "__all__"):
        return list(module.__all__)
    return [name for name in dir(module) if not name.startswith("_")]


def _exports():
    """Each name in the public modules, with its value."""
    for suffix in MODULES:
        module = importlib.import_module(f"caffetools{suffix}")
        for name in _module_names(module):
            yield f"{module.__name__}.{name}", getattr(module, name)


def _members():
    """Those of instances, since attributes exist only there. Needs files.tar.gz unpacked."""
    net = pycaffe.Net("deploy.prototxt", "net.caffemodel", pycaffe.TEST)
    with db.Reader("lmdb") as reader:
        writer = db.Writer("unwritten")
        instances = {
            "db.Reader()": reader,
            "db.Writer()": writer,
            "Dataset()": caffetools.Dataset("lmdb"),
            "Loader()": caffetools.Loader("lmdb"),
            "DataTransformer()": caffetools.DataTransformer(),
            "create_augmenter()": caffetools.create_augmenter((3, 4, 4)),
            "pycaffe.Net()": net,
            "pycaffe.Net().blobs[]": net.blobs["data"],
            "pycaffe.Net().params[][]": net.params["conv"][0],
            "pycaffe.Classifier()": pycaffe.Classifier("deploy.prototxt", "net.caffemodel"),
            "pycaffe.readNetFromCaffe()": pycaffe.readNetFromCaffe(
                "deploy.prototxt", "net.caffemodel"
            ),
            "pycaffe.io.Transformer()": pycaffe.io.Transformer({"data": (1, 3, 6, 6)}),
        }
        members = {
            f"caffetools.{title}.{name}": getattr(instance, name)
            for title, instance in instances.items()
            for name in dir(instance)
            if not name.startswith("_") or name in PROTOCOLS
        }
        writer.abort()
    return members.items()


def public_names():
    names = [name for name, _ in (*_exports(), *_members())]
    for name, value in _exports():
        if isinstance(value, type) and issubclass(value, Exception):
            names += [f"{name} is a {base.__name__}" for base in value.__mro__[1:-2]]
    return sorted(names)


def signatures():
    """For each callable, its parameters as `KIND name` or `KIND name=default`, in order."""

    def spell(parameter):
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        if inspect.isfunction(parameter.default):  # its repr holds an address
            default = "=a function"
        name = "*" if parameter.kind.name.startswith("VAR") else parameter.name
        return f"{parameter.kind.name} {name}{default}"

    return {
        name: [spell(parameter) for parameter in inspect.signature(value).parameters.values()]
        for name, value in (*_exports(), *_members())
        if callable(value)
        and not name.startswith(f"{proto.__name__}.")
        and not name.endswith(("Error", "__exit__"))
    }


@functools.cache
def commands():
    """Arguments go by position and flags by spelling: users never see Click's own names."""

    def describe(parameter):
        default = parameter.default
        facts = {
            "required": parameter.required,
            "nargs": parameter.nargs,
            "multiple": parameter.multiple,
            "switch": getattr(parameter, "is_flag", False),
            "choices": list(getattr(parameter.type, "choices", ())),
        }
        facts = {name: value for name, value in facts.items() if value}
        if isinstance(default, str | int | float | tuple) and default is not False:
            facts["default"] = json.loads(json.dumps(default))
        return facts

    context, found = click.Context(cli), {}
    group = {name: cli.get_command(context, name) for name in cli.list_commands(context)}
    for name, command in {"caffetools": cli, **group}.items():
        arguments = [p for p in command.params if isinstance(p, click.Argument)]
        found[name] = {f"argument {n}": describe(p) for n, p in enumerate(arguments, 1)} | {
            spelling: describe(p)
            for p in command.params
            if isinstance(p, click.Option)
            for spelling in (*p.opts, *p.secondary_opts)
        }
    return found


def executables():
    project = Path(caffetools.__file__).parents[1] / "pyproject.toml"
    return sorted(tomllib.loads(project.read_text())["project"]["scripts"])


def report_attributes(function):
    arguments, keywords = CALLS[function]
    report = getattr(caffetools, function)(*arguments, **keywords)
    return [name for name in dir(report) if not name.startswith("_")]


def json_fields(output):
    """Every `path: type` in some lines of JSON, such as `.shapes[].count: int`."""

    def walk(path, value):
        yield f"{path or '.'}: {type(value).__name__}"
        if isinstance(value, dict):
            for name, item in value.items():
                yield from walk(f"{path}.{'N' if name.isdecimal() else name}", item)
        elif isinstance(value, list):
            for item in value:
                yield from walk(f"{path}[]", item)

    return sorted({field for line in output.splitlines() for field in walk("", json.loads(line))})
