"""TF32, autocast, or no autocast."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .batch import set_trainer_arguments
from .outside import Arguments, Confirmation, Keywords, Outside


def apply(outside: Outside, key: str, precision: str) -> Confirmation:
    if precision in ("tf32", "fp32"):
        outside.before_first_call(lambda _: _allow_tf32(outside.torch, precision == "tf32"))
    if precision == "fp32":
        outside.change_arguments(outside.torch.autocast, "__init__", lambda given: given.update(enabled=False))
    elif precision == "bf16":
        _autocast_models(outside)
    elif precision == "fp16":
        _ask_frameworks_for_fp16(outside)
    return outside.observes(key, precision)


def _allow_tf32(torch: Any, is_on: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = is_on


def _autocast_models(outside: Outside) -> None:
    """Around each call and not the whole loop, where autocast's cached weights would go stale."""
    torch = outside.torch
    from torch.utils._pytree import tree_map

    def in_float32(value: Any) -> Any:
        # The script may hand its outputs to NumPy, which has no bf16.
        return value.float() if isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16 else value

    def around(model: Any, call: Callable[[], Any], _args: Arguments, _kwargs: Keywords) -> Any:
        weight = next(torch.nn.Module.parameters(model))
        with torch.autocast(weight.device.type, torch.bfloat16):
            output = call()
        return tree_map(in_float32, output) if weight.dtype == torch.float32 else output

    outside.around_models(around)


def _ask_frameworks_for_fp16(outside: Outside) -> None:
    """It needs loss scaling, which only the loop's owner can add."""

    def hook_lightning(module: Any) -> None:
        outside.change_arguments(module.Trainer, "__init__", lambda given: given.update(precision="16-mixed"))

    set_trainer_arguments(outside, {"fp16": True, "bf16": False})
    for package in ("lightning.pytorch", "pytorch_lightning"):
        outside.on_import(f"{package}.trainer.trainer", hook_lightning)
