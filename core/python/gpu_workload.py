"""The training that `stepscope doctor --gpu` records, with marker kernels in known numbers.

It lies outside the package, so that the recorder takes it for a user's script. Arguments: device, width, steps.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import torch

KERNELS_IN_GRAPH = 3
# In between the host runs ahead, so that kernels run during a later step than the one that launched them.
STEPS_BETWEEN_WAITS = 4


def graph_of_markers(flags: Any) -> Callable[[], None]:
    def launch() -> None:
        for _ in range(KERNELS_IN_GRAPH):
            flags.logical_not_()

    if not flags.is_cuda:
        return launch
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch()
    replay: Callable[[], None] = graph.replay
    return replay


def train(device: str, width: int, steps: int) -> None:
    layers = [layer for _ in range(8) for layer in (torch.nn.Linear(width, width), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    inputs = torch.randn(width, width, device=device)
    marks = torch.zeros(64, dtype=torch.int32, device=device)
    flags = torch.zeros(64, dtype=torch.bool, device=device).logical_not_()
    replay = graph_of_markers(flags)

    def mark_from_autograds_thread(_: Any) -> None:
        marks.bitwise_not_()

    for step in range(steps):
        loss = model(inputs).square().mean()
        loss.register_hook(mark_from_autograds_thread)
        loss.backward()
        for _ in range(step % 5):
            marks.bitwise_not_()
        replay()
        if step % STEPS_BETWEEN_WAITS == 0:
            loss.item()
            time.sleep(0.005)  # A GPU that is never idle would make NVML's agreement trivial.
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
