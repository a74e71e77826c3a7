"""Hooks that see what gradient checkpointing recomputes. They act only in probed steps."""

from __future__ import annotations

import itertools
import sys
from typing import Any

from ..recorder import Recorder
from ..stacks import outside_frames
from .common import training_of


def hook_checkpointing(recorder: Recorder, module: Any) -> None:
    training = training_of(recorder)
    torch = training.torch

    def frame_recomputed(args: tuple[Any, ...], _: object) -> None:
        probe = training.inspector.probe
        if probe is None or len(args) != 2:
            return
        frame, pass_id = args
        probe.recomputes = True
        # Older versions keep the inputs where reading them could run the script's hooks. There they count as
        # dropped, which errs towards keeping checkpointing.
        inputs = (getattr(saved, "data", None) for saved in getattr(frame, "saved_args", ()))
        probe.recomputation.region_recomputed(
            getattr(frame, "recomputed", {}).get(pass_id, {}).values(), filter(torch.is_tensor, inputs)
        )

    def backward_begins(args: tuple[Any, ...], _: object) -> None:
        """Reentrant checkpointing, PyTorch's or a library's own, runs a backward pass within the backward pass."""
        probe = training.inspector.probe
        if probe is None or not args:
            return
        if torch._C._current_graph_task_id() == -1:
            probe.recomputation.pass_ended()
            return
        callers = itertools.islice(outside_frames(sys._getframe()), 2)
        probe.recomputes |= any("checkpoint" in frame.f_globals.get("__name__", "") for frame in callers)
        probe.recomputation.graph_recomputed(args[0] if isinstance(args[0], (tuple, list)) else args[:1])

    around = recorder.guard.around
    frame_class = getattr(module, "_CheckpointFrame", None)
    recorder.patches.wrap(frame_class, "check_recomputed_tensors_match", around(frame_recomputed))
    runs_engine = "_engine_run_backward" if hasattr(torch.autograd, "_engine_run_backward") else "backward"
    recorder.patches.wrap(torch.autograd, runs_engine, around(backward_begins))
