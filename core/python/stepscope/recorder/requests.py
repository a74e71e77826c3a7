"""What the script asked for, kept until a step shows which model it trains."""

from __future__ import annotations

import sys
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

from . import settings
from .command_line import CommandLine
from .model_report import TrainedModel
from .observations import Observations
from .sharding import is_sharded

_FRAMEWORKS_BY_PRIORITY = ("loop", "accelerate", "lightning", "trainer")


class Requests:
    def __init__(self, reads_command_line: bool) -> None:
        self._reads_command_line = reads_command_line
        self.command_line = CommandLine()
        self.framework = "loop"
        self.anomaly_source = ""
        self.fetches_micro_batches = False  # Whether each of the loader's batches is known to be one micro-batch.
        self.planned_steps: Callable[[], int | None] = lambda: None
        self._settings: dict[str, tuple[object, str]] = {}
        self._moves: dict[int, tuple[weakref.ref[Any], tuple[str, str]]] = {}

    def uses_framework(self, name: str) -> None:
        """Trainer is built on Accelerate, so the outer one names the run."""
        self.framework = max(self.framework, name, key=_FRAMEWORKS_BY_PRIORITY.index)

    def add(self, key: str, value: object, source: str) -> None:
        self._settings[key] = (value, source)

    def module_moved(self, module: Any, device: str, source: str) -> None:
        # In the order of each live module's last move.
        self._moves = {key: move for key, move in self._moves.items() if move[0]() is not None and key != id(module)}
        self._moves[id(module)] = (weakref.ref(module), (device, source))

    def report(self, model: TrainedModel | None, observations: Observations) -> None:
        """Later records win, so a flag overrides the framework's arguments, and those override `.to()`."""
        move = self._deciding_move(model) if model is not None else None
        if move is not None:
            observations.request(settings.DEVICE, *move)
        for key, (value, source) in self._settings.items():
            observations.request(key, value, source)
        if self._reads_command_line:
            self.command_line.report(sys.argv[1:], observations)

    def _deciding_move(self, model: TrainedModel) -> tuple[str, str] | None:
        """The `.to()` of most of the model that a framework undid, or else the one that put it where it trains."""
        trained = set(map(id, model.modules))
        last_moves: dict[int, tuple[str, str]] = {}
        for key, (reference, move) in self._moves.items():
            module = reference()
            if module is not None and key in trained:
                last_moves.update((id(p), move) for each in module.modules() for p in each._parameters.values())
        kept: Counter[tuple[str, str]] = Counter()
        undone: Counter[tuple[str, str]] = Counter()
        for parameter in model.parameters:
            last = last_moves.get(id(parameter))
            if last is not None and last[0] != "meta":
                (kept if _is_on(parameter.device, last[0]) else undone)[last] += model.size_of(parameter)
        # Only frameworks move a model unasked, and with FSDP or ZeRO it is normal to load it on the CPU first.
        is_moved_unasked = self.framework != "loop" and not is_sharded(model.modules)
        if is_moved_unasked and 2 * sum(undone.values()) > sum(map(model.size_of, model.parameters)):
            return undone.most_common(1)[0][0]
        return next((move for move, _ in kept.most_common() if _is_on(model.devices()[0], move[0])), None)


def _is_on(device: Any, destination: str) -> bool:
    return destination in (device.type, str(device), f"{device.type}:{device.index or 0}")
