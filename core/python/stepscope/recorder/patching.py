"""Reversible changes to other libraries, made as the script imports them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Function = Callable[..., Any]

_INHERITED = object()


class Patches:
    """Remembers each change, so that a notebook gets its libraries back as they were."""

    def __init__(self) -> None:
        self._undo_actions: list[Callable[[], object]] = []

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undo_actions.append(action)

    def replace(self, owner: Any, name: str, replacement: object) -> None:
        previous = vars(owner).get(name, _INHERITED)

        def restore() -> None:
            # If someone has patched over ours, theirs stays, and ours passes its calls through.
            if vars(owner).get(name) is not replacement:
                return
            if previous is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, previous)

        setattr(owner, name, replacement)
        self.on_undo(restore)

    def wrap(self, owner: Any, name: str, wrap: Callable[[Function], Function], aliases: Sequence[Any] = ()) -> None:
        """Wraps `owner.name` if this version has it. `aliases` export it too; pickle needs them to agree."""
        original = getattr(owner, name, None)
        if original is None:
            return
        wrapper = wrap(original)
        for holder in (owner, *aliases):
            if getattr(holder, name, None) is original:
                self.replace(holder, name, wrapper)

    def undo(self) -> None:
        while self._undo_actions:
            self._undo_actions.pop()()


class ImportWatcher:
    """Calls back once a module has been imported. It imports nothing: scripts set variables before they do."""

    def __init__(self, callbacks: dict[str, Callable[[ModuleType], None]]) -> None:
        self._callbacks = callbacks
        self._searching: set[str] = set()

    def install(self, patches: Patches) -> None:
        sys.meta_path.insert(0, self)
        patches.on_undo(self._uninstall)
        for name in list(self._callbacks):
            if name in sys.modules:
                self._imported(name)

    def _uninstall(self) -> None:
        self._callbacks = {}
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]

    def _imported(self, name: str) -> None:
        callback = self._callbacks.pop(name, None)
        if callback and sys.modules.get(name):
            callback(sys.modules[name])

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        # Other tools' finders also search sys.meta_path, and would find this one again.
        if name not in self._callbacks or name in self._searching:
            return None
        self._searching.add(name)
        try:
            for finder in list(sys.meta_path):
                specification = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if specification is not None:
                    self._watch_loader(specification.loader, name)
                    return specification
            return None
        finally:
            self._searching.discard(name)

    def _watch_loader(self, loader: Any, name: str) -> None:
        # The loader itself stays in place, since libraries inspect its type.
        if isinstance(loader, type) or not hasattr(loader, "exec_module") or not hasattr(loader, "__dict__"):
            return
        execute = loader.exec_module
        patch = Patches()

        def exec_module(module: ModuleType) -> None:
            is_watched = module.__name__ == name
            if is_watched:
                patch.undo()
            execute(module)
            if is_watched:
                self._imported(name)

        patch.replace(loader, "exec_module", exec_module)
