"""What a change needs to act on a script from outside."""

from __future__ import annotations

import functools
import inspect
import threading
import weakref
from collections.abc import Callable
from typing import Any

from ..recorder.hooks.common import training_of
from ..recorder.marks import DATA
from ..recorder.patching import Function, ImportWatcher
from ..recorder.recorder import Recorder

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
# It gets the model, the call to make, and the call's arguments.
AroundModel = Callable[[Any, Callable[[], Any], Arguments, Keywords], Any]
Confirmation = Callable[[], bool]


class Outside:
    """Made once torch is imported. Its patches lie over the recorder's, which so observes the changed script."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.training = training_of(recorder)
        self.torch = self.training.torch
        self.patches = recorder.patches
        self._around: list[AroundModel] = []

    def on_import(self, name: str, callback: Callable[[Any], None]) -> None:
        ImportWatcher({name: callback}).install(self.patches)

    def observes(self, key: str, value: object) -> Confirmation:
        return lambda: self.recorder.observations.observed(key) == value

    def change_arguments(self, owner: Any, name: str, change: Callable[[Keywords], None]) -> None:
        """`change` edits a call's arguments by name, however the caller passed them."""

        def wrap(original: Function) -> Function:
            parameters = inspect.signature(original).parameters.values()
            names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]

            @functools.wraps(original)
            def changed(*args: Any, **kwargs: Any) -> Any:
                given = {**dict(zip(names, args)), **kwargs}
                change(given)
                return original(*[given.pop(each) for each in names[: len(args)]], *args[len(names) :], **given)

            return self.recorder.guard.entry_point(changed)

        self.patches.wrap(owner, name, wrap)

    def before_first_call(self, prepare: Callable[[Any], None]) -> None:
        """Once for each model, when the script has finished setting it up."""
        seen: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

        def around(model: Any, call: Callable[[], Any], _args: Arguments, _kwargs: Keywords) -> Any:
            if id(model) not in seen:
                seen[id(model)] = model
                prepare(model)
            return call()

        self.around_models(around)

    def around_models(self, around: AroundModel) -> None:
        """Around each outermost call of a module that has parameters."""
        if not self._around:
            self._hook_modules()
        self._around.append(self.recorder.guard.entry_point(around))

    def _hook_modules(self) -> None:
        torch, guard, state = self.torch, self.recorder.guard, threading.local()
        original = torch.nn.Module.__call__

        def call_through(depth: int, model: Any, args: Arguments, kwargs: Keywords) -> Any:
            if depth == len(self._around):
                return original(model, *args, **kwargs)
            return self._around[depth](model, lambda: call_through(depth + 1, model, args, kwargs), args, kwargs)

        @functools.wraps(original)
        def call(module: Any, *args: Any, **kwargs: Any) -> Any:
            if guard.is_compiling() or getattr(state, "is_inside", False) or not self._is_model_call(module):
                return original(module, *args, **kwargs)
            state.is_inside = True
            try:
                return call_through(0, module, args, kwargs)
            finally:
                state.is_inside = False

        guard.entry_point(call_through)
        self.patches.replace(torch.nn.Module, "__call__", guard.entry_point(call))

    def _is_model_call(self, module: Any) -> bool:
        """Not a loader's transform, a compiler's own call, or checkpointing's repeat."""
        torch, tracker = self.torch, self.recorder.tracker
        if tracker.phase is DATA or tracker.is_suspended() or torch._C._current_graph_task_id() != -1:
            return False
        return torch.utils.data.get_worker_info() is None and next(torch.nn.Module.parameters(module), None) is not None
