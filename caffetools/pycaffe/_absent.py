"""The parts of pycaffe that train or write nets. Scripts often import them and never use them."""

from typing import NoReturn

from caffetools.errors import OptionError

_SOLVERS = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
TRAINING_NAMES = {"get_solver", "Solver", "NCCL", "Layer", *(f"{name}Solver" for name in _SOLVERS)}
NET_SPEC_NAMES = {"NetSpec", "layers", "params", "to_proto", "net_spec"}


def no_training(what: str) -> OptionError:
    return OptionError(f"{what} belongs to training, and caffetools only runs nets forward.")


class Absent:
    """Can be imported and named as a base class, and explains itself when it is used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        if self._name in TRAINING_NAMES:
            raise no_training(f"caffe.{self._name}")
        raise OptionError(
            f"caffe.{self._name} belongs to NetSpec, which caffetools lacks. Write the prototxt "
            "as text, or fill a caffe.proto.caffe_pb2.NetParameter."
        )

    def __getattr__(self, name: str) -> "Absent":
        if name.startswith("_"):
            raise AttributeError(name)
        return self()

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return ()
