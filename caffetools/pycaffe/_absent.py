"""The parts of pycaffe that we leave out. Scripts often import them and never use them."""

from typing import NoReturn

from caffetools.errors import OptionError

_TRAINING = (
    "belongs to training, which caffetools leaves to PyTorch. caffetools.to_torch gives the net as "
    "a module to train, and caffetools.save_caffemodel writes its weights back."
)
_NET_SPEC = (
    "belongs to NetSpec, which caffetools lacks. Write the prototxt as text, or fill a "
    "caffe.proto.caffe_pb2.NetParameter."
)
_DRAWING = (
    "draws a net, which caffetools does not. Open the prototxt in Netron, or list its layers with "
    "`caffetools inspect`."
)
_DETECTOR = (
    "is R-CNN's window classifier, which caffetools lacks. Cut out the windows, and pass them to "
    "caffe.Classifier's predict with oversample=False."
)
_PYTHON_LAYER = (
    "is the base of Python layers, which caffetools does not run. Do the layer's work in the "
    "script, between net.forward(end=...) and net.forward(start=...), on a prototxt without it."
)
_SOLVERS = [
    f"{name}Solver" for name in ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
]

# What follows `caffe.NAME` in the message.
REMEDIES = {
    **dict.fromkeys(["get_solver", "Solver", "NCCL", *_SOLVERS], _TRAINING),
    **dict.fromkeys(["NetSpec", "layers", "params", "to_proto"], _NET_SPEC),
    "Detector": _DETECTOR,
    "Layer": _PYTHON_LAYER,
}


def absent_from_net_spec(name: str) -> "Absent":
    return Absent(f"net_spec.{name}", _NET_SPEC)


def absent_from_draw(name: str) -> "Absent":
    return Absent(f"draw.{name}", _DRAWING)


class Absent:
    """Can be imported and named as a base class, and explains itself when it is used."""

    def __init__(self, name: str, remedy: str = "") -> None:
        self._message = f"caffe.{name} {remedy or REMEDIES[name]}"

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise OptionError(self._message)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise OptionError(self._message)

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return (type("Absent", (), {"__init__": self.__call__}),)
