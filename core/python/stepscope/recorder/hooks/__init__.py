"""Hooks each library as the script imports it."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from ...masking import describe_exception
from ..patching import ImportWatcher
from ..recorder import Recorder
from . import checkpointing, compiling, frameworks, interpreter, pytorch, xla

Installer = Callable[[Recorder, Any], None]

_INSTALLERS: dict[str, Installer] = {
    "argparse": interpreter.hook_argparse,
    "torch": pytorch.hook_torch,
    "torch.utils.checkpoint": checkpointing.hook_checkpointing,
    **compiling.INSTALLERS,
    **frameworks.INSTALLERS,
    **xla.INSTALLERS,
}


def install_hooks(recorder: Recorder) -> None:
    """Makes it the active recorder, until its `uninstall`."""
    Recorder.active = recorder
    # Importing torch can import its extensions, which are hooked only once torch itself is.
    waiting: list[tuple[Installer, ModuleType]] = []

    def install(installer: Installer, module: ModuleType) -> None:
        try:
            installer(recorder, module)
        except Exception as error:
            text = f"This version of {module.__name__} could not be hooked: {describe_exception(error)}"
            recorder.observations.note("not_hooked", text)

    def callback_for(name: str, installer: Installer) -> Callable[[ModuleType], None]:
        def imported(module: ModuleType) -> None:
            if recorder.training is None and name not in ("torch", "argparse"):
                waiting.append((installer, module))
                return
            install(installer, module)
            while recorder.training is not None and waiting:
                install(*waiting.pop(0))

        return imported

    ImportWatcher({name: callback_for(name, each) for name, each in _INSTALLERS.items()}).install(recorder.patches)
