"""Notes the state of memory as an allocation fails. Only an error that ends the script makes it a failure."""

from __future__ import annotations

import gc
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

from .device_memory import memory_fraction
from .frames import Frame, stack_of
from .held_tensors import StorageSizes
from .marks import FORWARD
from .recorder import Recorder
from .stacks import is_outside, locate
from .training import Training

_MESSAGES = ("out of memory", "can't allocate memory", "ALLOC_FAILED")
_MOMENTS = {"Adam": 2, "AdamW": 2, "Adamax": 2, "NAdam": 2, "RAdam": 2, "Adadelta": 2, "RMSprop": 1, "Adagrad": 1}
_MAX_CAUSES = 10
_is_attached = False


def observe_failed_allocations(torch: Any) -> None:
    """An observer cannot be removed, so one serves all of a notebook's recordings."""
    global _is_attached

    def allocation_failed(device: int, request: int, _limit: int, free: int) -> None:
        recorder = Recorder.active
        if recorder is not None and recorder.training is not None:
            recorder.guard.run(_report_gpu, recorder, recorder.training, device, request, free)

    def attach() -> None:
        try:
            torch._C._cuda_attach_out_of_memory_observer(allocation_failed)
        except (AttributeError, RuntimeError):
            return  # Another allocator than PyTorch's own.

    if not _is_attached:
        _is_attached = True
        torch.cuda._lazy_call(attach)  # Attaching would start CUDA.


def report_if_fatal(recorder: Recorder, error: BaseException) -> None:
    cause = next((each for each in _causes_of(error) if _is_lack_of_memory(each)), None)
    if cause is None:
        return
    frames = [frame for frame, _ in traceback.walk_tb(cause.__traceback__)]
    recorder.observations.fact("out_of_memory", True)
    facts: dict[str, object] = {"message": str(cause)[:300]}
    if type(cause).__name__ != "OutOfMemoryError":  # The observer has seen those.
        facts |= _place_of(frames[::-1], cause)
    training = recorder.training
    if training is not None:
        facts["batch"] = training.latest_batch_size()
        if not training.steps and training.inspector.probe is not None and training.inspector.probe.models:
            training.inspector.report(training.inspector.probe)
    _report(recorder, facts)


def _causes_of(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_MAX_CAUSES):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def _is_lack_of_memory(error: BaseException) -> bool:
    is_worded_so = isinstance(error, RuntimeError) and any(message in str(error) for message in _MESSAGES)
    return is_worded_so or isinstance(error, MemoryError)


def _place_of(frames: Sequence[Frame], error: BaseException | None = None) -> dict[str, object]:
    place = locate(list(filter(is_outside, frames)), enters_model=True)
    if place is None:
        return {}
    # A frame that has unwound may have moved on to a handler's line.
    walked = traceback.walk_tb(error.__traceback__ if error else None)
    lines = {(each.f_code.co_filename, each.f_lineno): line for each, line in walked}
    return {"file": place.file, "line": lines.get((place.file, place.line), place.line), "function": place.function}


def _report(recorder: Recorder, facts: dict[str, object]) -> None:
    for name, value in facts.items():
        recorder.observations.fact(f"out_of_memory.{name}", value)


def _report_gpu(recorder: Recorder, training: Training, index: int, request: int, free: int) -> None:
    torch, tracker, probe = training.torch, recorder.tracker, training.inspector.probe
    cuda, device = torch.cuda, torch.device("cuda", index)
    segments = [segment for segment in cuda.memory_snapshot() if segment["device"] == index]
    blocks = [block["size"] for segment in segments for block in segment["blocks"] if block["state"] == "inactive"]
    reserved = cuda.memory_reserved(index)
    allowed = memory_fraction(torch, index) * cuda.get_device_properties(index).total_memory
    facts: dict[str, object] = {"request": request, "allocated": cuda.memory_allocated(index), "reserved": reserved}
    facts |= {"free": max(0, min(free, int(allowed) - reserved)), "largest_free_block": max(blocks, default=0)}
    facts |= {"phase": tracker.phase, "step": training.steps, "batch": training.latest_batch_size()}
    facts["with_grad"] = int(tracker.phase is not FORWARD or torch.is_grad_enabled())
    facts["progress"] = probe.forward_progress() if probe is not None and tracker.phase is FORWARD else 1
    # The backward pass runs on another thread, which has no Python stack.
    facts |= _place_of(stack_of(tracker.thread))
    _report(recorder, facts | _state_on(torch, device, list(tracker.optimizers.values())))


def _state_on(torch: Any, device: Any, optimizers: list[Any]) -> dict[str, object]:
    weights = [each for each in gc.get_objects() if issubclass(type(each), torch.nn.Parameter)]
    groups = [group for optimizer in optimizers for group in vars(optimizer).get("param_groups", ())]
    trained = [weight for group in groups for weight in group["params"]] or weights
    sizes, kinds = StorageSizes(torch, device), [type(optimizer).__name__ for optimizer in optimizers]
    has_momentum = any(group.get("momentum") for group in groups)
    return {
        "parameters": sizes.take(*weights),
        "gradients": sizes.take(*(weight.grad for weight in weights)),
        "optimizer": sum(sizes.take_state(optimizers, weight) for weight in weights),
        "trainable": StorageSizes(torch, device).take(*(weight for weight in trained if weight.requires_grad)),
        "moments": max((_MOMENTS.get(kind, int(has_momentum)) for kind in kinds), default=0),
        "fused": int(any(group.get("fused") for group in groups)),
    }
