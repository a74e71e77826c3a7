"""What the script asked for, kept until a step shows which model it trains."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from .command_line import CommandLine
from .observations import Observations

_FRAMEWORKS_BY_RANK = ("loop", "accelerate", "lightning", "trainer")


class Requests:
    def __init__(self, reads_command_line: bool) -> None:
        self._reads_command_line = reads_command_line
        self.command_line = CommandLine()
        self.framework = "loop"
        self.anomaly_source = ""
        self.planned_steps: Callable[[], int | None] = lambda: None
        self._settings: dict[str, tuple[object, str]] = {}
        self._moves: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._destinations: dict[int, tuple[str, str]] = {}

    def uses_framework(self, name: str) -> None:
        """Trainer is built on Accelerate, so the outer one names the run."""
        self.framework = max(self.framework, name, key=_FRAMEWORKS_BY_RANK.index)

    def add(self, key: str, value: object, source: str) -> None:
        self._settings[key] = (value, source)

    def module_moved(self, module: Any, device: str, source: str) -> None:
        self._moves[id(module)] = module
        self._destinations = {key: value for key, value in self._destinations.items() if key in self._moves}
        self._destinations[id(module)] = (device, source)

    def report(self, trained_modules: Sequence[Any], observations: Observations) -> None:
        """Later records win, so the user's most direct words come last."""
        for key, (value, source) in self._settings.items():
            observations.request(key, value, source)
        moved = next((module for module in trained_modules if self._moves.get(id(module)) is module), None)
        if moved is not None:
            observations.request("device", *self._destinations[id(moved)])
        if self._reads_command_line:
            self.command_line.report(sys.argv[1:], observations)
