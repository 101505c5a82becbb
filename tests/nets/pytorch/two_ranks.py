"""Trains net.prototxt in two processes that meet through a file, and saves each one's weights."""

import os
import sys

import torch
from torch import distributed

from caffetools import save_caffemodel, to_torch

sys.modules["onnxruntime"] = None  # importing it would fail
os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"


def train(rank):
    store = distributed.FileStore("meeting", 2)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    torch.manual_seed(rank)  # other weights to start from, and other data
    net = torch.nn.parallel.DistributedDataParallel(to_torch("net.prototxt", outputs="fc").train())
    if rank == 0:
        save_caffemodel(net, "start.caffemodel")
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        scores = net(torch.randn(4, 4, 5, 6))
        torch.nn.functional.cross_entropy(scores, torch.arange(4)).backward()
        optimizer.step()
    save_caffemodel(net, f"{rank}.caffemodel")
    distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
