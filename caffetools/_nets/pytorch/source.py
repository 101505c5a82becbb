"""A converted net as the source of a Python file that needs only PyTorch.

Of the prototxt's text, only identifiers made by `python_names` and quoted strings get in.
"""

import inspect
import math
from collections.abc import Iterator, Mapping
from typing import Any

from torch import nn

from caffetools._nets.pytorch.calls import Call, join_batch_norms
from caffetools._nets.pytorch.convert import Converted
from caffetools._nets.pytorch.names import python_names
from caffetools._nets.pytorch.part import ModulePart

MODEL_FILE, WEIGHTS_FILE = "model.py", "weights.pt"

_WIDTH = 100
_HEAD = '''"""A Caffe net in PyTorch, written by caffetools export_torch.

`load()` gives the trained net in eval mode. It takes what its first layer took in Caffe: no mean or
scale is built in.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
'''
_LOAD = f'''def load(weights: str | Path = Path(__file__).with_name("{WEIGHTS_FILE}")) -> Net:
    net = Net()
    net.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    return net.eval()
'''


def model_source(converted: Converted) -> str:
    kinds = dict.fromkeys(member.part.kind for member in converted.blueprint.members.values())
    helpers = [inspect.getsource(kind) for kind in kinds if not _is_stock(kind)]
    head = _HEAD
    if any("F." in helper for helper in helpers):
        head += "from torch.nn import functional as F\n"
    lines = ["class Net(nn.Module):", *_constructor(converted), "", *_forward(converted), ""]
    return "\n\n".join([head, "\n".join(lines), _LOAD, *helpers])


def _is_stock(kind: type[nn.Module]) -> bool:
    return getattr(nn, kind.__name__, None) is kind


def _constructor(converted: Converted) -> Iterator[str]:
    sharing = converted.sharing
    yield "    def __init__(self) -> None:"
    yield "        super().__init__()"
    for name, member in converted.blueprint.members.items():
        if name in sharing.aliases:
            yield f"        self.{name} = self.{sharing.aliases[name]}"
        else:
            yield from _construction(name, member.part)
    for place, owner in sharing.ties:
        yield f"        self.{place.path} = self.{owner.path}"
    if sharing.frozen:
        yield "        # These have lr_mult: 0."
    for place in sharing.frozen:
        yield f"        self.{place.path}.requires_grad_(False)"


def _construction(name: str, part: ModulePart) -> list[str]:
    kind = f"nn.{part.kind.__name__}" if _is_stock(part.kind) else part.kind.__name__
    options = [_option(option, value) for option, value in part.options.items()]
    return _wrapped(f"self.{name} = {kind}(", [*map(_literal, part.arguments), *options], ")")


def _option(name: str, value: Any) -> str:
    """A table, such as that of an SSD's boxes, gets a line for each row if it is long."""
    if isinstance(value, tuple) and len(value) > 1:
        return "\n".join(_wrapped(f"{name}=(", list(map(_literal, value)), ")", 12)).lstrip()
    return f"{name}={_literal(value)}"


def _forward(converted: Converted) -> Iterator[str]:
    net, calls = converted.net, converted.blueprint.calls
    blobs = list(dict.fromkeys([*net.inputs, *(top for call in calls for top in call.tops)]))
    variables = dict(zip(blobs, python_names(blobs, ["self"], "blob"), strict=True))
    parameters = ["self", *(f"{variables[blob]}: Tensor" for blob in net.inputs)]
    result = "Tensor" if len(net.outputs) == 1 else "dict[str, Tensor]"
    yield from _wrapped("def forward(", parameters, f") -> {result}:", indent=4)
    for blob in net.inputs:
        shape = " x ".join(map(str, converted.graph.inputs[blob].shape))
        yield f"        # In the prototxt, {variables[blob]} is {shape}."
    for call in join_batch_norms(net.outputs, calls):
        yield from _statement(call, variables)
    if len(net.outputs) == 1:
        yield f"        return {variables[net.outputs[0]]}"
    else:
        entries = [f"{_literal(blob)}: {variables[blob]}" for blob in net.outputs]
        yield from _wrapped("return {", entries, "}")


def _statement(call: Call, variables: Mapping[str, str]) -> list[str]:
    arguments = [variables[blob] for blob in call.bottoms]
    for place in call.detached:
        arguments[place] += ".detach()"
    if call.flattens_from is not None:
        arguments[0] += f".flatten({call.flattens_from})"
    if call.is_joined:
        arguments.append(f"after=self.{call.follows}")
    tops = ", ".join(variables[blob] for blob in call.tops)
    return _wrapped(f"{tops} = self.{call.module}(", arguments, ")")


def _wrapped(start: str, items: list[str], end: str, indent: int = 8) -> list[str]:
    """On one line if it fits, and else with a line for each item."""
    margin = " " * indent
    line = f"{margin}{start}{', '.join(items)}{end}"
    if len(line) <= _WIDTH:
        return [line]
    return [margin + start, *(f"{margin}    {item}," for item in items), margin + end]


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value)
