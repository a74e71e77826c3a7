"""Hooks in torch itself, which find the phases whatever drives the loop."""

from __future__ import annotations

import functools
import sys
from typing import Any

from ..marks import CHECKPOINT, FORWARD, OPTIMIZER, TRANSFER
from ..recorder import Recorder
from ..training import Training
from .common import before, time_as
from .interpreter import hook_garbage_collector
from .requests import destination, hook_requests


def hook_torch(recorder: Recorder, torch: Any) -> None:
    training = recorder.torch_imported(torch)
    _hook_modules(recorder, training)
    _hook_backward(recorder, training)
    _hook_optimizers(recorder, training)
    _hook_loaders(recorder, training)
    _hook_clipping(recorder, training)
    _hook_grad_scaler(recorder, training)
    _hook_profilers(recorder, training)
    hook_requests(recorder, torch)
    _count_cache_clearing(recorder, training)
    time_as(recorder, CHECKPOINT, torch.serialization, "save", aliases=[torch])
    hook_garbage_collector(recorder)
    training.on_accelerator = lambda: hook_transfers(recorder, torch)


def _hook_modules(recorder: Recorder, training: Training) -> None:
    # PyTorch's global forward hooks would break compiled graphs.
    module_class = training.torch.nn.Module
    tracker, run, is_compiling = recorder.tracker, recorder.guard.run, recorder.guard.is_compiling
    begins, ends = training.module_begins, training.module_ends
    original = module_class.__call__
    is_stock = original is getattr(module_class, "_wrapped_call_impl", None)

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if is_compiling() or tracker.skips_modules:
            # Doing the stock dispatch here, in place of its frame, makes nested calls all but free.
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
    recorder.patches.wrap(autograd, "backward", around(training.backward_begins, training.backward_ends))
    recorder.patches.wrap(autograd, "grad", around(training.gradient_begins, training.backward_ends))


def _hook_optimizers(recorder: Recorder, training: Training) -> None:
    module = sys.modules["torch.optim.optimizer"]
    guard, is_compiling = recorder.guard, recorder.guard.is_compiling

    def pre_hook(optimizer: Any, _args: object, _kwargs: object) -> None:
        if not is_compiling():
            guard.run(training.update_begins, optimizer, sys._getframe(1).f_code)

    def post_hook(optimizer: Any, _args: object, _kwargs: object) -> None:
        if not is_compiling():
            guard.run(training.update_ends, optimizer)

    recorder.patches.on_undo(module.register_optimizer_step_pre_hook(guard.entry_point(pre_hook)).remove)
    recorder.patches.on_undo(module.register_optimizer_step_post_hook(guard.entry_point(post_hook)).remove)
    # Both constructing and unpickling an optimizer call this method.
    before(recorder, module.Optimizer, "_patch_step_function", recorder.tracker.add_optimizer)
    time_as(recorder, OPTIMIZER, module.Optimizer, "zero_grad")
    time_as(recorder, OPTIMIZER, training.torch.nn.Module, "zero_grad")


def _hook_loaders(recorder: Recorder, training: Training) -> None:
    module, tracker, around = sys.modules["torch.utils.data.dataloader"], recorder.tracker, recorder.guard.around
    recorder.patches.wrap(module._BaseDataLoaderIter, "__next__", around(training.fetch_begins, training.fetch_ends))
    starts_workers = around(training.pass_begins, lambda outer, _: tracker.switch(outer))
    recorder.patches.wrap(module.DataLoader, "__iter__", starts_workers)


def _hook_clipping(recorder: Recorder, training: Training) -> None:
    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        if training.inspector.probe is not None:
            training.inspector.probe.gradients_clipped(args[1] if len(args) > 1 else kwargs.get("max_norm"))
        return recorder.tracker.enter(OPTIMIZER)

    utilities = training.torch.nn.utils
    timed = recorder.guard.around(begin, lambda outer, _: recorder.tracker.switch(outer))
    for name in ("clip_grad_norm_", "clip_grad_value_"):
        recorder.patches.wrap(utilities.clip_grad, name, timed, aliases=[utilities])


def _hook_grad_scaler(recorder: Recorder, training: Training) -> None:
    torch, tracker = training.torch, recorder.tracker
    scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
    updates_seen = 0

    def remember_loss(args: tuple[Any, ...], _: object) -> None:
        if len(args) > 1 and isinstance(args[1], torch.Tensor):
            training.unscaled_loss = args[1].detach() if not args[1].is_xla else None

    def end_skipped_step(_: object) -> None:
        """After an overflow the optimizer is not called, but the step was taken."""
        nonlocal updates_seen
        was_skipped, updates_seen = tracker.updates == updates_seen, tracker.updates
        if was_skipped and tracker.accepts(FORWARD) and tracker.has_open_backward:
            tracker.end_step()

    recorder.patches.wrap(scaler, "scale", recorder.guard.around(remember_loss))
    time_as(recorder, OPTIMIZER, scaler, "step", "unscale_", "update")
    before(recorder, scaler, "update", end_skipped_step)


def _hook_profilers(recorder: Recorder, training: Training) -> None:
    torch = training.torch
    for owner, name in (
        (torch.profiler.profile, "__init__"),
        (torch.autograd.profiler.profile, "_prepare_trace"),
        (torch.autograd.profiler.emit_nvtx, "__enter__"),
        (torch.autograd.profiler.emit_itt, "__enter__"),
    ):
        before(recorder, owner, name, lambda _: training.window.script_profiles())


def _count_cache_clearing(recorder: Recorder, training: Training) -> None:
    def count(_args: object, _kwargs: object) -> None:
        recorder.writer.statistics.cache_clearings += training.steps > 0

    cuda = training.torch.cuda
    recorder.patches.wrap(cuda.memory, "empty_cache", recorder.guard.around(count), aliases=[cuda])


def hook_transfers(recorder: Recorder, torch: Any) -> None:
    """Installed only once training is seen on an accelerator."""
    tracker = recorder.tracker

    def begin_to(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        if not tracker.accepts(TRANSFER) or not args[0].is_cpu:
            return None
        device = destination(torch, "to", args[1] if len(args) > 1 else kwargs.get("device"))
        return tracker.enter(TRANSFER) if device and device != "cpu" else None

    def begin_cuda(args: tuple[Any, ...], _: object) -> str | None:
        return tracker.enter(TRANSFER) if args[0].is_cpu else None

    for name, begin in (("to", begin_to), ("cuda", begin_cuda)):
        recorder.patches.wrap(torch.Tensor, name, recorder.guard.around(begin, lambda outer, _: tracker.switch(outer)))
