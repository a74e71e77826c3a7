"""Hooks in torch itself, which find the phases whatever drives the loop.

None replaces a function that `__torch_function__` can see, such as `Tensor.to`: libraries know those by identity.
"""

from __future__ import annotations

import functools
import gc
import sys
from typing import Any

from ..line_tracer import LineTracer
from ..loader_sampler import sampling_this_worker
from ..loop_layout import LoopLayout
from ..marks import CHECKPOINT, OPTIMIZER
from ..out_of_memory import observe_failed_allocations
from ..patching import Function
from ..recorder import Recorder
from ..training import Training
from .common import before, time_as, time_as_clipping
from .cuda_graphs import hook_cuda_graphs
from .grad_scaler import hook_grad_scaler
from .interpreter import hook_garbage_collector
from .requests import hook_requests


def hook_torch(recorder: Recorder, torch: Any) -> None:
    training = recorder.torch_imported(torch)
    _hook_modules(recorder, training)
    _hook_backward(recorder, training)
    _hook_optimizers(recorder, training)
    _hook_loaders(recorder, training)
    _hook_clipping(recorder, training)
    hook_grad_scaler(recorder, training)
    _hook_profilers(recorder, training)
    hook_requests(recorder, torch)
    _count_housekeeping(recorder, training)
    time_as(recorder, CHECKPOINT, torch.serialization, "save", aliases=[torch])
    hook_garbage_collector(recorder)
    hook_cuda_graphs(recorder, training)
    observe_failed_allocations(torch)
    for callback in (
        LineTracer.on_call,
        LineTracer.on_line,
        LineTracer.kind_of,
        LoopLayout.on_call,
        LoopLayout.on_line,
    ):
        recorder.guard.entry_point(callback)


def _hook_modules(recorder: Recorder, training: Training) -> None:
    # PyTorch's global forward hooks would break compiled graphs.
    module_class = training.torch.nn.Module
    tracker, run, is_compiling = recorder.tracker, recorder.guard.run, recorder.guard.is_compiling
    begins, ends = training.module_begins, training.module_ends
    original = module_class.__call__
    is_stock = original is getattr(module_class, "_wrapped_call_impl", None)

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if is_compiling() or tracker.skips_modules:
            # Inlining PyTorch's own dispatch saves a Python frame, which offsets this hook's cost.
            if is_stock and self._compiled_call_impl is None:
                return self._call_impl(*args, **kwargs)
            return original(self, *args, **kwargs)
        outer = run(begins, self, args, kwargs)
        output = None
        try:
            output = original(self, *args, **kwargs)
            return output
        finally:
            if outer is not None:
                run(ends, outer, self, output)

    recorder.patches.replace(module_class, "__call__", functools.wraps(original)(recorder.guard.entry_point(call)))


def _hook_backward(recorder: Recorder, training: Training) -> None:
    autograd, around = training.torch.autograd, recorder.guard.around

    def engine_runs(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        return training.gradients_begin(args[0], kwargs.get("accumulate_grad", True), bool(args[3:4] == (True,)))

    def called(accumulates: bool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        outputs = args[0] if args else kwargs.get("tensors", kwargs.get("outputs"))
        return training.gradients_begin(outputs, accumulates, bool(kwargs.get("create_graph")))

    if hasattr(autograd, "_engine_run_backward"):
        hook = around(engine_runs, training.backward_ends)
        recorder.patches.wrap(autograd, "_engine_run_backward", hook, aliases=[autograd.graph])
    else:  # Before PyTorch 2.3 there is nothing between these and the engine.
        recorder.patches.wrap(autograd, "backward", around(functools.partial(called, True), training.backward_ends))
        recorder.patches.wrap(autograd, "grad", around(functools.partial(called, False), training.backward_ends))


def _hook_optimizers(recorder: Recorder, training: Training) -> None:
    module = sys.modules["torch.optim.optimizer"]
    guard, is_compiling = recorder.guard, recorder.guard.is_compiling

    def pre_hook(optimizer: Any, _args: object, _kwargs: object) -> None:
        if not is_compiling():
            guard.run(training.update_begins, optimizer, sys._getframe(1).f_code)

    def post_hook(optimizer: Any, _args: object, _kwargs: object) -> None:
        if not is_compiling():
            guard.run(training.updates.ends, optimizer)

    recorder.patches.on_undo(module.register_optimizer_step_pre_hook(guard.entry_point(pre_hook)).remove)
    recorder.patches.on_undo(module.register_optimizer_step_post_hook(guard.entry_point(post_hook)).remove)
    # Both constructing and unpickling an optimizer call this method.
    before(recorder, module.Optimizer, "_patch_step_function", recorder.tracker.add_optimizer)
    time_as(recorder, OPTIMIZER, module.Optimizer, "zero_grad")
    time_as(recorder, OPTIMIZER, training.torch.nn.Module, "zero_grad")


def _hook_loaders(recorder: Recorder, training: Training) -> None:
    module, tracker, around = sys.modules["torch.utils.data.dataloader"], recorder.tracker, recorder.guard.around
    recorder.patches.wrap(module._BaseDataLoaderIter, "__next__", around(training.fetch_begins, training.fetch_ends))
    starts_workers = around(training.epoch_begins, lambda outer, _: tracker.switch(outer))
    recorder.patches.wrap(module.DataLoader, "__iter__", starts_workers)

    def sampled(worker_loop: Function) -> Function:
        @functools.wraps(worker_loop)
        def run_worker(*args: Any, **kwargs: Any) -> Any:
            with sampling_this_worker(recorder.options.folder, recorder.source):
                return worker_loop(*args, **kwargs)

        return run_worker

    recorder.patches.wrap(module._utils.worker, "_worker_loop", sampled)


def _hook_clipping(recorder: Recorder, training: Training) -> None:
    utilities = training.torch.nn.utils
    for name in ("clip_grad_norm_", "clip_grad_value_"):
        time_as_clipping(recorder, utilities.clip_grad, name, aliases=[utilities])


def _hook_profilers(recorder: Recorder, training: Training) -> None:
    def profiler_starts(profiler: Any) -> None:
        if getattr(profiler, "enabled", True):
            training.window.script_profiles()

    torch = training.torch
    for owner, name in (
        (torch.profiler.profile, "__init__"),
        (torch.autograd.profiler.profile, "_prepare_trace"),
        (torch.autograd.profiler.emit_nvtx, "__enter__"),
        (torch.autograd.profiler.emit_itt, "__enter__"),
    ):
        before(recorder, owner, name, profiler_starts)


def _count_housekeeping(recorder: Recorder, training: Training) -> None:
    def count(_args: object, _kwargs: object) -> None:
        recorder.writer.statistics.cache_clearings += training.steps > 0

    def count_collection(_args: object, _kwargs: object) -> None:
        recorder.writer.statistics.collections += training.steps > 0

    cuda = training.torch.cuda
    recorder.patches.wrap(cuda.memory, "empty_cache", recorder.guard.around(count), aliases=[cuda])
    recorder.patches.wrap(gc, "collect", recorder.guard.around(count_collection))
