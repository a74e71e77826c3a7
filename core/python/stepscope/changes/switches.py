"""PyTorch's global switches, held against the script's own settings of them."""

from __future__ import annotations

import sys
from typing import Any

from .outside import Confirmation, Outside


def set_threads(outside: Outside, key: str, threads: int) -> Confirmation:
    set_num_threads = outside.torch.set_num_threads

    def set_ours(asked: int) -> None:
        # A loader's worker asks for one thread.
        set_num_threads(asked if sys._getframe(1).f_code.co_name == "_worker_loop" else threads)

    set_num_threads(threads)
    outside.patches.replace(outside.torch, "set_num_threads", set_ours)
    return outside.observes(key, threads)


def set_anomaly_detection(outside: Outside, key: str, _value: bool) -> Confirmation:
    set_enabled = outside.torch.set_anomaly_enabled

    def keep_off(*_: Any) -> None:
        set_enabled(False)

    outside.patches.replace(outside.torch, "set_anomaly_enabled", keep_off)
    return outside.observes(key, False)


def set_cudnn_benchmark(outside: Outside, key: str, value: bool) -> Confirmation:
    outside.before_first_call(lambda _: setattr(outside.torch.backends.cudnn, "benchmark", value))
    return outside.observes(key, value)
