"""Finding the blob that a user names."""

import difflib

from caffetools._base.wording import first_few
from caffetools._nets.graph import Graph
from caffetools._nets.model import Model
from caffetools.errors import OptionError


def find_blob(model: Model, graph: Graph, name: str) -> str:
    """The blob of this name, or else the one that the layer of this name writes."""
    tops = {layer.name: layer.top[0] for layer in model.net.layers if layer.top}
    blob = name if name in graph.blobs else tops.get(name)
    if blob is None:
        likely = difflib.get_close_matches(name, graph.blobs, 5, 0.4) or [*graph.blobs][::-1]
        raise OptionError(
            f"{model.path} has no blob '{name}'. It has {first_few(likely, len(graph.blobs))}."
        )
    return blob
