"""Skips `gc.collect()` or `torch.cuda.empty_cache()` once training has begun."""

from __future__ import annotations

import gc
from typing import Any

from ..recorder.patching import Function
from .outside import Confirmation, Outside


def apply(outside: Outside, key: str, _value: bool) -> Confirmation:
    skipped = False

    def skipping(original: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            nonlocal skipped
            if not outside.training.steps:
                return original(*args, **kwargs)
            skipped = True
            return 0 if key == "gc_collect" else None

        return call

    if key == "gc_collect":
        outside.patches.wrap(gc, "collect", skipping)
    else:
        outside.patches.wrap(outside.torch.cuda.memory, "empty_cache", skipping, aliases=[outside.torch.cuda])
    return lambda: skipped
