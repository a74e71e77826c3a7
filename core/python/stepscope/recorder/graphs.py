"""Follows CUDA graphs: a capture runs no kernels, so the work seen during it is counted at each replay."""

from __future__ import annotations

import weakref
from time import monotonic_ns
from typing import Any

from .device_reader import DeviceReader
from .marks import COMPILE, OTHER, Replay
from .observations import Observations
from .tracker import Tracker
from .writer import Writer

_PHASES_UNKNOWN = "Steps replay a CUDA graph, in which phases cannot be told apart. Its time is counted as other."


class GraphWatcher:
    def __init__(self, tracker: Tracker, reader: DeviceReader, writer: Writer, observations: Observations) -> None:
        self._tracker = tracker
        self._reader = reader
        self._writer = writer
        self._observations = observations
        self._replays: weakref.WeakKeyDictionary[Any, Replay] = weakref.WeakKeyDictionary()
        self._capture_start: int | None = None
        self._has_captured = self._is_first_capture_open = False

    def capture_begins(self) -> None:
        self._reader.open_captures += 1
        if self._tracker.is_followed_thread() and self._capture_start is None:
            self._capture_start = monotonic_ns()
            self._tracker.begin_capture()

    def capture_ended(self, graph: Any) -> None:
        self._reader.open_captures = max(self._reader.open_captures - 1, 0)
        if not self._tracker.is_followed_thread() or self._capture_start is None:
            return
        self._writer.pauses.append((self._capture_start, monotonic_ns(), COMPILE))
        self._capture_start = None
        self._is_first_capture_open |= not self._has_captured
        self._has_captured = True
        self._replays.pop(graph, None)
        replay = self._tracker.end_capture()
        if replay is not None:
            self._replays[graph] = replay

    def replay_begins(self, graph: Any) -> Replay | None:
        """A graph inside a pass, as from `make_graphed_callables`, is part of that pass."""
        tracker = self._tracker
        replay = self._replays.get(graph) if tracker.phase is OTHER and tracker.is_followed_thread() else None
        if replay is not None:
            self._observations.fact("graph_replays", True)
            self._observations.note("graph_replays", _PHASES_UNKNOWN)
            tracker.switch(OTHER, replay)
        return replay

    def replay_ended(self, replay: Replay) -> None:
        if replay.ends_step:
            self._tracker.end_step()

    def take_first_capture_flag(self) -> bool:
        """The first capture is warm-up. Later ones are a cost of the run."""
        was_open, self._is_first_capture_open = self._is_first_capture_open, False
        return was_open
