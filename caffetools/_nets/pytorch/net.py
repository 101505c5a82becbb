"""The module that `to_torch` returns."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torch import Tensor, nn

from caffetools._base.wording import first_few
from caffetools._nets.pytorch.calls import Call, join_batch_norms, needed_for
from caffetools._nets.pytorch.saving import SavedNet
from caffetools.errors import OptionError


class _Route(NamedTuple):
    needs: set[str]  # inputs
    steps: list[tuple[Call, list[str]]]  # each call, and the blobs that are done with after it


class CaffeNet(nn.Module):
    """A Caffe net, with a submodule for each layer. `inputs` and `outputs` name its blobs."""

    def __init__(
        self, calls: Sequence[Call], inputs: Sequence[str], outputs: Sequence[str], saved: SavedNet
    ) -> None:
        super().__init__()
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        self._calls, self._saved = list(calls), saved
        self._routes = {self.outputs: self._find_route(self.outputs)}

    def forward(
        self, /, *inputs: Tensor, outputs: str | Iterable[str] | None = None, **named: Tensor
    ) -> Tensor | dict[str, Tensor]:
        """A tensor for one output, and a dict for several. `outputs` may name any blobs."""
        wanted = self.outputs if outputs is None else blob_names(outputs)
        if wanted not in self._routes:
            self._routes[wanted] = self._find_route(wanted)
        route = self._routes[wanted]
        blobs = dict(zip(self.inputs, inputs, strict=False), **named)
        is_surplus = len(blobs) != len(inputs) + len(named) or blobs.keys() - set(self.inputs)
        if is_surplus or route.needs - blobs.keys():
            raise OptionError(
                f"The net takes the inputs {list(self.inputs)}, in this order or by name. It got "
                f"{len(inputs)} in order and {list(named) or 'none'} by name."
            )
        for call, done in route.steps:
            tops = call.run(self, [blobs[name] for name in call.bottoms])
            for name, top in zip(call.tops, tops, strict=True):
                blobs[name] = top
            for name in done:
                del blobs[name]
        return blobs[wanted[0]] if len(wanted) == 1 else {name: blobs[name] for name in wanted}

    def _find_route(self, outputs: Sequence[str]) -> _Route:
        calls, needs = needed_for(outputs, self._calls)
        if unknown := sorted(needs - set(self.inputs)):
            made = list(dict.fromkeys(top for call in reversed(self._calls) for top in call.tops))
            raise OptionError(
                f"The module has no blob '{unknown[0]}'. It holds only the layers that lead to its "
                f"outputs, which make {first_few(made)}."
            )
        steps, later = [], set(outputs)
        for call in reversed(join_batch_norms(outputs, calls)):
            steps.append((call, sorted({*call.bottoms, *call.tops} - later)))
            later.update(call.bottoms)
        return _Route(needs, steps[::-1])


def blob_names(outputs: str | Iterable[str]) -> tuple[str, ...]:
    """One name or several, each once."""
    is_several = isinstance(outputs, Iterable) and not isinstance(outputs, str)
    names = tuple(outputs) if is_several else (outputs,)
    if not names or not all(isinstance(name, str) for name in names):
        raise OptionError(f"outputs must name one or more blobs, not {outputs!r}.")
    return tuple(dict.fromkeys(map(str, names)))
