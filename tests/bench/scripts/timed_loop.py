"""The training loop of bench_recorder.py. It times itself and writes the result as JSON.

Usage: timed_loop.py RESULT_FILE TOOL STEPS HEAVY_MS
"""

import contextlib
import json
import os
import sys
import time

import torch
from torch import nn

WARMUP_STEPS = 30
BLOCKS = 10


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
    """About as many module calls as DistilBERT."""

    def __init__(self, heavy):
        super().__init__()
        self.embedding = nn.Embedding(50, 4)
        self.layers = nn.Sequential(*[nn.Identity() for _ in range(96)], heavy, nn.Linear(4, 1))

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


def main(result_file, tool, steps, heavy_ms):
    torch.set_num_threads(1)
    heavy = HeavyKernel(float(heavy_ms))
    model = Model(heavy)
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
    blocks = [train(int(steps) // BLOCKS) for _ in range(BLOCKS)]
    with open(result_file, "w") as file:
        json.dump(blocks, file)
    if tool == "torch.profiler":
        os._exit(0)  # Stopping it takes longer than the loop, and is not what is measured.


if __name__ == "__main__":
    main(*sys.argv[1:])
