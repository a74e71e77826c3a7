"""Measures the training device's matmul throughput and memory bandwidth, once the script has finished."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from time import perf_counter
from typing import Any

_MIN_DURATION_S = 0.004
_MAX_SIZE = 4096
_REPEATS = 3
# Larger than caches, and than any block whose release moves the C allocator's thresholds.
_COPIED_BYTES = 32 << 20


def matmul_flops(torch: Any, device: Any, precision: str) -> float | None:
    """FLOP/s. It draws no random numbers, so a notebook's later cells are not affected."""
    dtype = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}.get(precision)
    if dtype is None or device.type not in ("cpu", "cuda"):
        return None
    try:
        with _tf32_switched(torch, precision == "tf32") if device.type == "cuda" else contextlib.nullcontext():
            return _flops_at_full_size(torch, device, dtype)
    except RuntimeError:
        return None  # No memory to spare, or no such multiply on this device.


def cpu_bytes_per_second(torch: Any) -> float:
    """Bytes read and written by a copy."""
    source, target = torch.ones(2, _COPIED_BYTES, dtype=torch.uint8, device="cpu").view(torch.float32)
    times = []
    for _ in range(_REPEATS):
        start = perf_counter()
        target.copy_(source)
        times.append(perf_counter() - start)
    return 2 * _COPIED_BYTES / min(times)


@contextlib.contextmanager
def _tf32_switched(torch: Any, is_on: bool) -> Iterator[None]:
    """cuDNN has its own TF32 flag, so the matmul flag may differ from the model's precision."""
    backend = torch.backends.cuda.matmul
    # Reading `allow_tf32` raises once the script has set `fp32_precision`.
    has_new_flag = hasattr(torch.backends, "fp32_precision")
    name, off, on = ("fp32_precision", "ieee", "tf32") if has_new_flag else ("allow_tf32", False, True)
    before = getattr(backend, name)
    if (before == on) == is_on:
        yield
        return
    setattr(backend, name, on if is_on else off)
    try:
        yield
    finally:
        setattr(backend, name, before)


def _flops_at_full_size(torch: Any, device: Any, dtype: Any) -> float:
    size = 128
    while True:
        matrix = torch.linspace(-1, 1, size * size, device=device).to(dtype).view(size, size)
        seconds = min(_time_product(torch, matrix) for _ in range(_REPEATS))
        if seconds >= _MIN_DURATION_S or size >= _MAX_SIZE:
            return 2 * size**3 / seconds
        size *= 2


def _time_product(torch: Any, matrix: Any) -> float:
    start = perf_counter()
    torch.mm(matrix, matrix.t())
    if matrix.is_cuda:
        torch.cuda.synchronize(matrix.device)
    return perf_counter() - start
