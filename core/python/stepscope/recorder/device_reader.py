"""Reads times and values from a GPU asynchronously, so that the host never waits."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable
from time import monotonic_ns
from typing import Any, NamedTuple

from .marks import Backward, Call, Chunk

# The maximum rate at which the GPU's clock is assumed to drift ahead of the host's.
_CLOCK_DRIFT = 1e-4


class _Anchor(NamedTuple):
    """An event on a stream with no work, which ties the GPU's clock to the host's."""

    event: Any
    time: int


class DeviceReader:
    """Runs on the training thread only: a query from another thread would break a CUDA graph capture."""

    def __init__(self, torch: Any, on_ready: Callable[[Chunk], None]) -> None:
        self._torch = torch
        self._on_ready = on_ready
        self._idle_stream: Any = None
        self._anchor: _Anchor | None = None
        self._waiting: deque[tuple[Chunk, _Anchor | None]] = deque()
        self._spare_events: list[Any] = []
        self._has_failed = False
        self.device: Any = None
        self.open_captures = 0

    def time_on(self, device: Any) -> None:
        """The first device stays, since events of two GPUs cannot be compared."""
        if self.device is None and not self.is_capturing():
            # Streams are pooled by priority, so a high-priority one is unlikely to be shared with the script.
            self._idle_stream = self._torch.cuda.Stream(device, priority=-1)
            self.device = device

    def is_capturing(self) -> bool:
        cuda = self._torch.cuda
        return bool(self.open_captures or (cuda.is_initialized() and cuda.is_current_stream_capturing()))

    def record_event(self) -> Any:
        if self._has_failed or self.is_capturing():
            return None
        self._release_finished()
        return self._record_on(self._torch.cuda.current_stream(self.device))

    def can_read(self, tensor: Any) -> bool:
        """Call before computing anything from a tensor: a CUDA graph capture would record those kernels."""
        if type(tensor) is not self._torch.Tensor:
            return False
        return bool(tensor.is_cpu or (tensor.device == self.device and not self.is_capturing()))

    def read_later(self, tensor: Any) -> Any:
        """Returns a CPU tensor's values, or starts a non-blocking copy of a GPU tensor and returns that."""
        return tensor.tolist() if tensor.is_cpu else tensor.detach().to("cpu", non_blocking=True)

    def submit(self, chunk: Chunk) -> None:
        anchor = None
        if chunk.marks[-1][3] is not None and not self.is_capturing():
            time = monotonic_ns()
            anchor = _Anchor(self._record_on(self._idle_stream), time)
        self._waiting.append((chunk, anchor))
        if not self.is_capturing():
            self._release_finished()

    def drain(self) -> None:
        """Waits for all pending reads. Call it at the end of the run, when waiting costs the script nothing."""
        self._has_failed |= self.is_capturing()
        self._release_finished(waits=True)

    def wait_for_devices(self) -> None:
        """Call before stopping a kernel trace, which would lose the kernels that have not run yet."""
        cuda = self._torch.cuda
        if not cuda.is_initialized() or self.is_capturing():
            return
        # After a device-side fault every call raises, and the script has seen that error already.
        with contextlib.suppress(RuntimeError):
            for device in range(cuda.device_count()):
                if self._torch._C._cuda_hasPrimaryContext(device):  # Synchronising would create a context.
                    cuda.synchronize(device)

    def as_current_device(self) -> contextlib.AbstractContextManager[object]:
        """CUDA calls make a context on the current device, and a script may train on another without saying so."""
        return contextlib.nullcontext() if self.device is None else self._torch.cuda.device(self.device.index)

    def _record_on(self, stream: Any) -> Any:
        event = self._spare_events.pop() if self._spare_events else self._torch.cuda.Event(enable_timing=True)
        try:
            event.record(stream)
        except RuntimeError:
            self._has_failed = True
        return event

    def _release_finished(self, waits: bool = False) -> None:
        while self._waiting:
            chunk, anchor = self._waiting[0]
            if anchor is not None and not self._has_failed:
                try:
                    with self.as_current_device():
                        if not self._read_times(chunk, anchor, waits):
                            return
                except RuntimeError:
                    self._has_failed = True  # A device-side fault, which the script's next call raises too.
            self._waiting.popleft()
            has_arrived = chunk.device_times is not None
            chunk.marks = [(at, phase, self._settle(detail, has_arrived), None) for at, phase, detail, _ in chunk.marks]
            self._on_ready(chunk)

    def _read_times(self, chunk: Chunk, anchor: _Anchor, waits: bool) -> bool:
        events = [mark[3] for mark in chunk.marks[1:]]
        for event in (*reversed(events), anchor.event):
            if event is not None and not event.query():
                if not waits:
                    return False
                event.synchronize()
        last = self._anchor
        if last is not None:
            # An anchor can only run late, as when the thread loses its core, so the later estimate is better.
            predicted = last.time + round(last.event.elapsed_time(anchor.event) * 1e6 * (1 - _CLOCK_DRIFT))
            anchor = _Anchor(anchor.event, max(anchor.time, predicted))
            self._spare_events.append(last.event)
        self._anchor = anchor
        elapsed = anchor.event.elapsed_time
        chunk.device_times = [0 if event is None else anchor.time + round(elapsed(event) * 1e6) for event in events]
        self._spare_events += [event for event in events if event is not None]
        return True

    def _settle(self, detail: Any, has_arrived: bool) -> Any:
        def value(reading: Any) -> Any:
            if not isinstance(reading, self._torch.Tensor):
                return reading
            return reading.tolist() if has_arrived else None

        if isinstance(detail, (Call, Backward)) and detail.batch is not None:
            detail = detail._replace(batch=detail.batch._replace(row_lengths=value(detail.batch.row_lengths)))
        return detail._replace(loss=value(detail.loss)) if isinstance(detail, Backward) else detail
