"""Compiles each trained model in place, which keeps the keys of its checkpoints."""

from __future__ import annotations

import importlib
from typing import Any

from .outside import Confirmation, Outside


def apply(outside: Outside, key: str, _value: bool) -> Confirmation:
    def compile_model(model: Any) -> None:
        is_compiled = model._compiled_call_impl is not None or hasattr(model, "_orig_mod")
        if not is_compiled and any(weight.requires_grad for weight in model.parameters()):
            # Inductor would otherwise draw other dropout masks.
            config: Any = importlib.import_module("torch._inductor.config")
            config.fallback_random = True
            model.compile()

    outside.before_first_call(compile_model)
    is_observed = outside.observes(key, True)
    return lambda: is_observed() and outside.recorder.tracker.has_compiled
