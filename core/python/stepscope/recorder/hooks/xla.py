"""Follows `torch_xla` through its counters, and never asks for a lazy tensor's value."""

from __future__ import annotations

import sys
import time
from typing import Any

from ..marks import CHECKPOINT, COMPILE, DATA, FETCH, OPTIMIZER, Chunk
from ..recorder import Recorder
from .common import time_as, training_of


def _hook_xla(recorder: Recorder, torch_xla: Any) -> None:
    training, tracker = training_of(recorder), recorder.tracker
    training.read_xla_counters = _Counters(recorder, torch_xla).read

    def begin_sync(_args: object, _kwargs: object) -> tuple[str | None] | None:
        return (tracker.enter(OPTIMIZER),) if tracker.is_followed_thread() else None

    def end_sync(entered: tuple[str | None], _: object) -> None:
        """A step's graph is compiled and run only here, so this is where the step ends."""
        if entered[0] is not None:
            tracker.switch(entered[0])
        tracker.waits_for_sync = True
        if tracker.has_open_update:
            tracker.end_step()

    # Every way of ending a step, `sync`, `mark_step` and the parallel loader's, comes through this function.
    recorder.patches.wrap(torch_xla._XLAC, "_xla_step_marker", recorder.guard.around(begin_sync, end_sync))
    time_as(recorder, CHECKPOINT, sys.modules.get("torch_xla.core.xla_model"), "save")
    tracker.waits_for_sync = True


def _hook_parallel_loader(recorder: Recorder, module: Any) -> None:
    # The DataLoader itself is read on other threads; this is where training waits for it.
    tracker = recorder.tracker
    waits = recorder.guard.around(lambda *_: tracker.enter(DATA, FETCH), lambda outer, _: tracker.switch(outer))
    recorder.patches.wrap(module.ParallelLoader, "next_item", waits)


class _Counters:
    def __init__(self, recorder: Recorder, torch_xla: Any) -> None:
        self._recorder = recorder
        self._native = torch_xla._XLAC
        self._compiles = (self._native._xla_metric_data("CompileTime") or (0,))[0]
        self._fallbacks = self._count_fallbacks()
        self._has_described_devices = False

    def read(self, chunk: Chunk) -> None:
        training = training_of(self._recorder)
        is_on_xla = training.inspector.device is not None and training.inspector.device.type == "xla"
        self._recorder.tracker.waits_for_sync = is_on_xla
        if not is_on_xla:
            return
        if not self._has_described_devices:
            self._has_described_devices = True
            self._describe_devices()
            training.window.cancel("No kernels were captured, because PyTorch's profiler does not see XLA devices.")
        chunk.compiles = (chunk.compiles or 0) + self._take_compiles()
        fallbacks = self._count_fallbacks()
        chunk.cpu_fallbacks, self._fallbacks = _growth(self._fallbacks, fallbacks), fallbacks

    def _take_compiles(self) -> int:
        total, _, samples = self._native._xla_metric_data("CompileTime") or (0, 0, ())
        count, self._compiles = _growth(self._compiles, total), total
        # Each sample holds the Unix time at which a compile ended, and its nanoseconds.
        offset = time.monotonic_ns() - time.time_ns()
        for unix_end, duration in samples[len(samples) - min(count, len(samples)) :]:
            end = int(unix_end * 1e9) + offset
            self._recorder.writer.pauses.append((end - int(duration), end, COMPILE))
        return count

    def _count_fallbacks(self) -> int:
        # Reading a scalar is counted under aten:: too, but is no missing operator.
        names = [name for name in self._native._xla_counter_names() if name.startswith("aten::")]
        return sum(self._native._xla_counter_value(name) or 0 for name in names if name != "aten::_local_scalar_dense")

    def _describe_devices(self) -> None:
        observations, runtime = self._recorder.observations, sys.modules["torch_xla.runtime"]
        model = sys.modules["torch_xla.core.xla_model"]
        name = model.xla_device_kind() if hasattr(model, "xla_device_kind") else runtime.device_type()
        is_sharded = getattr(runtime, "is_spmd", bool)()
        visible = runtime.global_runtime_device_count()
        observations.add({"type": "device", "kind": "xla", "name": name, "used": True})
        observations.fact("accelerators_visible", visible)
        inspector = training_of(self._recorder).inspector
        inspector.place_in_job(runtime.global_ordinal(), runtime.world_size(), visible if is_sharded else None)


def _growth(before: int, now: int) -> int:
    return now - before if now >= before else now  # The script may clear the counters.


INSTALLERS = {"torch_xla": _hook_xla, "torch_xla.distributed.parallel_loader": _hook_parallel_loader}
