"""Sets up a training process as the LibTorch worker sets up its own."""

from __future__ import annotations

import os
import resource
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..prepare.job import Job, PrepareError
from .device import choose_device


@dataclass
class Process:
    device: Any
    rank: int
    world_size: int


def limit_memory_growth(limit_bytes: int) -> None:
    """An allocation beyond this raises an error that can be reported, instead of triggering the OOM killer."""
    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or used + limit_bytes < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (used + limit_bytes, hard))


def set_up_process(job: Job) -> Process:
    spec = job["spec"]
    device = choose_device(job)
    if device.type == "cuda":
        if spec["memory-limit"]:
            raise PrepareError("--memory-limit applies only to training on the CPU.")
        if spec["precision"] == "bf16" and not torch.cuda.is_bf16_supported(including_emulation=False):
            raise PrepareError("--precision bf16 needs an Ampere GPU or newer. Use fp16.")
        torch.backends.cuda.matmul.allow_tf32 = spec["precision"] == "tf32"
    share = max(1, job["usable_cores"] // spec["processes"])
    # torchrun lowers PyTorch's own default to one thread.
    torch.set_num_threads(spec["threads"] or (share if "RANK" in os.environ else min(share, torch.get_num_threads())))
    torch.manual_seed(spec["seed"])
    return Process(device, int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))


def apply_memory_limit(job: Job, process: Process) -> None:
    """Call once the libraries are imported: their memory should not count towards the limit."""
    limit = job["spec"]["memory-limit"] * 1e9 or job["available_memory_bytes"]
    if process.device.type == "cpu" and limit:
        limit_memory_growth(int(limit / job["spec"]["processes"]))
