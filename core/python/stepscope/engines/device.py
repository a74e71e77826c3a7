"""Chooses the device as the LibTorch worker does, with the same messages."""

from __future__ import annotations

import ctypes
import os
import re
from pathlib import Path
from typing import Any

import torch

from ..prepare.job import Job, PrepareError

OTHER_PYTORCH = "with STEPSCOPE_PYTHON naming a PyTorch that suits it"


def driver_cuda_version() -> int | None:
    """12040 for a driver that runs CUDA up to 12.4, and None without a driver."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value


def why_cuda_is_unavailable() -> str:
    if not torch.version.cuda:
        return "this PyTorch was built without CUDA"
    driver, needed = driver_cuda_version(), int(torch.version.cuda.partition(".")[0])
    if driver and driver // 1000 < needed:
        return (
            f"the NVIDIA driver is too old: it runs CUDA up to {driver // 1000}.{driver % 1000 // 10}, "
            f"and this PyTorch needs CUDA {needed}. Update the driver, or build {OTHER_PYTORCH}"
        )
    return "PyTorch finds no NVIDIA driver or GPU"


def why_gpu_is_unusable(index: int) -> str | None:
    if not torch.cuda.is_available():
        return why_cuda_is_unavailable()
    if index >= torch.cuda.device_count():
        return f"the visible GPUs are numbered 0 to {torch.cuda.device_count() - 1}"
    built = re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    min_capability = min(map(int, built), default=0)
    gpu = torch.cuda.get_device_properties(index)
    if 10 * gpu.major + gpu.minor >= min_capability:
        return None
    return (
        f"the {gpu.name} is too old: it has compute capability {gpu.major}.{gpu.minor}, "
        f"and this PyTorch needs {min_capability / 10} or more. Build {OTHER_PYTORCH}"
    )


def choose_device(job: Job) -> Any:
    """If `auto` picks the CPU although a driver is installed, the job folder's no_cuda.txt says why."""
    request = job["spec"]["device"]
    if request == "cpu":
        return torch.device("cpu")
    index = int(request.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    cause = why_gpu_is_unusable(index)
    if cause is None:
        torch.cuda.set_device(index)
        return torch.device("cuda", index)
    # Ranks cannot be split between GPUs and the CPU.
    if request != "auto" or (index > 0 and why_gpu_is_unusable(0) is None):
        raise PrepareError(
            f"--device {request} cannot be used: CUDA is not available, because {cause}. "
            "Use --device cpu to train on the CPU."
        )
    if driver_cuda_version() is not None and index == 0:
        note = f"--device auto chose the CPU, because {cause}."
        (Path(job["folder"]) / "no_cuda.txt").write_text(note, encoding="utf-8")
    return torch.device("cpu")
