"""Speaks to the CUPTI collector, which the CUDA driver loads into the process under `--kernels cupti`."""

from __future__ import annotations

import contextlib
import os
from typing import Any


class Collector:
    """Without a collector it is never capturing, and stopping succeeds."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._library: Any = None
        if path := os.environ.get("STEPSCOPE_COLLECTOR"):
            # Loaded even before CUDA starts, so that a stop can keep it from starting beside a profiler.
            with contextlib.suppress(ImportError, OSError):
                import ctypes

                self._library = ctypes.CDLL(path)

    def is_capturing(self) -> bool:
        return self._library is not None and bool(self._library.stepscopeCollectorIsCapturing())

    def stop(self, reason: str | None = None) -> bool:
        """Ends the capture for good, and returns whether CUPTI is free for a profiler."""
        if self.is_capturing():
            self._wait_for_devices()
        return self._library is None or bool(self._library.stepscopeCollectorStop(reason and reason.encode()))

    def _wait_for_devices(self) -> None:
        cuda = self._torch.cuda
        # After a device-side fault every call raises, and the script has seen that error already.
        with contextlib.suppress(RuntimeError):
            for device in range(cuda.device_count() if cuda.is_initialized() else 0):
                # Synchronising an unused device would make a context on it.
                if cuda.memory_reserved(device):
                    cuda.synchronize(device)
