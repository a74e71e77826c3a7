"""Chooses the form of PyTorch's optimizers, as they are made."""

from __future__ import annotations

import inspect
from typing import Any

from .outside import Confirmation, Outside


def apply(outside: Outside, key: str, value: bool) -> Confirmation:
    wanted, other = ("fused", "foreach") if key == "fused_optimizer" else ("foreach", "fused")

    def change(arguments: dict[str, Any]) -> None:
        arguments[wanted] = value
        if value:
            arguments.pop(other, None)

    for kind in vars(outside.torch.optim).values():
        if isinstance(kind, type) and wanted in inspect.signature(kind).parameters:
            outside.change_arguments(kind, "__init__", change)

    def is_confirmed() -> bool:
        groups = [group for each in outside.recorder.tracker.optimizers.values() for group in each.param_groups]
        return any(group.get(wanted) is value for group in groups)

    return is_confirmed
