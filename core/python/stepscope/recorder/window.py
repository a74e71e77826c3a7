"""Runs PyTorch's profiler over a few steps, once enough steps have been timed without it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from time import monotonic_ns
from typing import Any

from ..masking import describe_exception
from .code_records import called_modules, code_records
from .collector import Collector
from .device_memory import memory_fraction
from .device_reader import DeviceReader
from .heap import HeapKeeper
from .held_tensors import tensor_records
from .line_tracer import LineTracer
from .module_paths import ModulePaths
from .quiet_profiler import allocator_silenced, profiler_silenced
from .tracker import Tracker
from .writer import Writer

_WARMUP_STEPS = 3
_DEFAULT_FIRST_STEP = 15
_DEFAULT_LENGTH = 3
_MIN_CLEAN_STEPS = 3
_ENOUGH_CLEAN_NS = 20_000_000_000
_SLOW_STEP_NS = 2_000_000_000
_OVERRUN_ALLOWANCE_NS = 5_000_000_000
_MAX_ATTEMPTS = 3
_HEAP_CHANGED = "The profiler's window changed how often steps fault pages in."
_NO_LINES = (
    "Some or all of the passes have no lines: a debugger or coverage tool was tracing, or the window was too long."
)


class KernelWindow:
    def __init__(
        self, torch: Any, tracker: Tracker, reader: DeviceReader, writer: Writer, folder: str, enabled: bool
    ) -> None:
        self._torch = torch
        self._profiler_module = torch.autograd.profiler
        self._tracker = tracker
        self._tracer: LineTracer | None = None
        self._reader = reader
        self._writer = writer
        self._observations = writer.observations
        self._folder = folder
        self._collector = Collector(reader)
        self._attempts_left = _MAX_ATTEMPTS if enabled else 0
        self._profiler: Any = None
        self._step_range: Any = None
        self._heap = HeapKeeper()
        self._silence = contextlib.ExitStack()
        self._first_step = self._end_step = 0
        self._clean_steps = self._clean_ns = 0
        self._is_our_call = False
        self._step_was_profiled = False
        self.last_step: int | None = None
        # A long evaluation within the window would fill memory with events.
        self.deadline: int | None = None

    def take_profiled_flag(self) -> bool:
        """Whether any profiler touched the step that has just ended."""
        is_running = self._profiler is not None or self._profiler_module._is_profiler_enabled
        was_profiled, self._step_was_profiled = self._step_was_profiled, is_running
        return was_profiled or is_running

    def is_pending(self) -> bool:
        return bool(self._attempts_left) or self._profiler is not None

    def step_begins(self, index: int, last_duration: int, last_was_clean: bool) -> None:
        if self._attempts_left or self._heap.steps_to_watch:
            self._watch_heap(last_was_clean and index > _WARMUP_STEPS)
        if (self._profiler is None and not self._attempts_left) or self._reader.is_capturing():
            return
        if index > _WARMUP_STEPS and last_was_clean:
            self._clean_steps += 1
            self._clean_ns += last_duration
        with self._giving_up_on_error():
            if self._profiler is None:
                if last_was_clean and self._is_due(index):
                    self._start(index)
            elif index >= self._end_step:
                self._stop(keep=True)
                # Writing the window's lines holds the GIL for tenths of a second, which no clean step may pay.
                self._writer.catch_up()
            else:
                self._close_range()
                self._open_range(index)

    def script_profiles(self) -> None:
        """Only one profiler can run, and the script's own comes first."""
        if self._is_our_call:
            return
        self._step_was_profiled = True
        if self._collector.is_capturing():
            self._attempts_left = 0  # The collector's note says why kernels end here.
        self._collector.stop("the script started a profiler of its own")
        self.cancel("No kernels were captured, because the script runs a profiler of its own.")

    def cancel(self, reason: str) -> None:
        if self._attempts_left or self._profiler is not None:
            self._observations.note("no_kernel_window", reason)
        self._attempts_left = 0
        self.abandon()

    def abandon(self) -> None:
        """Drops a window that no longer matches the steps. Another may follow."""
        # Stopping synchronises, which CUDA forbids during a capture.
        if self._profiler is not None and not self._reader.is_capturing():
            with self._giving_up_on_error():
                self._stop(keep=False)
            self._clean_steps = self._clean_ns = 0

    def finish(self, steps: int) -> None:
        self._collector.stop()
        if self._profiler is not None and not self._reader.is_capturing():
            with self._giving_up_on_error():
                self._stop(keep=steps > self._first_step)

    def leave_in_forked_child(self) -> None:
        # A loader's worker would otherwise collect events for as long as it lives.
        self._stop_tracer()
        if self._profiler is not None:
            self._torch.autograd._enable_record_function(False)

    def _watch_heap(self, was_clean: bool) -> None:
        was_watching = self._heap.steps_to_watch
        self._heap.step_ended(was_clean)
        if was_watching and not self._heap.steps_to_watch and self._heap.has_changed():
            self._observations.note("window_changed_heap", _HEAP_CHANGED)

    def _is_due(self, index: int) -> bool:
        if self._clean_steps < _MIN_CLEAN_STEPS:
            return False
        is_near_end = self.last_step is not None and index + _DEFAULT_LENGTH >= self.last_step
        has_waited = index >= _DEFAULT_FIRST_STEP or self._clean_ns >= _ENOUGH_CLEAN_NS
        # The collector cannot resume after a profiler, so the window waits for it.
        return is_near_end or (has_waited and not self._collector.is_capturing())

    def _start(self, index: int) -> None:
        mean_ns = self._clean_ns // self._clean_steps
        on_gpu = self._reader.device is not None
        # The first step holds the profiler's start-up, which leaves a GPU idle.
        length = 1 + on_gpu if mean_ns >= _SLOW_STEP_NS else _DEFAULT_LENGTH
        self._attempts_left -= 1
        self._step_was_profiled = True
        self._first_step, self._end_step = index, index + length
        if not self._collector.stop():
            raise RuntimeError("the collector could not give CUPTI back")
        profile = self._profiler_module.profile
        options: dict[str, Any] = {"record_shapes": True, "use_kineto": True, "profile_memory": True}
        if on_gpu:
            # `use_device` took over from `use_cuda` in PyTorch 2.4.
            has_use_device = tuple(map(int, self._torch.__version__.split(".")[:2])) >= (2, 4)
            options.update({"use_device": "cuda"} if has_use_device else {"use_cuda": True})
        if not on_gpu:
            self._heap.window_opens()
            self._observations.fact("page_faults_per_step", self._heap.usual_faults)
        self._silence.enter_context(allocator_silenced(self._torch))
        with self._our_call():
            self._profiler = profile(**options).__enter__()
        self.deadline = monotonic_ns() + 3 * length * mean_ns + _OVERRUN_ALLOWANCE_NS
        self._tracker.tracer = self._tracer = LineTracer(self._torch.nn.Module)
        self._tracer.resume()
        self._open_range(index)

    def _stop_tracer(self) -> None:
        self._tracker.tracer = None
        if self._tracer is not None:
            self._tracer.stop()

    def _open_range(self, index: int) -> None:
        self._step_range = self._profiler_module.record_function(f"ProfilerStep#{index}")
        self._step_range.__enter__()

    def _close_range(self) -> None:
        step_range, self._step_range = self._step_range, None
        if step_range is not None:
            step_range.__exit__(None, None, None)

    def _stop(self, keep: bool) -> None:
        self._step_was_profiled = True
        self._close_range()
        self._stop_tracer()
        try:
            self._reader.wait_for_devices()
        except Exception:
            self._profiler = self.deadline = None
            raise
        # Only now, so that after a Ctrl-C during the wait the next step stops it.
        profiler, self._profiler, self.deadline = self._profiler, None, None
        with self._silence, self._our_call():
            profiler.__exit__(None, None, None)
            if keep:
                self._attempts_left = 0
                self._save(profiler)
        del profiler
        self._tracer = None
        if self._reader.device is None:
            self._heap.window_closed()

    def _save(self, profiler: Any) -> None:
        name = f"trace-{os.uname().nodename}-{os.getpid()}-{self._first_step}.json"
        path = os.path.join(self._folder, name)
        profiler.export_chrome_trace(path)
        if not os.path.getsize(path):
            raise OSError(f"{name} could not be written")
        self._observations.add({"type": "trace", "file": name, "first_step": self._first_step})
        if self._tracer is not None:
            self._save_lines(self._tracer)

    def _save_lines(self, tracer: LineTracer) -> None:
        try:
            paths = ModulePaths(self._torch.nn.Module, called_modules(tracer.log), self._tracker.optimizers.values())
            for record in code_records(tracer.log, paths):
                self._observations.add(record)
            self._save_tensors(called_modules(tracer.log), paths)
        except Exception as error:
            self._observations.note("not_observed", f"The modules could not be named: {describe_exception(error)}")
        if tracer.was_displaced:
            self._observations.note("no_lines", _NO_LINES)

    def _save_tensors(self, modules: list[Any], paths: ModulePaths) -> None:
        device = self._reader.device or self._torch.device("cpu")
        if device.type == "cuda" and (fraction := memory_fraction(self._torch, device.index)) < 1:
            self._observations.fact("memory_fraction", fraction)
        for record in tensor_records(self._torch, device, modules, self._tracker.optimizers.values(), paths):
            self._observations.add(record)

    @contextlib.contextmanager
    def _giving_up_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._attempts_left = 0
            self._observations.note("no_kernel_window", f"PyTorch's profiler failed: {describe_exception(error)}")

    @contextlib.contextmanager
    def _our_call(self) -> Iterator[None]:
        self._is_our_call = True
        try:
            with profiler_silenced(self._torch), self._reader.as_current_device():
                yield
        finally:
            self._is_our_call = False
