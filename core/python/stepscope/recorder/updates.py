"""Notices weight updates: through PyTorch's optimizer hooks, or by their effects where those do not fire."""

from __future__ import annotations

import sys
import weakref
from types import CodeType
from typing import Any

from .marks import FORWARD, OPTIMIZER
from .tracker import Tracker

_BY_HAND = "No torch.optim.Optimizer took a step, so each backward pass is counted as one."
_UNSEEN = "The optimizer ran unseen, as it does when compiled, so its time is counted in other phases."


class UpdateWatcher:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._depth = 0
        self._outer_phase = OPTIMIZER
        self._hook_caller: CodeType | None = None
        self._weight: weakref.ref[Any] | None = None
        self._weight_version = 0
        self._parts: set[tuple[int, ...]] = set()
        self.is_ignoring = False
        self.needs_checking = False
        self.began_in_backward = False
        self.inferred_steps_note = ""

    def begins(self, hook_caller: CodeType) -> None:
        if self._depth:
            self._recover_from_error(running_updates=2 if hook_caller is self._hook_caller else 1)
        self._depth += 1
        self._weight, self.needs_checking = None, True
        if self._depth == 1:  # A subclass or a wrapper calls another optimizer's step within its own.
            self._hook_caller = hook_caller
            self._outer_phase = self._tracker.enter(OPTIMIZER) or OPTIMIZER

    def ends(self, optimizer: Any) -> None:
        if self._depth and self._tracker.accepts(FORWARD) and not self.is_ignoring:
            self._depth -= 1
            if not self._depth:
                self.needs_checking = False
                if self._is_further_part(optimizer) or self._had_nothing_to_do(optimizer):
                    self._tracker.switch(self._outer_phase)
                else:
                    self._tracker.optimizer_updated(id(optimizer), self._outer_phase)

    def _is_further_part(self, optimizer: Any) -> bool:
        """A sharding library may lend the optimizer one group of parameters after another, for one update."""
        part = (id(optimizer), *[id(next(iter(group["params"]), None)) for group in _groups_of(optimizer)])
        is_same_optimizer = part not in self._parts and any(part[0] == other[0] for other in self._parts)
        is_further = is_same_optimizer and not self._tracker.has_pass_since_update
        self._parts = {*self._parts, part} if is_further else {part}
        return is_further

    def _had_nothing_to_do(self, optimizer: Any) -> bool:
        """Scripts step once before training, to silence a scheduler's warning."""
        tracker = self._tracker
        if tracker.updates or tracker.has_open_backward or not type(optimizer).__module__.startswith("torch.optim"):
            return False
        return all(weight.grad is None for group in _groups_of(optimizer) for weight in group["params"])

    def backward_ended(self) -> None:
        tracker = self._tracker
        if self.began_in_backward:
            self.began_in_backward = False
            tracker.end_step()
        elif tracker.updates or self._depth:
            self.inferred_steps_note = ""
        elif tracker.optimizers:
            self._watch_a_weight()
        else:
            self.inferred_steps_note = _BY_HAND
            tracker.end_step()

    def check(self, is_past_forward: bool = False) -> None:
        """Detects a failed or unseen update. Call it when new work starts and `needs_checking` is set."""
        if self._depth:
            self._recover_from_error(running_updates=1)
        elif self._weight_has_changed():
            self._weight, self.needs_checking, self.inferred_steps_note = None, False, _UNSEEN
            if is_past_forward:
                self._tracker.end_step_after_last_backward()
            else:
                self._tracker.end_step()

    def is_pending(self) -> bool:
        return self._tracker.has_open_update or self._weight_has_changed()

    def finish(self) -> None:
        self._tracker.end_step_at_last_update()
        if self._weight_has_changed():
            self.check(is_past_forward=True)

    def _watch_a_weight(self) -> None:
        optimizers = list(self._tracker.optimizers.values())
        groups = (group for optimizer in optimizers for group in _groups_of(optimizer))
        weight = next((weight for group in groups for weight in group["params"] if weight.grad is not None), None)
        if weight is not None:
            self._weight, self._weight_version, self.needs_checking = weakref.ref(weight), weight._version, True

    def _weight_has_changed(self) -> bool:
        # Without a compiler the hooks do fire, and a weight may change for other reasons, such as `max_norm`.
        weight = self._weight() if self._weight is not None else None
        return weight is not None and weight._version != self._weight_version and self._tracker.has_compiled

    def _recover_from_error(self, running_updates: int) -> None:
        """PyTorch calls no hook after an optimizer that raised, so look whether it is still on the stack."""
        frame, found = sys._getframe(), 0
        while frame.f_back is not None and found < running_updates:
            frame = frame.f_back
            found += frame.f_code is self._hook_caller
        if found < running_updates:
            self._depth, self.needs_checking = 0, False
            if self._tracker.phase is OPTIMIZER:
                self._tracker.switch(self._outer_phase)


def _groups_of(optimizer: Any) -> Any:
    return vars(optimizer).get("param_groups", ())
