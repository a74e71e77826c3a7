"""Tunes the GIL's switch interval for sampling, and measures the training thread's wait for a core."""

from __future__ import annotations

import os
import sys
from time import monotonic_ns
from types import CodeType

from ..kept_file import KeptFile

_DEFAULT_SWITCH_INTERVAL_S = 0.005
_FAST_SWITCH_INTERVAL_S = 0.0001


class FastGilSwitching:
    """Lets the sampler interrupt Python code when it wakes.

    By default it waits 5 ms for the GIL. Each tiny operator restarts that wait, so samples land on the next large one.
    Busy threads would switch too often, so the interval is short only while the script's other threads are idle.
    """

    def __init__(self) -> None:
        self._positions: list[tuple[CodeType, int]] = []
        self._is_fast = False

    def update(self, positions: list[tuple[CodeType, int]]) -> None:
        """Takes the instructions that the script's other threads are at."""
        are_idle, self._positions = positions == self._positions, positions
        if not are_idle:
            self.restore()
        elif not self._is_fast and sys.getswitchinterval() == _DEFAULT_SWITCH_INTERVAL_S:
            sys.setswitchinterval(_FAST_SWITCH_INTERVAL_S)
            self._is_fast = True

    def restore(self) -> None:
        # The interpreter stores whole microseconds. Any other value is the script's own.
        if self._is_fast and abs(sys.getswitchinterval() - _FAST_SWITCH_INTERVAL_S) < 2e-6:
            sys.setswitchinterval(_DEFAULT_SWITCH_INTERVAL_S)
        self._is_fast = False


class CoreWait:
    """The share of time for which a thread was ready to run but had no core, since the first reading."""

    def __init__(self, native_thread: int) -> None:
        self._file = KeptFile(f"/proc/self/task/{native_thread}/schedstat", os.O_RDONLY)
        self._first: tuple[int, int] | None = None

    def share(self) -> float | None:
        try:
            running, waiting, _ = map(int, self._file.read().split())
        except (OSError, ValueError):
            return None
        if self._first is None or not running:  # Some kernels keep no such count.
            self._first = (monotonic_ns(), waiting)
            return None
        return round((waiting - self._first[1]) / (monotonic_ns() - self._first[0]), 2)

    def close(self) -> None:
        self._file.close()
