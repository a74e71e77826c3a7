"""Finds the unsharded size and the compute dtype of a model under FSDP or ZeRO."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

_SHARDING_CLASSES = frozenset({"FullyShardedDataParallel", "FSDPModule", "DeepSpeedEngine"})


def is_sharded(modules: Iterable[Any]) -> bool:
    kinds = {type(module) for module in modules}
    return any(base.__name__ in _SHARDING_CLASSES for kind in kinds for base in kind.__mro__)


def unsharded_shape(parameter: Any) -> Sequence[int]:
    """The logical shape, which for packed 4-bit and ZeRO-3 parameters differs from the stored one."""
    if "Uninitialized" in type(parameter).__name__:
        return (0,)
    packed = getattr(getattr(parameter, "quant_state", None), "shape", None)
    shape: Sequence[int] = packed or getattr(parameter, "ds_shape", None) or parameter.shape
    return shape


class UnshardedSizes:
    """Counts a parameter's weights over all ranks. FSDP 1 registers only this rank's share of them."""

    def __init__(self, modules: Iterable[Any]) -> None:
        self._sizes: dict[int, int] = {}
        for module in modules:
            flat = getattr(vars(module).get("_handle"), "flat_param", None)
            if flat is not None:
                self._sizes[id(flat)] = sum(flat._numels)
                self._sizes.update(zip(map(id, flat._params or ()), flat._numels))

    def of(self, parameter: Any) -> int:
        size = self._sizes.get(id(parameter)) or getattr(parameter, "ds_numel", None)
        return int(size or math.prod(unsharded_shape(parameter)))


def compute_dtype(module: Any) -> Any:
    """What a wrapper casts its parameters to for the passes, or None."""
    policy = vars(module).get("mixed_precision")
    if hasattr(type(module), "_get_fsdp_state"):
        policy = getattr(module._get_fsdp_state(), "_mp_policy", None)
    return getattr(policy, "param_dtype", None)


def class_name(module: Any) -> str:
    """FSDP 2 gives a module a new class, derived from its own."""
    bases = type(module).__bases__
    return (bases[-1] if bases[0].__name__ == "FSDPModule" else type(module)).__name__
