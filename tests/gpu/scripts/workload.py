"""Parts of training loops that keep a simulated GPU busy. Each finished step notes the truth in true_steps.json."""

import atexit
import ctypes
import json
from pathlib import Path

import torch
from torch import nn

_true_steps = []


def layers(width=4096, depth=3, device="cuda"):
    model = nn.Sequential(*(nn.Linear(width, width, dtype=torch.bfloat16, device=device) for _ in range(depth)))
    return model, torch.optim.SGD(model.parameters(), lr=0.01, fused=True)


def rows(count=32768, width=4096, device="cuda"):
    return torch.empty(count, width, dtype=torch.bfloat16, device=device)


def update(model, optimizer, inputs):
    optimizer.zero_grad()
    loss = model(inputs).mean()
    loss.backward()
    optimizer.step()
    return loss


def step(model, optimizer, inputs):
    loss = update(model, optimizer, inputs)
    note_true_step(inputs.device.index)
    return loss


def note_true_step(device=0):
    totals = (ctypes.c_int64 * 3)()
    ctypes.CDLL(None).simgpuTotals(device, totals)
    work_ends, kernel_ns, kernels = totals
    _true_steps.append({"end": work_ends, "kernel_ns": kernel_ns, "kernels": kernels})


atexit.register(lambda: Path("true_steps.json").write_text(json.dumps(_true_steps)))
