"""Reads times and values from a GPU once it has got to them, so that the host never waits."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from .marks import Backward, Call, Chunk


class DeviceReader:
    """Runs on the training thread only: a query from another thread would break a CUDA graph capture."""

    def __init__(self, torch: Any, on_ready: Callable[[Chunk], None]) -> None:
        self._torch = torch
        self._on_ready = on_ready
        self._device: Any = None
        self._stream: Any = None
        self._waiting: deque[Chunk] = deque()
        self._spare_events: list[Any] = []

    def time_on(self, device: Any) -> None:
        self._device = device
        self._stream = self._torch.cuda.current_stream(device)

    def record_event(self) -> Any:
        if self._torch.cuda.is_current_stream_capturing():
            return None
        self._release_finished()
        event = self._spare_events.pop() if self._spare_events else self._torch.cuda.Event(enable_timing=True)
        event.record(self._stream)
        return event

    def read_later(self, tensor: Any) -> Any:
        """The values now on a CPU; a copy in flight on the timed stream; None elsewhere, as on a lazy device."""
        if type(tensor) is not self._torch.Tensor:
            return None
        if tensor.is_cpu:
            return tensor.tolist()
        cuda = self._torch.cuda
        if tensor.device != self._device or cuda.is_current_stream_capturing():
            return None
        if cuda.current_stream(self._device) != self._stream:
            return None
        return tensor.detach().to("cpu", non_blocking=True)

    def submit(self, chunk: Chunk) -> None:
        if self._device is None:
            self._on_ready(chunk)
            return
        self._waiting.append(chunk)
        if not self._torch.cuda.is_current_stream_capturing():
            self._stream = self._torch.cuda.current_stream(self._device)
            self._release_finished()

    def drain(self) -> None:
        """For the end of the run, when waiting costs the script nothing."""
        while self._waiting:
            chunk = self._waiting.popleft()
            event = chunk.marks[-1][3]
            try:
                if event is not None:
                    event.synchronize()
            except RuntimeError:
                event = None  # The script died of a CUDA error; the host's times are still good.
            self._release(chunk, has_arrived=event is not None)

    def _release_finished(self) -> None:
        while self._waiting:
            event = self._waiting[0].marks[-1][3]
            if event is not None and not event.query():
                return
            self._release(self._waiting.popleft(), has_arrived=event is not None)

    def _release(self, chunk: Chunk, has_arrived: bool) -> None:
        events = [mark[3] for mark in chunk.marks]
        if has_arrived and all(event is not None and event.query() for event in events):
            chunk.device_times = [round(a.elapsed_time(b) * 1e6) for a, b in zip(events, events[1:])]
            self._spare_events += events[:-1]  # The last one also starts the next chunk.
        chunk.marks = [(time, phase, self._settle(detail, has_arrived), None) for time, phase, detail, _ in chunk.marks]
        self._on_ready(chunk)

    def _settle(self, detail: Any, has_arrived: bool) -> Any:
        def value(reading: Any) -> Any:
            if not isinstance(reading, self._torch.Tensor):
                return reading
            return reading.tolist() if has_arrived else None

        if isinstance(detail, (Call, Backward)) and detail.batch is not None:
            detail = detail._replace(batch=detail.batch._replace(row_lengths=value(detail.batch.row_lengths)))
        return detail._replace(loss=value(detail.loss)) if isinstance(detail, Backward) else detail
