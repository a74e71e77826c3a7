"""Hooks `GradScaler`, which scales the loss that `backward` sees and skips the update after an overflow."""

from __future__ import annotations

from typing import Any

from ..marks import FORWARD, OPTIMIZER
from ..recorder import Recorder
from ..training import Training
from .common import before, time_as


def hook_grad_scaler(recorder: Recorder, training: Training) -> None:
    scaler = getattr(training.torch.amp, "GradScaler", None) or training.torch.cuda.amp.GradScaler
    tracker = recorder.tracker
    hooked: set[type] = set()
    updates_seen = 0

    def remember_loss(args: tuple[Any, ...], _: object) -> None:
        if len(args) > 1 and isinstance(args[1], training.torch.Tensor):
            training.unscaled_loss = args[1].detach() if not args[1].is_xla else None

    def end_skipped_step(_: object) -> None:
        """After an overflow the optimizer is not called, but the step was taken."""
        nonlocal updates_seen
        was_skipped, updates_seen = tracker.updates == updates_seen, tracker.updates
        if was_skipped and tracker.accepts(FORWARD) and tracker.has_open_backward:
            tracker.end_step()

    def install(*kinds: type) -> None:
        """A subclass, such as FSDP's, may override a method and never call its parent's."""
        for each in (base for kind in kinds for base in kind.__mro__ if issubclass(base, scaler)):
            if each not in hooked:
                hooked.add(each)
                own = vars(each)
                if "scale" in own:
                    recorder.patches.wrap(each, "scale", recorder.guard.around(remember_loss))
                time_as(recorder, OPTIMIZER, each, *(name for name in ("step", "unscale_", "update") if name in own))
                if "update" in own:
                    before(recorder, each, "update", end_skipped_step)

    install(scaler, *scaler.__subclasses__())
    before(recorder, scaler, "__init__", lambda instance: install(type(instance)))
