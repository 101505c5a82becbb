"""Modules that normalise."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class BatchNorm(nn.Module):
    """Caffe's batch normalisation. It has no weights: those are in the Scale that follows.

    The running statistics are a weighted mean over the batches so far, whose weights fall by
    `decay` a step and add up to `count`. So the first batch replaces the zeros entirely.
    """

    def __init__(
        self,
        channels: int,
        eps: float = 1e-5,
        decay: float = 0.999,
        by_batch_in_train: bool = True,
        by_batch_in_eval: bool = False,
    ) -> None:
        super().__init__()
        self.eps, self.decay = eps, decay
        self.by_batch_in_train, self.by_batch_in_eval = by_batch_in_train, by_batch_in_eval
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.zeros(channels))
        self.register_buffer("count", torch.zeros(1))

    def forward(
        self, x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None
    ) -> Tensor:
        if not (self.by_batch_in_train if self.training else self.by_batch_in_eval):
            return F.batch_norm(x, self.running_mean, self.running_var, weight, bias, eps=self.eps)
        # With a momentum of 1, these two receive the statistics of the batch.
        mean, variance = torch.zeros_like(self.running_mean), torch.zeros_like(self.running_var)
        y = F.batch_norm(x, mean, variance, weight, bias, training=True, momentum=1.0, eps=self.eps)
        if self.training:
            share = self.count.mul_(self.decay).add_(1).reciprocal()
            self.running_mean.lerp_(mean, share)
            self.running_var.lerp_(variance, share)
        return y

    def extra_repr(self) -> str:
        return f"{len(self.running_mean)}, eps={self.eps}, by_batch={self.by_batch_in_train}"


class AffineBatchNorm(nn.Module):
    """The batch normalisation of Caffe's forks, with its own weight and bias."""

    def __init__(
        self,
        channels: int,
        eps: float = 1e-5,
        decay: float = 0.999,
        by_batch_in_train: bool = True,
        by_batch_in_eval: bool = False,
        stores_statistics: bool = True,
    ) -> None:
        super().__init__()
        self.eps, self.decay = eps, decay
        self.by_batch_in_train, self.by_batch_in_eval = by_batch_in_train, by_batch_in_eval
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        for name in ("running_mean", "running_var"):
            self.register_buffer(name, torch.zeros(channels) if stores_statistics else None)

    def forward(self, x: Tensor) -> Tensor:
        by_batch = self.by_batch_in_train if self.training else self.by_batch_in_eval
        momentum = 1 - self.decay if self.training else 0.0
        statistics = self.running_mean, self.running_var
        return F.batch_norm(x, *statistics, self.weight, self.bias, by_batch, momentum, self.eps)


class WithinChannelNorm(nn.Module):
    """Local response normalisation over a square of pixels."""

    def __init__(self, size: int, alpha: float, beta: float) -> None:
        super().__init__()
        self.size, self.alpha, self.beta = size, alpha, beta

    def forward(self, x: Tensor) -> Tensor:
        means = F.avg_pool2d(x * x, self.size, stride=1, padding=self.size // 2)
        return x * (1 + self.alpha * means) ** -self.beta


class MeanVarianceNorm(nn.Module):
    """Its result has at least four axes."""

    def __init__(self, axes: tuple[int, ...], eps: float, divides: bool = True) -> None:
        super().__init__()
        self.axes, self.eps, self.divides = axes, eps, divides

    def forward(self, x: Tensor) -> Tensor:
        x = x.reshape(*x.shape, *[1] * (4 - x.dim()))
        x = x - x.mean(self.axes, keepdim=True)
        if not self.divides:
            return x
        # A norm has a gradient where a plane is constant, and a square root does not.
        length = torch.linalg.vector_norm(x, dim=self.axes, keepdim=True)
        return x / (length * (length.numel() / x.numel()) ** 0.5 + self.eps)


class Normalize(nn.Module):
    """Scales to a length of 1 over `axes`, and then each channel by its weight."""

    def __init__(self, weights: int, axes: tuple[int, ...], eps: float) -> None:
        super().__init__()
        self.axes, self.eps = axes, eps
        self.weight = nn.Parameter(torch.ones(weights))

    def forward(self, x: Tensor) -> Tensor:
        unit = x * torch.rsqrt((x * x).sum(self.axes, keepdim=True) + self.eps)
        return unit * self.weight.reshape(-1, *[1] * (x.dim() - 2))
