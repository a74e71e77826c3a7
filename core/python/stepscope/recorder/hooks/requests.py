"""Hooks that note what the script itself asks for, and at which line."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from ..recorder import Recorder
from ..stacks import file_and_line, is_users_file, outside_frames
from .common import before, training_of

_MOVES = ("to", "to_empty", "cuda", "cpu")


def hook_requests(recorder: Recorder, torch: Any) -> None:
    def remember_move(method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        device = destination(torch, method, args[1] if len(args) > 1 else kwargs.get("device"))
        line = _users_line(*_MOVES)
        if device and line:
            call = f'.{method}("{device}")' if method.startswith("to") else f".{method}()"
            recorder.requests.module_moved(args[0], device, f"{call} at {line}")

    def remember_anomaly_line(_: object) -> None:
        recorder.requests.anomaly_source = file_and_line(next(outside_frames(sys._getframe())))

    for method in _MOVES:
        recorder.patches.wrap(torch.nn.Module, method, recorder.guard.around(partial(remember_move, method)))
    before(recorder, torch.autograd.set_detect_anomaly, "__init__", remember_anomaly_line)
    before(recorder, torch.autograd.detect_anomaly, "__enter__", remember_anomaly_line)


def hook_device_map(recorder: Recorder, model_class: Any) -> None:
    """A `device_map` that names one device requests that device, as `.to()` does."""
    torch = training_of(recorder).torch

    def read(_args: object, kwargs: dict[str, Any]) -> tuple[str, str] | None:
        target = kwargs.get("device_map")
        target = target.get("") if isinstance(target, dict) else target
        is_strategy = target in ("auto", "balanced", "balanced_low_0", "sequential")
        device, line = destination(torch, "to", target), _users_line("from_pretrained")
        return (device, f'device_map="{device}" at {line}') if device and line and not is_strategy else None

    def remember(move: tuple[str, str], model: Any) -> None:
        if isinstance(model, torch.nn.Module):
            recorder.requests.module_moved(model, *move)

    load = vars(model_class)["from_pretrained"].__func__
    recorder.patches.replace(model_class, "from_pretrained", classmethod(recorder.guard.around(read, remember)(load)))


def destination(torch: Any, method: str, target: Any) -> str | None:
    if method == "cpu" or (method == "cuda" and target is None):
        return method
    if isinstance(target, int):
        return f"cuda:{target}"
    if isinstance(target, torch.Tensor):
        target = target.device
    if isinstance(target, (str, torch.device)):
        return "xla" if str(target).startswith("xla") else str(target)
    return None


def _users_line(*overrides: str) -> str | None:
    """The user's calling line, or None if a library called. Skips the frames of subclasses' `overrides`."""
    caller = next((frame for frame in outside_frames(sys._getframe()) if frame.f_code.co_name not in overrides), None)
    return file_and_line(caller) if caller and is_users_file(caller.f_code.co_filename) else None
