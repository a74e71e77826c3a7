"""Hooks DeepSpeed's engine, which scales the loss, reduces gradients and updates the weights in ways of its own."""

from __future__ import annotations

import sys
from typing import Any

from ..marks import BACKWARD, CHECKPOINT
from ..recorder import Recorder
from .common import ignore_updates_in, time_as, training_of


def hook_deepspeed(recorder: Recorder, module: Any) -> None:
    training, engine_class, around = training_of(recorder), module.DeepSpeedEngine, recorder.guard.around

    def remember_loss(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        engine, loss = args[0], args[1] if len(args) > 1 else kwargs.get("loss")
        if engine.fp16_enabled() and isinstance(loss, training.torch.Tensor):
            shares = engine.gradient_accumulation_steps() if kwargs.get("scale_wrt_gas", True) else 1
            training.unscaled_loss = loss.detach() / shares

    def update_begins(args: tuple[Any, ...], _: object) -> Any:
        """ZeRO steps the optimizer once for each group of parameters, and not at all after an overflow."""
        engine = args[0]
        training.update_begins(engine.basic_optimizer, sys._getframe(2).f_code)
        if training.inspector.probe is not None:
            training.inspector.probe.clips_gradients |= engine.gradient_clipping() > 0
        return engine.basic_optimizer

    update = around(update_begins, lambda optimizer, _: training.updates.ends(optimizer))
    recorder.patches.wrap(engine_class, "_take_model_step", update)
    recorder.patches.wrap(engine_class, "backward", around(remember_loss))
    ignore_updates_in(recorder, engine_class, "__init__")
    time_as(recorder, BACKWARD, engine_class, "allreduce_gradients")
    time_as(recorder, CHECKPOINT, engine_class, "save_checkpoint", "save_16bit_model")
