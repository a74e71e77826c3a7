"""Follows the training thread from phase to phase, and cuts its marks into steps."""

from __future__ import annotations

import weakref
from _thread import get_ident
from collections.abc import Callable
from time import monotonic_ns
from typing import Any

from .line_tracer import LineTracer
from .marks import BACKWARD, CHECKPOINT, DATA, EVAL, FORWARD, GENERATE, OPTIMIZER, OTHER, UPDATE, Chunk, Mark, Replay

_ANY_PHASE = frozenset({DATA, FORWARD, BACKWARD, OPTIMIZER, EVAL, CHECKPOINT, GENERATE})

# The phases that may interrupt each phase. Any other counts as part of the outer one.
_INTERRUPTED_BY: dict[str, frozenset[str]] = {
    OTHER: _ANY_PHASE,
    OPTIMIZER: _ANY_PHASE - {OPTIMIZER},  # Lightning and L-BFGS run the whole step as a closure.
    FORWARD: frozenset({BACKWARD, OPTIMIZER, CHECKPOINT, GENERATE}),
    DATA: frozenset(),
    EVAL: frozenset({CHECKPOINT}),
    BACKWARD: frozenset(),
    CHECKPOINT: frozenset(),
    GENERATE: frozenset(),
}

# Bounds memory when no step ends for a long time.
_MAX_MARKS = 2048
_IDLE_THREAD_NS = 1_000_000_000
_NO_THREAD = -1


class Tracker:
    def __init__(self, on_chunk: Callable[[Chunk, bool], None]) -> None:
        """`on_chunk` is also told whether the chunk ended just now."""
        self._on_chunk = on_chunk
        self.optimizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.waits_for_sync = False
        self.has_compiled = False
        self._last_in_cycle: int | None = None
        self.restart()

    def restart(self) -> None:
        self.thread = get_ident()
        self.phase = OTHER
        self.marks: list[Mark] = [(monotonic_ns(), OTHER, None, None)]
        self.record_event: Callable[[], Any] | None = None
        self.probing = False
        self.tracer: LineTracer | None = None
        # The only thing that a nested module call reads.
        self.skips_modules = False
        self.updates = 0
        self._updated_in_cycle: list[int] = []
        self._last_update_mark = 0
        self._before_capture: tuple[list[Mark], list[int], int] | None = None
        self._capture_ends_step = False

    def enter(self, phase: str, detail: Any = None) -> str | None:
        """Returns the phase to go back to, or None if this one does not count."""
        outer = self.phase
        if phase not in _INTERRUPTED_BY[outer] or get_ident() != self.thread:
            return None
        if len(self.marks) > _MAX_MARKS:
            self._flush_marks()
        self.switch(phase, detail)
        return outer

    def accepts(self, phase: str) -> bool:
        return phase in _INTERRUPTED_BY[self.phase] and get_ident() == self.thread

    def switch(self, phase: str, detail: Any = None) -> None:
        self.phase = phase
        self.skips_modules = phase is not OTHER and phase is not OPTIMIZER and not self.probing
        if self.tracer is not None:
            self.skips_modules = False
            self.tracer.phase_begins(phase)
        self.marks.append((monotonic_ns(), phase, detail, self.record_event and self.record_event()))

    def replace_detail(self, old: Any, new: Any) -> None:
        self.marks[:] = [
            (at, phase, new if detail is old else detail, event) for at, phase, detail, event in self.marks
        ]

    def is_followed_thread(self) -> bool:
        return get_ident() == self.thread

    def is_suspended(self) -> bool:
        return self.thread == _NO_THREAD

    def suspend(self) -> tuple[int, bool]:
        """A compiler runs modules and backward passes of its own, which are no part of training."""
        self.has_compiled = True
        if self.tracer is not None:
            self.tracer.pause()
        state, self.thread, self.probing = (self.thread, self.probing), _NO_THREAD, False
        return state

    def resume(self, state: tuple[int, bool]) -> None:
        self.thread, self.probing = state

    def begin_capture(self) -> None:
        """Marks made during a CUDA graph capture are kept apart for its replays, and end no step."""
        self._before_capture = (self.marks, self._updated_in_cycle, self._last_update_mark)
        self.marks, self._updated_in_cycle, self._capture_ends_step = [self.marks[-1]], [], False

    def end_capture(self) -> Replay | None:
        """Returns None for a graph that does not train."""
        if self._before_capture is None:
            return None
        replay = Replay(self.marks[1:], self._capture_ends_step or self.has_open_update)
        trains = replay.ends_step or any(mark[1] is BACKWARD for mark in replay.marks)
        (self.marks, self._updated_in_cycle, self._last_update_mark), self._before_capture = self._before_capture, None
        return replay if trains else None

    def add_optimizer(self, optimizer: Any) -> None:
        self.optimizers[id(optimizer)] = optimizer
        self._last_in_cycle = None

    def follow_this_thread(self, has_trained: bool) -> None:
        """Training may run on any thread, but only one is followed at a time."""
        is_idle = not has_trained or monotonic_ns() - self.marks[-1][0] > _IDLE_THREAD_NS
        if self.phase is OTHER and is_idle and self.thread != _NO_THREAD:
            self.thread = get_ident()

    def optimizer_updated(self, optimizer: int, outer: str) -> None:
        """With several optimizers, as in a GAN, a step ends at the last update before any of them repeats."""
        self.updates += 1
        if optimizer in self._updated_in_cycle:
            self._last_in_cycle = self._updated_in_cycle[-1]
            self.end_step_at_last_update()
        self._updated_in_cycle.append(optimizer)
        self.switch(outer, UPDATE)
        self._last_update_mark = len(self.marks) - 1
        if not self.waits_for_sync and (optimizer == self._last_in_cycle or len(self.optimizers) == 1):
            self._last_in_cycle = optimizer
            self._cut(self._last_update_mark, ends_step=True, just_now=True)

    @property
    def has_open_update(self) -> bool:
        return bool(self._updated_in_cycle)

    @property
    def has_open_backward(self) -> bool:
        return any(mark[1] is BACKWARD or type(mark[2]) is Replay for mark in self.marks)

    @property
    def has_pass_since_update(self) -> bool:
        marks = self.marks[self._last_update_mark :] if self.has_open_update else self.marks
        return any(mark[1] is FORWARD or mark[1] is BACKWARD or type(mark[2]) is Replay for mark in marks)

    def end_step_at_last_update(self) -> None:
        if self._updated_in_cycle:
            self._cut(self._last_update_mark, ends_step=True, just_now=False)

    def end_step_after_last_backward(self) -> None:
        last = max((i for i, mark in enumerate(self.marks[:-1]) if mark[1] is BACKWARD), default=None)
        if last is not None:
            self._cut(last + 1, ends_step=True, just_now=False)

    def end_step(self) -> None:
        self.cut_here(ends_step=True)

    def cut_here(self, ends_step: bool) -> None:
        self.switch(self.phase)
        self._cut(len(self.marks) - 1, ends_step, just_now=True)

    def _flush_marks(self) -> None:
        self.end_step_at_last_update()
        self.cut_here(ends_step=False)

    def _cut(self, index: int, ends_step: bool, just_now: bool) -> None:
        if self._before_capture is not None:
            self._capture_ends_step |= ends_step
            self._updated_in_cycle = []
            return
        marks = self.marks
        time, phase, _, _ = marks[index]
        self.marks = [(time, phase, None, None), *marks[index + 1 :]]
        del marks[index + 1 :]
        self._updated_in_cycle = []
        self._on_chunk(Chunk(marks, ends_step), just_now)
