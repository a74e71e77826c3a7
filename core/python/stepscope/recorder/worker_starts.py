"""Times the wait for a training loader whose workers start anew with each pass over the data."""

from __future__ import annotations

from time import monotonic_ns
from typing import Any

from .observations import Observations


class WorkerStarts:
    """A start lasts from `iter(loader)` to the first batch, and counts once a backward pass follows it."""

    def __init__(self, observations: Observations) -> None:
        self._observations = observations
        self._began = self._waited = 0
        self._restarts = self._total = 0
        self.is_pending = False

    def epoch_begins(self, loader: Any) -> None:
        self.is_pending = bool(getattr(loader, "num_workers", 0)) and not getattr(loader, "persistent_workers", False)
        self._began, self._waited = monotonic_ns(), 0

    def fetch_ended(self, is_exhausted: bool) -> None:
        self._waited = self._waited or monotonic_ns() - self._began
        self.is_pending = not is_exhausted  # A pass that ends without training was an evaluation.

    def backward_begins(self, is_first_step: bool) -> None:
        self.is_pending = False
        if self._waited and not is_first_step:
            self._restarts += 1
            self._total += self._waited
            self._observations.fact("worker_restarts", self._restarts)
            self._observations.fact("worker_restart_s", self._total / self._restarts / 1e9)
