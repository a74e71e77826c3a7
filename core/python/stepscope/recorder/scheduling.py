"""How the training thread gets its turn: from the interpreter, and from the operating system."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from time import monotonic_ns
from types import FrameType

_DEFAULT_SWITCH_INTERVAL_S = 0.005
_PROMPT_SWITCH_INTERVAL_S = 0.0001


class PromptSwitching:
    """Lets the sampler interrupt Python code when it wakes.

    By default it would wait 5 ms, and afresh after each tiny operator, and so blame the next large operator.
    Threads that compute would switch too often, so this holds only while the script's other threads are idle.
    """

    def __init__(self) -> None:
        self._positions: list[tuple[int, int]] = []
        self._is_prompt = False

    def update(self, other_threads: Mapping[int, FrameType]) -> None:
        positions = [(id(frame.f_code), frame.f_lasti) for frame in other_threads.values()]
        are_idle, self._positions = positions == self._positions, positions
        if not are_idle:
            self.restore()
        elif not self._is_prompt and sys.getswitchinterval() == _DEFAULT_SWITCH_INTERVAL_S:
            sys.setswitchinterval(_PROMPT_SWITCH_INTERVAL_S)
            self._is_prompt = True

    def restore(self) -> None:
        # The interpreter stores whole microseconds. Any other value is the script's own.
        if self._is_prompt and abs(sys.getswitchinterval() - _PROMPT_SWITCH_INTERVAL_S) < 2e-6:
            sys.setswitchinterval(_DEFAULT_SWITCH_INTERVAL_S)
        self._is_prompt = False


class CoreWait:
    """The share of time for which a thread was ready to run but had no core, since the first reading."""

    def __init__(self, native_thread: int) -> None:
        self._path = f"/proc/self/task/{native_thread}/schedstat"
        self._first: tuple[int, int] | None = None

    def share(self) -> float | None:
        try:
            with open(self._path, "rb") as file:
                running, waiting, _ = map(int, file.read().split())
        except (OSError, ValueError):
            return None
        if self._first is None or not running:  # Some kernels keep no such count.
            self._first = (monotonic_ns(), waiting)
            return None
        return round((waiting - self._first[1]) / (monotonic_ns() - self._first[0]), 2)
