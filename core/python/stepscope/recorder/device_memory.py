"""Finds the run's own peak of GPU memory, and leaves the script's statistics as they are."""

from __future__ import annotations

from typing import Any

from .observations import Observations

_SAMPLED = (
    "The process had used more GPU memory before this recording, which hides its own peak. "
    "The figure is the most that was sampled. Call torch.cuda.reset_peak_memory_stats() first for the exact one."
)


def memory_fraction(torch: Any, index: int) -> float:
    """The share of the GPU that the script allows its allocator."""
    try:
        return float(torch.cuda.get_per_process_memory_fraction(index))
    except (AttributeError, RuntimeError):
        return 1.0  # An older PyTorch, or another allocator.


class PeakMemory:
    def __init__(self, torch: Any, observations: Observations) -> None:
        self._cuda = torch.cuda
        self._observations = observations
        devices = range(self._cuda.device_count() if self._cuda.is_initialized() else 0)
        self._earlier_peaks = {index: self._allocated(index).get("peak") for index in devices}
        self._sampled = 0
        self._is_hidden = False
        self.device: int | None = None

    def sample(self) -> None:
        if self.device is not None and self._earlier_peaks.get(self.device):
            self._sampled = max(self._sampled, self._allocated(self.device).get("current", 0))

    def read(self) -> int | None:
        peak = self._allocated(self.device).get("peak") if self.device is not None else None
        self._is_hidden = bool(peak) and peak == self._earlier_peaks.get(self.device or 0) and peak != self._sampled
        if self._is_hidden:
            return self._sampled or None
        self._earlier_peaks = {}
        return peak

    def finish(self) -> None:
        self.read()
        if self._is_hidden:
            self._observations.note("memory_sampled", _SAMPLED)

    def _allocated(self, device: int) -> dict[str, int]:
        try:
            return dict(self._cuda.memory_stats_as_nested_dict(device)["allocated_bytes"]["all"])
        except (RuntimeError, KeyError):
            return {}  # A pluggable allocator keeps no statistics.
