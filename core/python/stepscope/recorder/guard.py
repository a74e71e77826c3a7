"""Runs every hook so that its exceptions never reach the script and TorchDynamo never traces it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CodeType
from typing import Any

from .patching import Function

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


class Guard:
    def __init__(self, on_fault: Callable[[Exception], None]) -> None:
        self.closed = False
        # Becomes torch's own function, which Dynamo folds to True, so that it traces only a hook's first line.
        self.is_compiling: Callable[[], bool] = bool
        self._on_fault = on_fault
        self._set_frame_compiler: Callable[[Any], Any] = id
        self._skip_code: Callable[[Any], None] | None = None
        self._entry_points = {Guard.run.__code__}

    def attach_torch(self, torch: Any) -> None:
        self.is_compiling = getattr(torch.compiler, "is_dynamo_compiling", None) or torch._utils.is_compiling

    def attach_dynamo(self, eval_frame: Any) -> None:
        self._set_frame_compiler = eval_frame.torch._C._dynamo.eval_frame.set_eval_frame
        self._skip_code = eval_frame.skip_code
        for code in self._entry_points:
            eval_frame.skip_code(code)

    def entry_point(self, function: Function) -> Function:
        """Keeps Dynamo from compiling a hook's own frame when it runs after a graph break."""
        self._entry_points.add(function.__code__)
        if self._skip_code:
            self._skip_code(function.__code__)
        return function

    def is_entry_point(self, code: CodeType) -> bool:
        return code in self._entry_points

    def run(self, function: Function, *arguments: Any) -> Any:
        if self.closed:
            return None
        set_frame_compiler = self._set_frame_compiler
        compiler = set_frame_compiler(None)
        try:
            return function(*arguments)
        except Exception as error:
            self.closed = True
            self._on_fault(error)
            return None
        finally:
            set_frame_compiler(compiler)

    def around(
        self, before: Callable[[Arguments, Keywords], Any], after: Callable[[Any, Any], None] | None = None
    ) -> Callable[[Function], Function]:
        """A decorator. Unless `before` returns None, `after` gets its value and the result (None after an error)."""
        is_compiling, run = self.is_compiling, self.run

        def decorate(original: Function) -> Function:
            def hook(*args: Any, **kwargs: Any) -> Any:
                if is_compiling():
                    return original(*args, **kwargs)
                token = run(before, args, kwargs)
                result = None
                try:
                    result = original(*args, **kwargs)
                    return result
                finally:
                    if token is not None and after is not None:
                        run(after, token, result)

            return functools.wraps(original)(self.entry_point(hook))

        return decorate
