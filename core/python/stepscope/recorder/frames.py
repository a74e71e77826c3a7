"""Reads other threads' stacks safely.

Python 3.11 makes frame objects on demand, and that allocation can start a garbage collection. A callback or a
finaliser may then let the other thread run on, which leaves the new object pointing into a frame that is gone.
"""

from __future__ import annotations

import functools
import gc
import itertools
import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar, cast

_Result = TypeVar("_Result")

_COLLECTS_WHILE_MAKING_FRAMES = sys.version_info[:2] == (3, 11)
_TRACING_COPIES_LOCALS = sys.version_info[:2] < (3, 11)
_IS_FUNCTION = 1  # inspect.CO_OPTIMIZED


def _without_collection(read: Callable[[], _Result]) -> _Result:
    if not _COLLECTS_WHILE_MAKING_FRAMES:
        return read()
    # All four calls run within one C call, so no other thread can see or change the collector's switch between them.
    results: list[Any] = []
    enable_if_it_was = itertools.compress([gc.enable], results)
    results.extend(map(vars(operator)["call"], itertools.chain([gc.isenabled, gc.disable, read], enable_if_it_was)))
    return cast(_Result, results[2])


def current_frames() -> dict[int, FrameType]:
    return _without_collection(sys._current_frames)


def caller_of(frame: FrameType) -> FrameType | None:
    caller: FrameType | None = _without_collection(functools.partial(getattr, frame, "f_back"))
    return caller


def stop_tracing(on_call: Callable[..., Any], on_line: Callable[..., Any]) -> None:
    """Leaves anyone else's trace functions in place. Must not be called from a trace function."""
    if sys.gettrace() is on_call:
        sys.settrace(None)
    frame = caller_of(sys._getframe())
    while frame is not None:
        if frame.f_trace is on_line:
            frame.f_trace, frame.f_trace_lines = None, True
            if _TRACING_COPIES_LOCALS and frame.f_code.co_flags & _IS_FUNCTION:
                frame.f_locals.clear()  # The copy would keep this step's tensors alive.
        frame = caller_of(frame)
