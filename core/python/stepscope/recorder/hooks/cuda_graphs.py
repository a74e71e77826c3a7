"""Hooks the capture and the replay of CUDA graphs."""

from __future__ import annotations

import functools
from typing import Any

from ..patching import Function
from ..recorder import Recorder
from ..training import Training


def hook_cuda_graphs(recorder: Recorder, training: Training) -> None:
    graph_class, guard = training.torch.cuda.CUDAGraph, recorder.guard

    def wrap_capture_begin(original: Function) -> Function:
        @functools.wraps(original)
        def capture_begin(graph: Any, *args: Any, **kwargs: Any) -> Any:
            guard.run(training.graphs.capture_begins)
            try:
                return original(graph, *args, **kwargs)
            except BaseException:
                guard.run(training.graphs.capture_ended, graph)
                raise

        return guard.entry_point(capture_begin)

    ends_capture = guard.around(lambda args, _: args[0], lambda graph, _: training.graphs.capture_ended(graph))
    replays = guard.around(
        lambda args, _: training.graphs.replay_begins(args[0]), lambda replay, _: training.graphs.replay_ended(replay)
    )
    recorder.patches.wrap(graph_class, "capture_begin", wrap_capture_begin)
    recorder.patches.wrap(graph_class, "capture_end", ends_capture)
    recorder.patches.wrap(graph_class, "replay", replays)
