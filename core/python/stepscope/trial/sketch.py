"""Reduces tensors to a few numbers whose distances are about those of the tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

_BUCKETS = 256
_MAX_ELEMENTS = 4_000_000


def sample_of(torch: Any, tensors: Iterable[Any]) -> Any:
    """Evenly spaced elements of all, on the host."""
    flat = [each.detach() for each in tensors]
    flat = [each.to_local() if hasattr(each, "to_local") else each for each in flat]
    flat = [(each.to_dense() if each.is_sparse else each).flatten() for each in flat]
    # Odd, so that it does not keep to a few columns.
    stride = (sum(each.numel() for each in flat) // _MAX_ELEMENTS) | 1
    parts = [each[::stride].cpu().to(torch.float64, copy=True) for each in flat]
    return torch.cat(parts) if parts else torch.zeros(0, dtype=torch.float64, device="cpu")


def sketch_of(torch: Any, values: Any) -> str:
    """The norm, then sums of the values under fixed random signs. It leaves the script's generators alone."""
    generator = torch.Generator().manual_seed(0)
    padded = torch.nn.functional.pad(values, (0, -len(values) % _BUCKETS))
    signs = torch.randint(2, padded.shape, generator=generator, device="cpu") * 2 - 1
    sums = (padded * signs).view(len(padded) // _BUCKETS, _BUCKETS).sum(0)
    return " ".join(f"{number:.12e}" for number in (values.norm().item(), *sums.tolist()))
