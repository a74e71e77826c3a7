"""Times and counts the work of `torch.compile`."""

from __future__ import annotations

import functools
import inspect
import re
import sys
from time import monotonic_ns
from typing import Any

from ...masking import mask_text
from ..marks import COMPILE
from ..patching import Function
from ..recorder import Recorder
from .common import before, training_of

_LIMIT_REACHED = r"(?i)(cache_size|recompile)[_ ]limit|LimitExceeded|RecompileLimit"
_MAX_REASONS = 5


def _hook_eval_frame(recorder: Recorder, eval_frame: Any) -> None:
    recorder.guard.attach_dynamo(eval_frame)


def _hook_dynamo(recorder: Recorder, dynamo: Any) -> None:
    timer = _CompileTimer(recorder, dynamo)
    recorder.patches.wrap(dynamo.convert_frame, "_compile", timer.wrap_frame_compiler)
    # Backward passes and CUDA graphs are compiled later. Registered callbacks would not survive `dynamo.reset()`.
    handler = getattr(sys.modules.get("torch._dynamo.callback"), "CompilationCallbackHandler", None)
    if handler is not None:
        recorder.patches.wrap(handler, "run_start_callbacks", recorder.guard.around(lambda *_: timer.begin()))
        recorder.patches.wrap(handler, "run_end_callbacks", recorder.guard.around(lambda *_: timer.end()))
    _keep_module_shortcut(recorder)
    if training_of(recorder).torch.__version__.startswith(("2.1.", "2.2.")):
        _keep_optimizer_hooks(recorder, dynamo.eval_frame.TorchPatcher)
        before(recorder, dynamo.convert_frame, "unimplemented", lambda message: timer.note_limit(str(message)))


def _keep_module_shortcut(recorder: Recorder) -> None:
    """Dynamo goes straight to `forward` while `Module.__call__` is the one that it saw when it was imported."""
    variables: Any = sys.modules.get("torch._dynamo.variables.nn_module")
    if hasattr(variables, "unpatched_nn_module_call"):
        hook = training_of(recorder).torch.nn.Module.__call__
        original = inspect.unwrap(hook)
        if inspect.unwrap(variables.unpatched_nn_module_call) is original:
            variables.unpatched_nn_module_call = original
            recorder.patches.replace(variables, "unpatched_nn_module_call", hook)


def _keep_optimizer_hooks(recorder: Recorder, patcher: Any) -> None:
    """In old versions the first `torch.compile` strips the step hooks from PyTorch's optimizers."""
    training = training_of(recorder)
    optimizers = training.torch.optim

    def begin(args: tuple[Any, ...], _: object) -> Any:
        training.update_begins(args[0], sys._getframe(2).f_code)
        return args[0]

    hooked = recorder.guard.around(begin, lambda optimizer, _: training.updates.ends(optimizer))

    @functools.cache
    def restore() -> None:
        for kind in vars(optimizers).values():
            if isinstance(kind, type) and issubclass(kind, optimizers.Optimizer) and kind is not optimizers.Optimizer:
                recorder.patches.wrap(kind, "step", hooked)

    if patcher.patch.cache_info().currsize:
        restore()
    else:
        after_patch = recorder.guard.around(lambda *_: True, lambda *_: restore())(patcher.patch)
        recorder.patches.replace(patcher, "patch", staticmethod(after_patch))


class _CompileTimer:
    def __init__(self, recorder: Recorder, dynamo: Any) -> None:
        self._recorder = recorder
        self._training = training_of(recorder)
        self._dynamo = dynamo
        self._depth = 0
        self._start = 0
        self._suspended = (0, False)
        self._reasons: dict[str, str] = {}

    def begin(self) -> None:
        self._depth += 1
        if self._depth == 1:
            self._start = monotonic_ns()
            self._suspended = self._recorder.tracker.suspend()

    def end(self) -> None:
        if self._depth == 1:
            self._recorder.writer.pauses.append((self._start, monotonic_ns(), COMPILE))
            self._recorder.tracker.resume(self._suspended)
        self._depth = max(self._depth - 1, 0)

    def wrap_frame_compiler(self, original: Function) -> Function:
        run = self._recorder.guard.run

        @functools.wraps(original)
        def compile_frame(*args: Any, **kwargs: Any) -> Any:
            run(self.begin)
            try:
                result = original(*args, **kwargs)
                run(self._count, result)
                return result
            except Exception as error:
                run(self.note_limit, f"{type(error).__name__} {error}")
                raise
            finally:
                run(self.end)

        return compile_frame

    def _count(self, result: Any) -> None:
        if getattr(result, "guarded_code", result) is None:
            return
        self._training.compiles = (self._training.compiles or 0) + 1
        self._training.inspector.has_compiled = True
        for graph_break in list(self._dynamo.utils.graph_break_reasons):
            if graph_break.user_stack and getattr(graph_break, "graph_break", True):
                frame = graph_break.user_stack[-1]
                place = {"file": frame.filename, "line": frame.lineno or 0, "function": frame.name}
                record = {"type": "graph_break", **place, "reason": _without_values(str(graph_break.reason))}
                self._recorder.observations.add_if_new(f"{frame.filename}:{frame.lineno}", record)
        for failures in list(self._dynamo.utils.guard_failures.values()):
            reason = _without_values(str(failures[-1])) if failures else ""
            kind = re.sub(r"\d+", "", reason)  # One example of each is enough.
            if reason and kind not in self._reasons and len(self._reasons) < _MAX_REASONS:
                self._reasons[kind] = reason
                self._recorder.observations.fact("recompile_reasons", "; ".join(self._reasons.values()))

    def note_limit(self, message: str) -> None:
        if re.search(_LIMIT_REACHED, message):
            self._recorder.observations.fact("compile_limit_hit", True)


def _without_values(reason: str) -> str:
    """Dynamo's guard failures quote strings and lists, which may be training data."""
    first_line = re.sub(r"^\d+/\d+: ", "", reason.strip().partition("\n")[0]).partition("  #")[0]
    return mask_text(re.sub(r"""(==|!=|\bin\b)\s*['"\[({].*""", r"\1 ...", first_line)).strip()[:200]


INSTALLERS = {"torch._dynamo.eval_frame": _hook_eval_frame, "torch._dynamo": _hook_dynamo}
