"""Makes the changes of `record --apply` in an unchanged script, and confirms each by observation."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from ..recorder.marks import Chunk
from ..recorder.patching import ImportWatcher
from ..recorder.recorder import Recorder
from . import (
    allocator,
    attention,
    batch,
    checkpointing,
    compiling,
    housekeeping,
    loader,
    no_sync,
    optimizer,
    precision,
    switches,
)
from .outside import Confirmation, Outside

_CHANGES: dict[str, Callable[[Outside, str, Any], Confirmation]] = {
    **dict.fromkeys(("loader_workers", "pin_memory", "persistent_workers", "prefetch_factor"), loader.apply),
    **dict.fromkeys(("fused_optimizer", "foreach_optimizer"), optimizer.apply),
    **dict.fromkeys(("gc_collect", "empty_cache"), housekeeping.apply),
    **dict.fromkeys(("batch_size", "grad_accum"), batch.apply),
    "threads": switches.set_threads,
    "anomaly_detection": switches.set_anomaly_detection,
    "cudnn_benchmark": switches.set_cudnn_benchmark,
    "precision": precision.apply,
    "attention": attention.apply,
    "compiled": compiling.apply,
    "grad_checkpointing": checkpointing.apply,
    "keep_freed_memory": allocator.apply,
    "no_sync": no_sync.apply,
}
KEYS = tuple(_CHANGES)
# These show only when the script next makes the call, or when the steps are next written.
_CONFIRMED_LATE = ("gc_collect", "empty_cache", "batch_size", "grad_accum")
_STEP_OF_WARNING = 4


def install(recorder: Recorder, texts: str) -> None:
    """`texts` are KEY=VALUE words. The launcher fails the run for each that gets no fact `applied.KEY`."""
    changes = dict(word.split("=") for word in texts.split())
    ImportWatcher({"torch": lambda _: _make(Outside(recorder), changes)}).install(recorder.patches)


def _value_of(text: str) -> object:
    return {"true": True, "false": False}.get(text, int(text) if text.isdecimal() else text)


def _make(outside: Outside, changes: dict[str, str]) -> None:
    pending = {key: _CHANGES[key](outside, key, _value_of(text)) for key, text in changes.items()}

    def step_ended(_: Chunk) -> bool:
        observations = outside.recorder.observations
        for key in [key for key, is_confirmed in pending.items() if is_confirmed()]:
            del pending[key]
            observations.fact(f"applied.{key}", changes[key])
            if observations.observed(key) is not None:
                observations.request(key, _value_of(changes[key]), "--apply")
        if outside.training.steps == _STEP_OF_WARNING:
            for key in set(pending).difference(_CONFIRMED_LATE):
                print(f"stepscope: --apply {key}={changes[key]} has not taken effect.", file=sys.stderr)
        return False

    outside.training.step_listeners.append(step_ended)
