"""Modules that work value by value."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Abs(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.abs()


class Clip(nn.Module):
    def __init__(self, low: float, high: float) -> None:
        super().__init__()
        self.low, self.high = low, high

    def forward(self, x: Tensor) -> Tensor:
        return x.clamp(self.low, self.high)


class LeakyReLU6(nn.Module):
    def __init__(self, slope: float) -> None:
        super().__init__()
        self.slope = slope

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self.slope).clamp(max=6)


class Swish(nn.Module):
    def __init__(self, beta: float) -> None:
        super().__init__()
        self.beta = beta

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(self.beta * x)


class Threshold(nn.Module):
    """1 above the threshold, and 0 elsewhere."""

    def __init__(self, threshold: float) -> None:
        super().__init__()
        self.threshold = threshold

    def forward(self, x: Tensor) -> Tensor:
        return (x > self.threshold).to(x.dtype)


class Power(nn.Module):
    """(scale * x + shift) ** power"""

    def __init__(self, power: float = 1, scale: float = 1, shift: float = 0) -> None:
        super().__init__()
        self.power, self.scale, self.shift = power, scale, shift

    def forward(self, x: Tensor) -> Tensor:
        if self.scale != 1:
            x = x * self.scale
        if self.shift:
            x = x + self.shift
        return x if self.power == 1 else x**self.power


class Exp(nn.Module):
    def __init__(self, scale: float = 1, shift: float = 0) -> None:
        super().__init__()
        self.scale, self.shift = scale, shift

    def forward(self, x: Tensor) -> Tensor:
        return torch.exp(x * self.scale + self.shift)


class Log(nn.Module):
    def __init__(self, scale: float = 1, shift: float = 0, log_of_base: float = 1) -> None:
        super().__init__()
        self.scale, self.shift, self.log_of_base = scale, shift, log_of_base

    def forward(self, x: Tensor) -> Tensor:
        return torch.log(x * self.scale + self.shift) / self.log_of_base


class Dropout(nn.Module):
    """Dropout that also drops in eval mode, or whose result is multiplied by a factor."""

    def __init__(self, ratio: float, always_drops: bool = False, factor: float = 1) -> None:
        super().__init__()
        self.ratio, self.always_drops, self.factor = ratio, always_drops, factor

    def forward(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.ratio, self.training or self.always_drops) * self.factor


class Sum(nn.Module):
    def __init__(self, factors: tuple[float, ...] = ()) -> None:
        super().__init__()
        self.factors = factors

    def forward(self, *terms: Tensor) -> Tensor:
        if self.factors:
            terms = tuple(x * factor for x, factor in zip(terms, self.factors, strict=True))
        return sum(terms[1:], terms[0])


class Product(nn.Module):
    def forward(self, x: Tensor, *others: Tensor) -> Tensor:
        for other in others:
            x = x * other
        return x


class Maximum(nn.Module):
    """As in Caffe, a tie's gradient goes to one input. `torch.maximum` would share it out."""

    def forward(self, first: Tensor, second: Tensor, *others: Tensor) -> Tensor:
        x = torch.where(first > second, first, second)
        for other in others:
            x = torch.where(other > x, other, x)
        return x


class Axpy(nn.Module):
    """a * x + y, with one a for each channel of each image."""

    def forward(self, a: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return torch.addcmul(y, a.reshape(*x.shape[:2], *[1] * (x.dim() - 2)), x)


class Scale(nn.Module):
    """Multiplies by a weight, or by a second input, which lines up with the input from `axis` on.

    Given the BatchNorm that it comes `after`, it has that do both steps at once, which is faster.
    """

    def __init__(
        self, shape: tuple[int, ...], axis: int = 1, weight: bool = True, bias: bool = False
    ) -> None:
        super().__init__()
        self.axis = axis
        self.weight = nn.Parameter(torch.ones(shape)) if weight else None
        self.bias = nn.Parameter(torch.zeros(shape)) if bias else None

    def forward(
        self, x: Tensor, factor: Tensor | None = None, after: nn.Module | None = None
    ) -> Tensor:
        if after is not None:
            return after(x, self.weight, self.bias)
        factor = self.weight if factor is None else factor
        assert factor is not None
        shape = (*factor.shape, *[1] * (x.dim() - self.axis - factor.dim()))
        if self.bias is None:
            return x * factor.reshape(shape)
        return torch.addcmul(self.bias.reshape(shape), x, factor.reshape(shape))

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={list(each.shape)}" for name, each in self.named_parameters())


class Bias(nn.Module):
    """Adds a bias, or a second input, which lines up with the input from `axis` on."""

    def __init__(self, shape: tuple[int, ...], axis: int = 1, bias: bool = True) -> None:
        super().__init__()
        self.axis = axis
        self.bias = nn.Parameter(torch.zeros(shape)) if bias else None

    def forward(self, x: Tensor, term: Tensor | None = None) -> Tensor:
        term = self.bias if term is None else term
        assert term is not None
        return x + term.reshape((*term.shape, *[1] * (x.dim() - self.axis - term.dim())))
