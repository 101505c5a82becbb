"""Caffe's LSTM."""

import torch
from torch import Tensor, nn


class LSTM(nn.Module):
    """Over steps x sequences x values, from a state of zeros.

    It has Caffe's one bias and Caffe's order of gates: input, forget, output and cell.
    """

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.weight_ih = nn.Parameter(torch.zeros(4 * size, inputs))
        self.bias = nn.Parameter(torch.zeros(4 * size))
        self.weight_hh = nn.Parameter(torch.zeros(4 * size, size))

    def forward(self, x: Tensor) -> Tensor:
        blobs = self.weight_ih, self.weight_hh, self.bias, torch.zeros_like(self.bias)
        # PyTorch has the last two gates the other way round.
        weights = [blob.unflatten(0, (4, -1))[[0, 1, 3, 2]].flatten(0, 1) for blob in blobs]
        steps, state = x.reshape(*x.shape[:2], -1), x.new_zeros(1, x.shape[1], self.size)
        shape = {"num_layers": 1, "bidirectional": False, "batch_first": False, "has_biases": True}
        with_gradient = torch.is_grad_enabled()
        return torch.lstm(
            steps, (state, state), weights, dropout=0.0, train=with_gradient, **shape
        )[0]
