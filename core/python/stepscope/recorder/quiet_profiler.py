"""Keeps the profiler's own messages out of the script's output, and leaves every other thread's in."""

from __future__ import annotations

import _thread
import contextlib
import os
import warnings
from collections.abc import Iterator
from typing import Any

_LEVEL_VARIABLE = "KINETO_LOG_LEVEL"
_LEVEL_SYMBOL = "_ZN9libkineto6Logger14severityLevel_E"
_USUAL_LEVEL = 3
_SILENT_LEVEL = 100
_ERRORS_ONLY = 2


@contextlib.contextmanager
def profiler_silenced(torch: Any) -> Iterator[None]:
    with _kineto_silenced(torch), _own_warnings_hidden():
        yield


@contextlib.contextmanager
def allocator_silenced(torch: Any) -> Iterator[None]:
    """The CPU's allocator logs a warning when a block that is older than the profiler is freed."""
    import ctypes

    level = ctypes.c_int()
    with contextlib.suppress(OSError, ValueError):
        level = ctypes.c_int.in_dll(ctypes.CDLL(torch._C.__file__), "FLAGS_caffe2_log_level")
    usual, level.value = level.value, max(level.value, _ERRORS_ONLY)
    try:
        yield
    finally:
        level.value = usual


@contextlib.contextmanager
def _kineto_silenced(torch: Any) -> Iterator[None]:
    """Kineto logs each start and stop from C++. It reads the variable once, when it is first used."""
    import ctypes

    level = ctypes.c_int()
    with contextlib.suppress(OSError, ValueError):
        level = ctypes.c_int.in_dll(ctypes.CDLL(torch._C.__file__), _LEVEL_SYMBOL)
    chosen = os.environ.get(_LEVEL_VARIABLE)
    usual = int(chosen) if chosen and chosen.isdecimal() else max(level.value, _USUAL_LEVEL)
    level.value = _SILENT_LEVEL
    os.putenv(_LEVEL_VARIABLE, str(_SILENT_LEVEL))
    try:
        yield
    finally:
        level.value = usual
        if chosen is None:
            os.unsetenv(_LEVEL_VARIABLE)
        else:
            os.putenv(_LEVEL_VARIABLE, chosen)


@contextlib.contextmanager
def _own_warnings_hidden() -> Iterator[None]:
    """`catch_warnings` would hide those of other threads, and repeat those that were shown once."""
    show, thread = warnings.showwarning, _thread.get_ident()

    def show_others(*args: Any, **kwargs: Any) -> None:
        if _thread.get_ident() != thread:
            show(*args, **kwargs)

    warnings.showwarning = show_others
    try:
        yield
    finally:
        if warnings.showwarning is show_others:
            warnings.showwarning = show
