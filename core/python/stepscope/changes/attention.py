"""Fused attention, for transformers' models and nn.MultiheadAttention."""

from __future__ import annotations

from typing import Any

from .outside import Confirmation, Outside


def apply(outside: Outside, key: str, value: str) -> Confirmation:
    dropped_weights = False

    def switch(model: Any) -> None:
        for module in model.modules():
            config = vars(module).get("config")
            if getattr(config, "_attn_implementation", None) == "eager" and hasattr(module, "set_attn_implementation"):
                module.set_attn_implementation(value)

    def drop_weights(arguments: dict[str, Any]) -> None:
        nonlocal dropped_weights
        dropped_weights |= arguments.get("need_weights", True)
        arguments["need_weights"] = False

    outside.before_first_call(switch)
    outside.change_arguments(outside.torch.nn.MultiheadAttention, "forward", drop_weights)
    is_observed = outside.observes(key, value)
    return lambda: dropped_weights or is_observed()
