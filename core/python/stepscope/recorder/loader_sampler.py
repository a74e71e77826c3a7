"""Samples a loader worker's stack for its first seconds of work, to place the time for which training waits."""

from __future__ import annotations

import _thread
import contextlib
import os
from collections import Counter
from collections.abc import Iterator

from ..journal import Journal
from .source_text import SourceText
from .stacks import Place, locate, outside_stack_of, site_record

_PRODUCER = "loader"
_MAX_WORKERS = 8
_INTERVAL_S = 0.007
_MAX_SAMPLES = 300
_MAX_WAKES = 5000
# A worker may be terminated at any time.
_SAMPLES_IN_A_WRITE = 25


@contextlib.contextmanager
def sampling_this_worker(folder: str, source: SourceText) -> Iterator[None]:
    stop, running = _thread.allocate_lock(), _thread.allocate_lock()

    def run(worker: int) -> None:
        with contextlib.suppress(Exception):
            _sample(worker, stop, folder, source)
        running.release()

    stop.acquire()
    with contextlib.suppress(OSError, RuntimeError):
        is_first_rank = os.environ.get("RANK", "0") == "0"
        if is_first_rank and sum(name.startswith(_PRODUCER) for name in os.listdir(folder)) < _MAX_WORKERS:
            running.acquire()
            _thread.start_new_thread(run, (_thread.get_ident(),))
    try:
        yield
    finally:
        stop.release()
        running.acquire(timeout=0.1)


def _sample(worker: int, stop: _thread.LockType, folder: str, source: SourceText) -> None:
    journal: Journal | None = None
    places: Counter[Place] = Counter()
    samples = 0
    for _ in range(_MAX_WAKES):
        is_last = stop.acquire(timeout=_INTERVAL_S) or samples >= _MAX_SAMPLES
        if not is_last and (place := _place_in_fetch(worker)):
            places[place] += 1
            samples += 1
        if places and (is_last or samples % _SAMPLES_IN_A_WRITE == 0):
            journal = journal or Journal(folder, _PRODUCER)
            sites = [site_record("data", place, int(count * _INTERVAL_S * 1e9)) for place, count in places.items()]
            journal.write([*sites, *source.around(sites)])
            places.clear()
        if is_last:
            break
    if journal is not None:
        journal.close()


def _place_in_fetch(worker: int) -> Place | None:
    """Above the fetch lie the worker's own loop and, after a fork, the stack of its parent."""
    frames = outside_stack_of(worker)
    modules = [frame.f_globals.get("__name__") for frame in frames]
    fetcher = "torch.utils.data._utils.fetch"
    return locate(frames[: modules.index(fetcher) + 1]) if fetcher in modules else None
