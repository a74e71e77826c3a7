"""Controls the CUPTI collector, which the CUDA driver loads into the process under `--kernels cupti`."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from .device_reader import DeviceReader


class Collector:
    """If no collector is loaded, `is_capturing` is false and `stop` succeeds."""

    def __init__(self, reader: DeviceReader) -> None:
        self._reader = reader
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
            self._reader.wait_for_devices()
        return self._library is None or bool(self._library.stepscopeCollectorStop(reason and reason.encode()))
