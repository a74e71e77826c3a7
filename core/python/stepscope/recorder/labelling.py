"""Relabels the phases that only later events reveal: evaluation, and the parts of forward outside any module."""

from __future__ import annotations

from collections.abc import Iterator

from .marks import (
    BACKWARD,
    DATA,
    EPOCH_START,
    EVAL,
    EXHAUSTED,
    FORWARD,
    GENERATE,
    OPTIMIZER,
    OTHER,
    UPDATE,
    Backward,
    Call,
    Mark,
)

_PART_OF_EVALUATION = frozenset({DATA, FORWARD, GENERATE, OTHER})


class EvaluationFinder:
    """Tells evaluation from training, where a teacher or a reference model also runs without gradients."""

    def __init__(self) -> None:
        self._trained_modules: dict[int, bool] = {}  # Whether each was trained in training mode.
        self._last_step_had_inference_calls = True
        self._modules: set[int] = set()
        self._new_modules: set[int] = set()

    def relabel(self, marks: list[Mark], labels: list[str]) -> None:
        calls = [mark[2] for mark in marks if type(mark[2]) is Call]
        last_modules, self._modules = self._modules, {call.module for call in calls}
        if all(call.with_grad and call.in_training_mode for call in calls):
            self._trained_modules = {call.module: True for call in calls} or self._trained_modules
            self._last_step_had_inference_calls = False
            return
        self._learn_trained_modules(calls)
        # A teacher runs in every step; an averaged copy of the model runs only when it is evaluated.
        self._new_modules = self._modules - last_modules - set(self._trained_modules) if last_modules else set()
        has_several_updates = sum(mark[2] is UPDATE for mark in marks) > 1
        had_inference_calls = False
        for indexes in _rounds(marks):
            positions = [i for i in indexes if type(marks[i][2]) is Call]
            if not positions:
                continue
            if not any(labels[i] is BACKWARD for i in indexes) and _only_infers([marks[i][2] for i in positions]):
                has_fetch = labels[indexes[0]] is DATA
                _label_evaluation(labels, indexes if has_fetch else range(positions[0], positions[-1] + 1))
            else:
                had_inference_calls |= self._label_held_out_calls(marks, labels, positions, has_several_updates)
        self._last_step_had_inference_calls = had_inference_calls

    def _learn_trained_modules(self, calls: list[Call]) -> None:
        trained: dict[int, bool] = {}
        for call in calls:
            if call.with_grad:
                trained[call.module] = trained.get(call.module, False) or call.in_training_mode
        self._trained_modules = trained or self._trained_modules

    def _label_held_out_calls(
        self, marks: list[Mark], labels: list[str], positions: list[int], has_several_updates: bool
    ) -> bool:
        """Finds evaluation that uses no loader. Returns whether a trained module was called without training it."""
        found = False
        first: int | None = None
        for position in positions:
            call: Call = marks[position][2]
            trains_in_training_mode = self._trained_modules.get(call.module)
            if trains_in_training_mode is None and (call.in_training_mode or call.module not in self._new_modules):
                continue
            if call.in_training_step or (call.with_grad and call.in_training_mode == trains_in_training_mode):
                first = None
                continue
            found = True
            # What recurs in every step, such as a GAN's fakes or a Q-network's targets, is training.
            if not self._last_step_had_inference_calls or not (call.in_training_mode or has_several_updates):
                _label_evaluation(labels, range(position if first is None else first, position + 1))
                first = position
        return found


def _only_infers(calls: list[Call]) -> bool:
    if any(call.in_training_step for call in calls):
        return False
    return not calls[0].in_training_mode or not any(call.with_grad for call in calls)


def _label_evaluation(labels: list[str], indexes: range) -> None:
    for i in indexes:
        if labels[i] in _PART_OF_EVALUATION:
            labels[i] = EVAL


def _rounds(marks: list[Mark]) -> Iterator[range]:
    """Splits at each fetch that follows other work. The fetch that exhausts a loader closes its round."""
    start = 0
    is_fetching = False
    for i in range(len(marks) - 1):
        _, phase, detail, _ = marks[i]
        if detail is EXHAUSTED or (phase is DATA and not is_fetching and marks[i + 1][2] is not EXHAUSTED):
            yield range(start, i)
            start = i
            is_fetching = phase is DATA
        elif phase is FORWARD or phase is BACKWARD:
            is_fetching = False
    yield range(start, len(marks) - 1)


def label_hidden_forward(marks: list[Mark], labels: list[str]) -> list[int]:
    """Labels the gap before a backward pass that no module call preceded, as in a compiled function.

    Returns the gaps between a visible forward pass and its backward pass, which hold the loss or something else.
    """
    loss_gaps: list[int] = []
    gaps: list[int] = []
    has_forward = False
    for i, label in enumerate(labels):
        if marks[i][2] is UPDATE:
            has_forward, gaps = False, []
        if label is OTHER:
            gaps.append(i)
        elif label is FORWARD:
            if has_forward:
                loss_gaps += gaps
            has_forward, gaps = True, []
        elif label is BACKWARD:
            if has_forward:
                loss_gaps += gaps
            elif gaps and type(marks[i][2]) is Backward:
                labels[max(gaps, key=lambda gap: marks[gap + 1][0] - marks[gap][0])] = FORWARD
            has_forward, gaps = has_forward and type(marks[i][2]) is not Backward, []
        elif label is not OPTIMIZER:  # `zero_grad` may come anywhere.
            has_forward, gaps = False, []
    return loss_gaps


def first_training_mark(marks: list[Mark], labels: list[str]) -> int:
    """Where start-up ends: at the fetch that fed the first training pass, else at that pass."""
    backward = labels.index(BACKWARD) if BACKWARD in labels else len(labels)
    start = next((i for i in range(backward) if labels[i] is FORWARD and _has_grad(marks[i])), None)
    if start is None:
        start = next((i for i, label in enumerate(labels) if label is not OTHER and label is not EVAL), 0)
    for i in range(start - 1, -1, -1):
        if labels[i] is EVAL or marks[i][2] is EXHAUSTED:
            break
        if labels[i] is DATA or labels[i] is FORWARD:
            start = i
        if marks[i][2] is EPOCH_START:
            break
    return start


def _has_grad(mark: Mark) -> bool:
    return type(mark[2]) is not Call or mark[2].with_grad
