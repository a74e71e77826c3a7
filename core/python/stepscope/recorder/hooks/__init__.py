"""Hooks each library as the script imports it."""

from __future__ import annotations

from functools import partial
from types import ModuleType

from ...masking import describe_exception
from ..patching import ImportWatcher
from ..recorder import Recorder
from . import checkpointing, compiling, deepspeed, frameworks, interpreter, pytorch, xla

_INSTALLERS: dict[str, frameworks.Installer] = {
    "argparse": interpreter.hook_argparse,
    "torch": pytorch.hook_torch,
    "torch.utils.checkpoint": checkpointing.hook_checkpointing,
    "deepspeed.runtime.engine": deepspeed.hook_deepspeed,
    **compiling.INSTALLERS,
    **frameworks.INSTALLERS,
    **xla.INSTALLERS,
}


def install_hooks(recorder: Recorder) -> None:
    """Makes it the active recorder, until its `uninstall`."""
    Recorder.active = recorder
    # Importing torch can import its extensions, which are hooked only once torch itself is.
    waiting: list[tuple[str, ModuleType]] = []

    def imported(name: str, module: ModuleType) -> None:
        if recorder.training is None and name not in ("torch", "argparse"):
            waiting.append((name, module))
            return
        try:
            _INSTALLERS[name](recorder, module)
        except Exception as error:
            text = f"This version of {module.__name__} could not be hooked: {describe_exception(error)}"
            recorder.observations.note("not_hooked", text)
        while recorder.training is not None and waiting:
            imported(*waiting.pop(0))

    ImportWatcher({name: partial(imported, name) for name in _INSTALLERS}).install(recorder.patches)
