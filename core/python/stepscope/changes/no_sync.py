"""Has DistributedDataParallel reduce gradients once a step. The first step shows how many micro-batches one has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..recorder.marks import Chunk
from .outside import Arguments, Confirmation, Keywords, Outside


class _Reductions:
    def __init__(self, outside: Outside) -> None:
        self._torch = outside.torch
        self._calls: dict[int, int] = {}
        self._calls_of_step: dict[int, int] = {}
        self._unreduced: dict[int, Any] = {}
        self.has_skipped = False

    def around(self, model: Any, call: Callable[[], Any], _args: Arguments, _kwargs: Keywords) -> Any:
        torch = self._torch
        if not isinstance(model, torch.nn.parallel.DistributedDataParallel) or not torch.is_grad_enabled():
            return call()
        self._calls[id(model)] = self._calls.get(id(model), 0) + 1
        if self._calls[id(model)] >= self._calls_of_step.get(id(model), 0):
            self._unreduced.pop(id(model), None)
            return call()
        self._unreduced[id(model)], self.has_skipped = model, True
        with model.no_sync():  # DDP decides in the forward pass.
            return call()

    def reduce_short_step(self, *_: object) -> None:
        """An epoch's last step may have fewer micro-batches."""
        while self._unreduced:
            model = self._unreduced.popitem()[1]
            for weight in model.parameters():
                if weight.grad is not None:
                    self._torch.distributed.all_reduce(weight.grad, group=model.process_group)
                    weight.grad /= model.process_group.size()

    def step_ended(self, _: Chunk) -> bool:
        self._calls_of_step, self._calls = self._calls_of_step or self._calls, {}
        return False


def apply(outside: Outside, _key: str, _value: bool) -> Confirmation:
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    reductions, utilities = _Reductions(outside), outside.torch.nn.utils
    outside.around_models(reductions.around)
    outside.training.step_listeners.append(reductions.step_ended)
    register_optimizer_step_pre_hook(reductions.reduce_short_step)
    for name in ("clip_grad_norm_", "clip_grad_value_"):
        outside.change_arguments(utilities, name, reductions.reduce_short_step)
    outside.change_arguments(outside.torch.cuda.amp.GradScaler.__mro__[-2], "unscale_", reductions.reduce_short_step)
    return lambda: reductions.has_skipped
