"""The recorder's one background thread: it samples the training thread's stack and writes the journal."""

from __future__ import annotations

import _thread
import os
from collections import deque
from collections.abc import Callable
from time import monotonic_ns

from ..journal import Journal, Record
from ..kept_file import KeptFile
from .batch_statistics import BatchStatistics
from .device_memory import PeakMemory
from .frames import thread_positions
from .loop_layout import LoopLayout
from .marks import BACKWARD, FORWARD, OPTIMIZER, OTHER, Chunk, Span
from .observations import Observations
from .scheduling import CoreWait, FastGilSwitching
from .source_text import SourceText
from .stacks import SiteTable, locate, outside_stack_of
from .steps import StepBuilder
from .tracker import Tracker

_FLUSH_INTERVAL_NS = 250_000_000
# Each sample takes the GIL from the script, so the interval grows as the run goes on.
_MIN_SAMPLE_INTERVAL_S = 0.01
_MAX_SAMPLE_INTERVAL_S = 0.1
_INTERVAL_GROWTH = 1.01
# Jitter from multiples of the golden ratio keeps samples from aliasing with the training loop.
_GOLDEN_RATIO = 0.6180339887
_MAX_PAUSES = 10_000
_EXIT_TIMEOUT_S = 10
_CATCH_UP_TIMEOUT_S = 3


class Writer:
    def __init__(
        self, tracker: Tracker, observations: Observations, source: SourceText, on_fault: Callable[[Exception], None]
    ) -> None:
        self._tracker = tracker
        self.observations = observations
        self._on_fault = on_fault
        self.journal: Journal | None = None
        self.chunks: deque[Chunk] = deque()
        # Compiles and garbage collections, which are cut out of whichever phase they interrupted.
        self.pauses: deque[Span] = deque(maxlen=_MAX_PAUSES)
        self.sites = SiteTable()
        self.layout = LoopLayout()
        self._source = source
        self.statistics = BatchStatistics()
        self.gpu_memory: PeakMemory | None = None
        self.is_collecting = False
        self.switching = FastGilSwitching()
        self._core_wait: CoreWait | None = None
        self._memory_file = KeptFile("/proc/self/statm", os.O_RDONLY)
        self._builder = StepBuilder(self.pauses, self.sites, self.statistics)
        self._stop_signal = _thread.allocate_lock()
        self._running = _thread.allocate_lock()
        self._waiters: deque[_thread.LockType] = deque()

    def start_thread(self) -> None:
        self._core_wait = CoreWait(_thread.get_native_id())
        # Not a threading.Thread, which a script that joins all its threads would wait for.
        self._stop_signal.acquire()
        self._running.acquire()
        try:
            _thread.start_new_thread(self._run, ())
        except RuntimeError:
            self._running.release()
            raise

    def stop_thread(self) -> bool:
        """Returns False if the thread is stuck, as on a dead network file system."""
        if self._stop_signal.locked():
            self._stop_signal.release()
        return self._running.acquire(timeout=_EXIT_TIMEOUT_S)

    def catch_up(self) -> None:
        """Waits until the thread has written all that is queued."""
        if self._running.locked():
            waiter = _thread.allocate_lock()
            waiter.acquire()
            self._waiters.append(waiter)
            waiter.acquire(timeout=_CATCH_UP_TIMEOUT_S)

    def flush(self, is_last: bool = False) -> None:
        if self.journal is None:
            return
        steps: list[Record] = []
        while self.chunks:
            step = self._builder.add(self.chunks.popleft())
            if step is not None:
                steps.append(step)
        if steps:
            self.statistics.report(self.observations)
            if self._core_wait is not None and not is_last:
                self.observations.fact("core_wait_share", self._core_wait.share())
            memory = self.gpu_memory.read() if self.gpu_memory else self._resident_memory()
            for step in steps:
                step["memory_bytes"] = memory
        if is_last:
            self._memory_file.close()
            if self._core_wait is not None:
                self._core_wait.close()
        trailing = self._builder.trailing_spans() if is_last else []
        others = [*self.observations.take(), *self.sites.take()]
        self.journal.write([*others, *self._source.around(others), *steps, *trailing])

    def _resident_memory(self) -> int | None:
        try:
            return int(self._memory_file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        except OSError:
            return None

    def _run(self) -> None:
        try:
            self._sample_and_flush()
        except Exception as error:
            self._on_fault(error)
        finally:
            self.switching.restore()
            self._running.release()

    def _sample_and_flush(self) -> None:
        interval, jitter = _MIN_SAMPLE_INTERVAL_S, 0.0
        last_sample = last_flush = monotonic_ns()
        while not self._stop_signal.acquire(timeout=interval * (0.5 + jitter)):
            now = monotonic_ns()
            self._sample(now, now - last_sample)
            last_sample = now
            waiter = self._waiters.popleft() if self._waiters else None
            if waiter or now - last_flush >= _FLUSH_INTERVAL_NS:
                last_flush = now
                self.flush()
                if waiter:
                    waiter.release()
                if self.journal and self.journal.error:
                    raise self.journal.error
            interval = min(interval * _INTERVAL_GROWTH, _MAX_SAMPLE_INTERVAL_S)
            jitter = (jitter + _GOLDEN_RATIO) % 1

    def _sample(self, now: int, duration: int) -> None:
        phase = self._tracker.phase
        is_skipped = phase is BACKWARD or phase is OPTIMIZER or self.is_collecting
        stack = [] if is_skipped else outside_stack_of(self._tracker.thread)
        ours = (_thread.get_ident(), self._tracker.thread)
        self.switching.update([position for thread, position in thread_positions().items() if thread not in ours])
        if self.gpu_memory:
            self.gpu_memory.sample()
        place = locate(stack)
        if place is not None:
            if phase is OTHER:
                may_be_loss, prepares_input = self.layout.role_of(stack)
                place = place._replace(may_be_loss=may_be_loss, prepares_input=prepares_input)
            # On a CPU the forward pass's time is in its operators. On a GPU, a line of the model can hold it up.
            in_model = locate(stack, enters_model=True) if self.gpu_memory and phase is FORWARD else None
            self.sites.add_sample(now, duration, place, in_model)
