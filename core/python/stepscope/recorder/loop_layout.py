"""Learns in the first steps what the training loop's lines do, so that the time between phases can be told apart."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from .frames import Frame, stop_tracing
from .stacks import is_users_file, outside_frames

_MAX_WATCHES = 8
_MAX_EVENTS = 20_000


class LoopLayout:
    """The loop's frames are those above a forward pass."""

    def __init__(self) -> None:
        self._forward_lines: dict[CodeType, int] = {}
        self._graph_lines: set[tuple[CodeType, int]] = set()
        self._knows_graph_lines = self._is_watching = False
        self._watches_left = _MAX_WATCHES
        self._events_left = self._nodes = 0
        self._count_nodes: Callable[[], int] = int
        self._position: tuple[CodeType, int] | None = None
        self._on_call, self._on_line = self.on_call, self.on_line

    def forward_begins(self) -> None:
        self._forward_lines = {frame.f_code: frame.f_lineno or 0 for frame in outside_frames(sys._getframe())}

    def forward_ended(self, torch: Any) -> None:
        """Watches, until the backward pass, which of the loop's lines add to autograd's graph."""
        counter = getattr(torch._C._autograd, "_get_sequence_nr", None)
        if counter is None or not self._watches_left or sys.gettrace() is not None:
            return
        self._watches_left -= 1
        for frame in reversed(list(outside_frames(sys._getframe()))):
            frame.f_trace, self._position = self._on_line, (frame.f_code, frame.f_lineno or 0)
        self._count_nodes, self._nodes, self._events_left = counter, counter(), _MAX_EVENTS
        self._is_watching = True
        sys.settrace(self._on_call)

    def stop_watching(self, saw_backward: bool = False) -> None:
        if self._is_watching:
            self._is_watching = False
            if saw_backward and sys.gettrace() is self._on_call and self._position:
                self._graph_lines.add(self._position)
                self._knows_graph_lines = True
            stop_tracing(self._on_call, self._on_line)

    def on_call(self, _frame: FrameType, _event: str, _argument: object) -> None:
        """Any trace function would do, but this one also ends a watch that no backward pass follows."""
        self._events_left -= 1
        if self._events_left < 0:
            sys.settrace(None)

    def on_line(self, frame: FrameType, event: str, _argument: object) -> None:
        nodes, self._nodes = self._nodes, self._count_nodes()
        if nodes != self._nodes and self._position:
            self._graph_lines.add(self._position)
        running = (frame.f_back or frame) if event == "return" else frame
        self._position = (running.f_code, running.f_lineno or 0)
        self.on_call(frame, event, None)

    def role_of(self, frames: list[Frame]) -> tuple[bool, bool]:
        """Whether the stack may be computing the loss, and whether it prepares the model's input."""
        forward_lines = self._forward_lines
        frame = next((frame for frame in frames if frame.f_code in forward_lines), None)
        if frame is None:
            return True, False
        code, line = frame.f_code, frame.f_lineno or 0
        is_input = line <= forward_lines[code] and is_users_file(code.co_filename) and line in _assigning_lines(code)
        return not self._knows_graph_lines or (code, line) in self._graph_lines, is_input


@functools.lru_cache(maxsize=64)
def _assigning_lines(code: CodeType) -> frozenset[int | None]:
    """A line that keeps no result, as one that logs, cannot be making the batch."""
    import dis  # Costs start-up time, and torch has imported it by now.

    starts = dict(dis.findlinestarts(code))
    lines, line = set(), None
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset, line)
        if instruction.opname.startswith("STORE_"):
            lines.add(line)
    return frozenset(lines)
