"""Calls checkpointed functions directly."""

from __future__ import annotations

from typing import Any

from ..recorder.patching import Function
from .outside import Confirmation, Outside

_OWN_OPTIONS = ("use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug", "early_stop")


def apply(outside: Outside, key: str, _value: bool) -> Confirmation:
    def call_directly(function: Function, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **{name: value for name, value in kwargs.items() if name not in _OWN_OPTIONS})

    def clear_flags(model: Any) -> None:
        for module in model.modules():
            if vars(module).get("gradient_checkpointing") is True:
                module.gradient_checkpointing = False

    outside.on_import(
        "torch.utils.checkpoint", lambda module: outside.patches.replace(module, "checkpoint", call_directly)
    )
    outside.before_first_call(clear_flags)
    return outside.observes(key, False)
