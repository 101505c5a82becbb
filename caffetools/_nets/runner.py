"""Running a model again and again, on inputs of any shape, with as few sessions as possible."""

import functools
from collections.abc import Collection, Mapping
from typing import NamedTuple

from caffetools._base.parallel import resolve_jobs
from caffetools._base.types import Array
from caffetools._nets.graph import Dims, Graph, Key
from caffetools._nets.model import Model
from caffetools._nets.runtime import Session, load_runtime
from caffetools._nets.window_chain import Chain

_SESSIONS = 4  # kept at a time; each has a copy of the weights
_GRAPHS = 64

Shapes = tuple[tuple[str, Dims], ...]


class _Served(NamedTuple):
    """A session, with what it computes."""

    purpose: object  # its span, outputs and device
    session: Session
    shapes: set[Shapes]  # of the inputs that it is known to take


class Runner:
    """The first size gets a graph of its own, which is the fastest. All others share one."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._first_sizes: dict[range, list[Dims]] = {}
        self._sessions: list[_Served] = []  # the latest used first
        self._translate = functools.lru_cache(_GRAPHS)(functools.partial(_translate, model, {}))
        if model.net.layers:
            load_runtime()  # so that a missing extra shows at once

    def graph(self, shapes: Mapping[str, Dims], span: range) -> Graph:
        sizes = [shape[1:] for shape in shapes.values()]
        free_size = self._first_sizes.get(span, sizes) != sizes
        return self._translate(tuple(shapes.items()), span, free_size)

    def session(
        self, shapes: Mapping[str, Dims], span: range, outputs: Collection[Key], gpu: int | None
    ) -> Session:
        purpose, served = (span, frozenset(outputs), gpu), tuple(shapes.items())
        for entry in self._sessions:
            if entry.purpose == purpose and (
                served in entry.shapes or entry.session.fits(self.graph(shapes, span))
            ):
                self._sessions.remove(entry)
                break
        else:
            del self._sessions[_SESSIONS - 1 :]
            graph = self.graph(shapes, span)
            threads = 1 if graph.is_tiny else resolve_jobs(None)
            entry = _Served(purpose, Session(graph, [*outputs], threads=threads, gpu=gpu), set())
            self._first_sizes.setdefault(span, [shape[1:] for shape in shapes.values()])
        entry.shapes.add(served)
        self._sessions.insert(0, entry)
        return entry.session

    def run(
        self, inputs: Mapping[str, Array], span: range, outputs: Collection[Key], gpu: int | None
    ) -> dict[Key, Array]:
        if not outputs:
            return {}
        shapes = {name: array.shape for name, array in inputs.items()}
        return self.session(shapes, span, outputs, gpu).run(dict(inputs))


def _translate(
    model: Model, chains: dict[range, Chain | None], shapes: Shapes, span: range, free_size: bool
) -> Graph:
    chain = chains.get(span) if free_size else None
    if chain and (graph := chain.resized(shapes[0][1])):
        return graph
    graph = model.graph(dict(shapes), span, free_size=free_size, allow_unset=True)
    if free_size and (chain or span not in chains):
        chains[span] = Chain.of(graph, model.net.layers)
    return graph
