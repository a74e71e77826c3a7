"""Reads other threads' stacks safely.

Python 3.11 makes frame objects on demand, and that allocation can start a garbage collection. A callback or a
finaliser may then let the other thread run on, which leaves the new object pointing into a frame that is gone.

Holding another thread's frame also keeps its tensors alive after it returns, which raises the script's peak memory. So
such frames are copied by iterators written in C, during which the other thread cannot take the GIL.
"""

from __future__ import annotations

import functools
import gc
import itertools
import operator
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeVar, Union, cast

_Result = TypeVar("_Result")

_COLLECTS_WHILE_MAKING_FRAMES = sys.version_info[:2] == (3, 11)
_TRACING_COPIES_LOCALS = sys.version_info[:2] < (3, 11)
_IS_FUNCTION = 1  # inspect.CO_OPTIMIZED


class FrameCopy(NamedTuple):
    """Where a frame was, without its locals."""

    f_code: CodeType
    f_lasti: int
    f_lineno: int
    f_globals: dict[str, Any]


Frame = Union[FrameType, FrameCopy]


def _without_collection(read: Callable[[], _Result]) -> _Result:
    if not _COLLECTS_WHILE_MAKING_FRAMES:
        return read()
    # All four calls run within one C call, so no other thread can see or change the collector's switch between them.
    results: list[Any] = []
    enable_if_it_was = itertools.compress([gc.enable], results)
    results.extend(map(vars(operator)["call"], itertools.chain([gc.isenabled, gc.disable, read], enable_if_it_was)))
    return cast(_Result, results[2])


def _frames_when_iterated() -> Iterator[dict[int, FrameType]]:
    return itertools.starmap(sys._current_frames, [()])


def stack_of(thread: int | None) -> list[FrameCopy]:
    """From the inside out; empty if there is no such thread."""
    innermost: Iterator[Any] = map(operator.methodcaller("get", thread), _frames_when_iterated())
    callers = itertools.accumulate(itertools.chain(innermost, itertools.repeat("f_back")), getattr)
    fields = map(operator.attrgetter(*FrameCopy._fields), itertools.takewhile(bool, callers))
    return list(map(FrameCopy._make, _without_collection(functools.partial(list, fields))))


def thread_positions() -> dict[int, tuple[CodeType, int]]:
    """The instruction that each thread is at."""
    threads = itertools.chain.from_iterable(_frames_when_iterated())
    frames = itertools.chain.from_iterable(map(operator.methodcaller("values"), _frames_when_iterated()))
    # zip() would leave the second iterator unfinished, and holding its frames.
    pairs: Iterator[Any] = itertools.zip_longest(threads, map(operator.attrgetter("f_code", "f_lasti"), frames))
    return _without_collection(functools.partial(dict, pairs))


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
