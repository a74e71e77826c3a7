"""Tells a loader that computes from one that waits: only the first needs a free core for each worker."""

from __future__ import annotations

from time import monotonic_ns, thread_time_ns
from typing import Any

from .observations import Observations


class FetchLoad:
    def __init__(self, observations: Observations) -> None:
        self._observations = observations
        self._began: tuple[int, int] | None = None

    def fetch_begins(self, iterator: Any) -> None:
        self._began = None if getattr(iterator, "_num_workers", 0) else (monotonic_ns(), thread_time_ns())

    def fetch_ended(self) -> None:
        began, self._began = self._began, None
        if began is not None:
            computed, elapsed = thread_time_ns() - began[1], monotonic_ns() - began[0]
            # A shorter fetch is a cheap loader's, or the one that ends an epoch.
            if elapsed > 1_000_000:
                self._observations.fact("data_cpu_share", round(min(computed / elapsed, 1), 2))
