"""Ways of hooking that several libraries share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..recorder import Recorder
from ..training import Training


def training_of(recorder: Recorder) -> Training:
    if recorder.training is None:
        raise RuntimeError("torch has not been imported")
    return recorder.training


def time_as(recorder: Recorder, phase: str, owner: Any, *names: str, aliases: Sequence[Any] = ()) -> None:
    tracker = recorder.tracker
    timed = recorder.guard.around(lambda _args, _kwargs: tracker.enter(phase), lambda outer, _: tracker.switch(outer))
    for name in names:
        recorder.patches.wrap(owner, name, timed, aliases)


def before(recorder: Recorder, owner: Any, name: str, listener: Callable[..., None]) -> None:
    """Calls `listener` with the first argument, which for a method is the instance."""

    def notify(args: tuple[Any, ...], _: object) -> None:
        listener(args[0] if args else None)

    recorder.patches.wrap(owner, name, recorder.guard.around(notify))
