"""Ways of hooking that several libraries share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..marks import OPTIMIZER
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


def time_as_clipping(recorder: Recorder, owner: Any, name: str, aliases: Sequence[Any] = ()) -> None:
    """The limit is the second argument."""
    training = training_of(recorder)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        if training.inspector.probe is not None:
            training.inspector.probe.gradients_clipped(args[1] if len(args) > 1 else kwargs.get("max_norm"))
        return recorder.tracker.enter(OPTIMIZER)

    timed = recorder.guard.around(begin, lambda outer, _: recorder.tracker.switch(outer))
    recorder.patches.wrap(owner, name, timed, aliases)


def ignore_updates_in(recorder: Recorder, owner: Any, name: str) -> None:
    """For a function that steps an optimizer only to make it allocate its state."""
    training = training_of(recorder)

    def begin(*_: object) -> bool:
        was_ignoring, training.updates.is_ignoring = training.updates.is_ignoring, True
        return was_ignoring

    def end(was_ignoring: bool, _: object) -> None:
        training.updates.is_ignoring = was_ignoring

    recorder.patches.wrap(owner, name, recorder.guard.around(begin, end))
