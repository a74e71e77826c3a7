"""Hooks in the standard library: argument parsing and garbage collection."""

from __future__ import annotations

import gc
import sys
from _thread import get_ident
from time import monotonic_ns, thread_time_ns
from typing import Any

from ..marks import GC
from ..recorder import Recorder
from ..stacks import locate, outside_frames

_MIN_PAUSE_NS = 200_000


def hook_argparse(recorder: Recorder, argparse: Any) -> None:
    depth = 0

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
        nonlocal depth
        depth += 1
        given = args[1] if len(args) > 1 else kwargs.get("args")
        if given is None:
            return sys.argv[1:]
        return [word for word in given if isinstance(word, str)] if isinstance(given, (list, tuple)) else []

    def end(given: list[str], result: Any) -> None:
        nonlocal depth
        depth -= 1
        if result is not None and not depth:  # A subcommand's parser hands what it leaves to its parent.
            recorder.requests.command_line.parsed(given, [word for word in result[1] if isinstance(word, str)])

    recorder.patches.wrap(argparse.ArgumentParser, "parse_known_args", recorder.guard.around(begin, end))


def hook_garbage_collector(recorder: Recorder) -> None:
    start = cpu_start = 0

    def time_collection(has_started: bool) -> None:
        nonlocal start, cpu_start
        now, writer = monotonic_ns(), recorder.writer
        if has_started:
            start, cpu_start = now, thread_time_ns()
            writer.is_collecting = True
            return
        is_long = start and now - start >= _MIN_PAUSE_NS
        if is_long and get_ident() != recorder.tracker.thread:
            # Training, kept waiting for the GIL, runs on before this callback does. None of its lines is to blame.
            writer.pauses.append((start, min(now, start + thread_time_ns() - cpu_start), GC))
        elif is_long:
            writer.pauses.append((start, now, GC))
            place = locate(list(outside_frames(sys._getframe())))
            if place is not None:
                writer.sites.add_collection(start, now - start, place)
        writer.is_collecting = False

    def callback(phase: str, details: dict[str, int]) -> None:
        if details["generation"]:  # The youngest generation takes microseconds.
            recorder.guard.run(time_collection, phase == "start")

    gc.callbacks.append(recorder.guard.entry_point(callback))
    recorder.patches.on_undo(lambda: gc.callbacks.remove(callback) if callback in gc.callbacks else None)
