"""Measures what the training device reaches on a matrix multiply, once the script has finished."""

from __future__ import annotations

from time import perf_counter
from typing import Any

_LONG_ENOUGH_S = 0.004
_LARGEST_SIZE = 4096
_REPEATS = 3


def matmul_flops(torch: Any, device: Any, precision: str) -> float | None:
    """FLOP/s. It draws no random numbers, so a notebook's later cells are not affected."""
    dtype = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}.get(precision)
    if dtype is None or device.type not in ("cpu", "cuda"):
        return None
    size = 128
    try:
        while True:
            matrix = torch.linspace(-1, 1, size * size, device=device).to(dtype).view(size, size)
            seconds = min(_time_product(torch, matrix) for _ in range(_REPEATS))
            if seconds >= _LONG_ENOUGH_S or size >= _LARGEST_SIZE:
                return 2 * size**3 / seconds
            size *= 2
    except RuntimeError:
        return None  # No memory to spare, or no such multiply on this device.


def _time_product(torch: Any, matrix: Any) -> float:
    start = perf_counter()
    torch.mm(matrix, matrix.t())
    if matrix.is_cuda:
        torch.cuda.synchronize(matrix.device)
    return perf_counter() - start
