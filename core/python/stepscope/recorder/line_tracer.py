"""Logs which line and module run at each moment of the kernel window, on the profiler's clock."""

from __future__ import annotations

import sys
import weakref
from _thread import get_ident
from time import time_ns
from types import FrameType
from typing import Any, NamedTuple

from .frames import caller_of, stop_tracing
from .marks import BACKWARD, DATA
from .stacks import is_library_file, is_users_file

# How a file's frames are logged: not at all, as one call from a logged line, or line by line.
_SKIPPED, _CALLS, _LINES = range(3)
# A loop of plain Python would run ten times slower, so lines stop after this many with no module call between them.
_MAX_ENTRIES_BETWEEN_MODULES = 60_000
_MAX_ENTRIES = 4_000_000

NEW_STACK = "new stack"


class ModuleCall(NamedTuple):
    """Weak, since a replica of DataParallel holds GPU memory."""

    module: weakref.ref[Any]
    kind: type


class ModuleReturn:
    """The end of the innermost ModuleCall."""


class LineTracer:
    """`log` alternates times and events. An event is a line's number, the code of a function that starts, None for
    its return, a ModuleCall, ModuleReturn, or NEW_STACK where frames were missed and the whole stack follows."""

    def __init__(self, module_class: type) -> None:
        self.log: list[Any] = []
        self.was_displaced = False
        self._module_class = module_class
        self._kinds: dict[str, int] = {}
        self._limit = 0
        self._thread = get_ident()
        self._stack_is_of = self._thread
        self._depth_in_other_thread = 0
        self._on_call, self._on_line = self.on_call, self.on_line

    def phase_begins(self, phase: str) -> None:
        """Loaders make many small calls, which stack samples place without slowing them."""
        if phase is DATA:
            self.pause()
        else:
            self.resume()

    def module_begins(self, module: Any, phase: str) -> bool:
        """Returns whether the call was logged. On a GPU, autograd's own thread recomputes checkpointed modules."""
        is_other_thread = get_ident() != self._thread
        if phase is DATA or (is_other_thread and phase is not BACKWARD) or len(self.log) > _MAX_ENTRIES:
            return False
        self._depth_in_other_thread += is_other_thread
        self.resume()
        self.log.extend((time_ns(), ModuleCall(weakref.ref(module), type(module))))
        return True

    def module_ends(self) -> None:
        self.log.extend((time_ns(), ModuleReturn))
        if get_ident() != self._thread:
            self._depth_in_other_thread = max(self._depth_in_other_thread - 1, 0)
            if not self._depth_in_other_thread:
                self.pause()
                self.log.extend((time_ns(), NEW_STACK))
                return
        self.resume()

    def pause(self) -> None:
        if sys.gettrace() is self._on_call:
            sys.settrace(None)

    def resume(self) -> None:
        self._limit = len(self.log) + _MAX_ENTRIES_BETWEEN_MODULES
        tracer = sys.gettrace()
        if tracer is self._on_call and self._stack_is_of == get_ident():
            return
        if tracer not in (None, self._on_call) or len(self.log) > _MAX_ENTRIES:
            self.was_displaced = True  # A debugger or a coverage tool has the one trace function.
            self.log.extend((time_ns(), NEW_STACK))
            return
        self._stack_is_of = get_ident()
        self._log_stack()
        sys.settrace(self._on_call)

    def stop(self) -> None:
        stop_tracing(self._on_call, self._on_line)

    def _log_stack(self) -> None:
        frames: list[FrameType] = []
        # With this frame in its own list, the cycle would keep every caller's tensors until a collection.
        frame = caller_of(sys._getframe())
        while frame is not None:
            frames.append(frame)
            frame = caller_of(frame)
        now, caller_kind = time_ns(), _SKIPPED
        self.log.extend((now, NEW_STACK))
        for frame in reversed(frames):
            kind = self.kind_of(frame)
            if kind == _LINES or (kind == _CALLS and caller_kind == _LINES):
                frame.f_trace, frame.f_trace_lines = self._on_line, kind == _LINES
                self.log.extend((now, frame.f_code))
                if kind == _LINES:
                    self.log.extend((now, frame.f_lineno or 0))
            caller_kind = kind

    def kind_of(self, frame: FrameType) -> int:
        """Lines are logged in the user's files, and in those of other libraries that define modules."""
        file = frame.f_code.co_filename
        if file not in self._kinds:
            name = str(frame.f_globals.get("__name__"))
            if name.partition(".")[0] == "torch" or not (is_users_file(file) or is_library_file(file)):
                self._kinds[file] = _SKIPPED
                return _SKIPPED
            has_lines = is_users_file(file)
            for value in list(frame.f_globals.values()):
                if issubclass(type(value), type) and type.__subclasscheck__(self._module_class, value):
                    has_lines |= value.__module__ == name
            self._kinds[file] = _LINES if has_lines else _CALLS
        return self._kinds[file]

    def on_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        kind = self._kinds.get(frame.f_code.co_filename)
        if kind is None:
            kind = self.kind_of(frame)
        if kind == _SKIPPED:
            return None
        if kind == _CALLS:
            caller = frame.f_back
            if caller is None or caller.f_trace is not self._on_line or not caller.f_trace_lines:
                frame.f_trace = None  # A generator keeps the one from its last turn.
                return None
            frame.f_trace_lines = False
        self.log.extend((time_ns(), frame.f_code))
        return self._on_line

    def on_line(self, frame: FrameType, event: str, _argument: object) -> None:
        log = self.log
        if event == "line":
            log.extend((time_ns(), frame.f_lineno))
            if len(log) > self._limit:
                sys.settrace(None)
        elif event == "return":
            log.extend((time_ns(), None))
