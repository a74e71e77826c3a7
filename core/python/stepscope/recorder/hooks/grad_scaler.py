"""Hooks `GradScaler`, which scales the loss that `backward` sees and skips the update after an overflow."""

from __future__ import annotations

from typing import Any

from ..marks import FORWARD, OPTIMIZER
from ..recorder import Recorder
from ..training import Training
from .common import before, time_as


def hook_grad_scaler(recorder: Recorder, training: Training) -> None:
    scaler = getattr(training.torch.amp, "GradScaler", None) or training.torch.cuda.amp.GradScaler
    hooks = _ScalerHooks(recorder, training, scaler)
    for kind in (scaler, *scaler.__subclasses__()):
        hooks.install(kind)
    before(recorder, scaler, "__init__", lambda instance: hooks.install(type(instance)))


class _ScalerHooks:
    def __init__(self, recorder: Recorder, training: Training, base: type) -> None:
        self._recorder = recorder
        self._training = training
        self._base = base
        self._hooked: set[type] = set()
        self._updates_seen = 0

    def install(self, kind: type) -> None:
        """A subclass, such as FSDP's, may override a method and never call its parent's."""
        recorder = self._recorder
        for each in kind.__mro__:
            if each not in self._hooked and issubclass(each, self._base):
                self._hooked.add(each)
                own = vars(each)
                if "scale" in own:
                    recorder.patches.wrap(each, "scale", recorder.guard.around(self._remember_loss))
                time_as(recorder, OPTIMIZER, each, *(name for name in ("step", "unscale_", "update") if name in own))
                if "update" in own:
                    before(recorder, each, "update", self._end_skipped_step)

    def _remember_loss(self, args: tuple[Any, ...], _: object) -> None:
        if len(args) > 1 and isinstance(args[1], self._training.torch.Tensor):
            self._training.unscaled_loss = args[1].detach() if not args[1].is_xla else None

    def _end_skipped_step(self, _: object) -> None:
        """After an overflow the optimizer is not called, but the step was taken."""
        tracker = self._recorder.tracker
        was_skipped, self._updates_seen = tracker.updates == self._updates_seen, tracker.updates
        if was_skipped and tracker.accepts(FORWARD) and tracker.has_open_backward:
            tracker.end_step()
