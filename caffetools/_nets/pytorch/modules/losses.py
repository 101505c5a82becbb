"""The losses, from which `Net.backward` starts in a net that feeds itself."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class CrossEntropyLoss(nn.Module):
    """After a softmax along `axis`, or without an axis after a sigmoid."""

    def __init__(
        self, axis: int | None, ignored: int | None, normalisation: str, with_chances: bool = False
    ) -> None:
        super().__init__()
        self.axis, self.ignored = axis, ignored
        self.normalisation, self.with_chances = normalisation, with_chances

    def forward(self, scores: Tensor, labels: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        labels = labels.detach().flatten()
        counted = torch.ones_like(labels)
        if self.ignored is not None:
            counted = counted * (labels.long() != self.ignored)
        if self.axis is None:
            batch = len(scores)
            losses = F.binary_cross_entropy_with_logits(scores.flatten(), labels, reduction="none")
        else:
            batch = scores.shape[: self.axis].numel()
            rows = scores.movedim(self.axis, -1).reshape(len(labels), -1)
            losses = F.cross_entropy(rows, (labels * counted).long(), reduction="none")
        valid = counted.sum().clamp(min=1)
        divisors = {"FULL": len(labels), "VALID": valid, "BATCH_SIZE": batch, "NONE": 1}
        loss = (losses * counted).sum() / divisors[self.normalisation]
        return (loss, scores.detach().softmax(self.axis)) if self.with_chances else loss


class EuclideanLoss(nn.Module):
    def forward(self, values: Tensor, targets: Tensor) -> Tensor:
        return (values.flatten() - targets.flatten()).square().sum() / (2 * len(values))
