"""`python -m benchmarks.torch_steps NET ROUNDS` times training steps of a net in two forms.

One comes from `to_torch`, and one is written by hand. They take turns, on one thread. It prints the
median CPU seconds of a step for each, and the median of their ratios.
"""

import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

import caffetools
from benchmarks import architectures


def lenet() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(800, 500), nn.ReLU(inplace=True), nn.Linear(500, 10)),
    )


def _unit(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1, relu: bool = True
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), *[nn.ReLU(inplace=True)] * relu)


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        outputs = 4 * width
        self.shortcut = nn.Identity()
        if inputs != outputs:
            self.shortcut = _unit(inputs, outputs, 1, stride, relu=False)
        narrow = _unit(inputs, width, 1, stride), _unit(width, width, 3)
        self.branch = nn.Sequential(*narrow, _unit(width, outputs, 1, relu=False))

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x).add_(self.shortcut(x)).relu_()


def resnet() -> nn.Module:
    layers, channels = [_unit(3, 64, 7, 2), nn.MaxPool2d(3, 2, ceil_mode=True)], 64
    for stage, count in enumerate((3, 4, 6, 3)):
        for block in range(count):
            layers.append(_Bottleneck(channels, 64 << stage, 2 if stage and not block else 1))
            channels = 256 << stage
    return nn.Sequential(*layers, nn.AvgPool2d(7), nn.Flatten(), nn.Linear(channels, 1000))


def mobilenet() -> nn.Module:
    layers, channels = [_unit(3, 32, 3, 2)], 32
    for width in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
        stride = 2 if channels < width and width > 64 else 1
        layers += [_unit(channels, channels, 3, stride, channels), _unit(channels, width, 1)]
        channels = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, 1000, 1))


class Case(NamedTuple):
    prototxt: str
    by_hand: Callable[[], nn.Module]
    batch: tuple[int, ...]
    steps: int  # of one turn


CASES = {
    "lenet": Case(architectures.lenet(), lenet, (64, 1, 28, 28), 10),
    "lenet_single": Case(architectures.lenet(), lenet, (1, 1, 28, 28), 100),
    "resnet": Case(architectures.resnet(), resnet, (4, 3, 224, 224), 1),
    "mobilenet": Case(architectures.mobilenet(), mobilenet, (4, 3, 224, 224), 1),
}


def _converted(case: Case, by_hand: nn.Module) -> nn.Module:
    """Up to the scores, and with the weights of the hand-written net."""
    (scores,) = re.findall(r'"Softmax" bottom: "(\w+)"', case.prototxt)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "net.prototxt")
        path.write_text(case.prototxt)
        net = caffetools.to_torch(path, outputs=scores).train()
    for ours, theirs in zip(net.parameters(), by_hand.parameters(), strict=True):
        ours.data.copy_(theirs)
    return net


def _timer(net: nn.Module, images: Tensor, labels: Tensor, steps: int) -> Callable[[], float]:
    optimizer = torch.optim.SGD(net.parameters(), lr=1e-4, momentum=0.9)

    def seconds_a_step() -> float:
        started = time.process_time()
        for _ in range(steps):
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(images).flatten(1), labels).backward()
            optimizer.step()
        return (time.process_time() - started) / steps

    return seconds_a_step


def main(case: Case, rounds: int) -> None:
    torch.set_num_threads(1)
    images, labels = torch.randn(case.batch), torch.randint(10, case.batch[:1])
    by_hand = case.by_hand()
    converted = _converted(case, by_hand)
    torch.testing.assert_close(converted(images), by_hand(images), rtol=1e-3, atol=1e-3)
    ours, theirs = (_timer(net, images, labels, case.steps) for net in (converted, by_hand))
    _warm_up, *pairs = [(ours(), theirs()) for _ in range(rounds + 1)]
    times = map(statistics.median, zip(*pairs, strict=True))
    print(*times, statistics.median(first / second for first, second in pairs))


if __name__ == "__main__":
    main(CASES[sys.argv[1]], int(sys.argv[2]))
