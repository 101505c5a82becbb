"""Whether the backward pass would ask a layer for a gradient that it does not have."""

from caffetools._analysis.project.building import BuiltLayer, BuiltNet
from caffetools._analysis.project.findings import Findings
from caffetools._analysis.project.solver import is_loss

# By type, the bottom that has none.
_NO_GRADIENT = {
    **dict.fromkeys(("ArgMax", "Embed", "Threshold"), 0),
    **dict.fromkeys(("HingeLoss", "InfogainLoss", "MultinomialLogisticLoss", "SoftmaxWithLoss"), 1),
}


def check_gradients(net: BuiltNet, findings: Findings) -> None:
    """Caffe goes back through the blobs that lie between trained weights and a loss."""
    learned: set[str] = set()
    wanted = []  # for each layer, the bottoms that a gradient would have to reach
    for built in net.layers:
        layer = built.layer
        passes = list(layer.propagate_down) or [True] * len(layer.bottom)
        open_bottoms = {name for name, flag in zip(layer.bottom, passes, strict=False) if flag}
        wanted.append(open_bottoms & learned)
        if wanted[-1] or _learns(built):
            learned.update(layer.top)
    under_loss: set[str] = set()
    for built, bottoms in zip(reversed(net.layers), reversed(wanted), strict=True):
        layer = built.layer
        has_loss = is_loss(layer) and (not layer.loss_weight or any(layer.loss_weight))
        if not has_loss and not under_loss.intersection(layer.top):
            continue
        under_loss.update(bottoms)
        index = _NO_GRADIENT.get(layer.type)
        if index is not None and built.weights is not None and layer.bottom[index] in bottoms:
            text = (
                f"it has no gradient for '{layer.bottom[index]}', which depends on trained "
                "weights. Set propagate_down: false for that bottom."
            )
            findings.fail("no_gradient", built.place, text)


def _learns(built: BuiltLayer) -> bool:
    if not built.weights or built.layer.type == "BatchNorm":
        return False
    rates = [spec.lr_mult for spec in built.layer.param]
    return len(rates) < len(built.weights) or any(rates)
