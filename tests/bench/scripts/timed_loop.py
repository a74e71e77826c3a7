"""The training loop of bench_recorder.py.

It connects to a Unix socket, and for each step count that it reads there, trains and answers with its timing.
Usage: timed_loop.py SOCKET TOOL MODULES HEAVY_MS
"""

import contextlib
import json
import os
import socket
import sys
import time

import torch
from torch import nn

WARMUP_STEPS = 30


class HeavyKernel(nn.Module):
    """Stands for a real model's kernels and empties the caches as they do. Its own time is taken out again."""

    def __init__(self, milliseconds):
        super().__init__()
        self.seconds = milliseconds / 1000
        self.spent = 0.0
        self.matrix, self.vector = torch.ones(2048, 2048), torch.ones(2048)

    def forward(self, x):
        start = time.perf_counter()
        while time.perf_counter() - start < self.seconds:
            self.matrix @ self.vector
        self.spent += time.perf_counter() - start
        return x


class Model(nn.Module):
    def __init__(self, modules, heavy):
        super().__init__()
        self.embedding = nn.Embedding(50, 4)
        self.layers = nn.Sequential(*[nn.Identity() for _ in range(modules)], heavy, nn.Linear(4, 1))

    def forward(self, input_ids, attention_mask):
        return (self.layers(self.embedding(input_ids))[..., 0] * attention_mask).mean()


def instrument(tool, model):
    """Returns what to enter around each step."""
    if tool == "traceml":
        import traceml_ai

        traceml_ai.init(mode="auto")
        return lambda: traceml_ai.trace_step(model)
    if tool == "torch.profiler":
        torch.profiler.profile().start()
    return contextlib.nullcontext


def resident_megabytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def main(address, tool, modules, heavy_ms):
    torch.set_num_threads(1)
    heavy = HeavyKernel(float(heavy_ms))
    model = Model(int(modules), heavy)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    around_step = instrument(tool, model)
    batch = {"input_ids": torch.ones(8, 16, dtype=torch.long), "attention_mask": torch.ones(8, 16, dtype=torch.long)}

    def train(count):
        start, heavy.spent = time.perf_counter(), 0.0
        for inputs in torch.utils.data.DataLoader([batch] * count, batch_size=None, collate_fn=dict):
            with around_step():
                model(**inputs).backward()
                optimizer.step()
                optimizer.zero_grad()
        return {"ms": (time.perf_counter() - start - heavy.spent) / count * 1000, "megabytes": resident_megabytes()}

    train(WARMUP_STEPS)
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    for line in connection.makefile():
        connection.sendall(json.dumps(train(int(line))).encode() + b"\n")
    if tool == "torch.profiler":
        os._exit(0)  # Stopping it takes longer than the loop, and is not what is measured.


if __name__ == "__main__":
    main(*sys.argv[1:])
