"""A net's learned blobs as a script sees them, and the model that follows what it writes."""

from collections.abc import Mapping

from caffetools._base.types import Array, StrPath
from caffetools._base.wording import first_few, log
from caffetools._nets.caffemodel import read_caffemodel, write_caffemodel
from caffetools._nets.model import Model
from caffetools._nets.weights import fit
from caffetools.errors import FormatError
from caffetools.pycaffe._blob import Blob, BlobVec
from caffetools.pycaffe._locks import NetLock


class Parameters:
    def __init__(self, model: Model, arrays: Mapping[str, list[Array]], lock: NetLock) -> None:
        self._in_model = dict(arrays)
        self.blobs: dict[str, BlobVec] = {}
        named: dict[str, Blob] = {}  # layers share a blob by giving it the same name
        for layer in model.net.layers:
            if layer.name in arrays:
                blobs = BlobVec(Blob(array.shape, lock, array) for array in arrays[layer.name])
                self.blobs[layer.name] = blobs
                for index, spec in enumerate(layer.param[: len(blobs)]):
                    if spec.name:
                        blobs[index] = named.setdefault(spec.name, blobs[index])

    def changes(self) -> dict[str, list[Array]]:
        """The layers whose blobs were written since the last call."""
        changed = {}
        for layer, blobs in self.blobs.items():
            for blob, array in zip(blobs, self._in_model[layer], strict=True):
                if blob._snapshot() is not array:
                    changed[layer] = [blob._snapshot() for blob in blobs]
                    break
        self._in_model.update(changed)
        return changed

    def copy_from(self, path: StrPath) -> None:
        """Take the blobs of the layers that have the same name: all of them, or none."""
        fitted = {}
        for layer, arrays in read_caffemodel(path).items():
            if layer in self.blobs:
                try:
                    fitted[layer] = fit(arrays, [b.shape for b in self.blobs[layer]], str(path))
                except FormatError as error:
                    raise FormatError(f"The layer '{layer}' cannot be copied: {error}.") from None
        for layer, arrays in fitted.items():
            for blob, array in zip(self.blobs[layer], arrays, strict=True):
                blob._store(array)

    def save(self, path: StrPath, model: Model) -> None:
        layers = (
            (layer, [blob._values() for blob in self.blobs.get(layer.name, ())])
            for layer in (*model.net.sources, *model.net.dummy_layers, *model.net.layers)
        )
        write_caffemodel(path, model.net.name, layers, model.path)


class WeightCheck:
    """Keeps a pass from running on fillers where a script expects trained weights."""

    def __init__(self, needs_all: bool) -> None:
        self._needs_all = needs_all  # the net was made with a caffemodel
        self.may_lack_some = False  # `copy_from` was called, and no warning has followed yet

    def before_pass(self, model: Model, span: range) -> None:
        if not model.weights.unset:
            return
        names = [layer.name for layer in model.net.layers[span.start : span.stop]]
        try:
            if self._needs_all:
                model.weights.check_set(names, ", and none were written into net.params")
            model.weights.check_filled(names)
        except FormatError as error:
            raise FormatError(f"{model.path}: {error}.") from None
        if self.may_lack_some and not self._needs_all:
            self.may_lack_some = False
            unset = first_few(list(model.weights.unset))
            log.warning("No weights were copied for %s, so fillers stand in.", unset)
