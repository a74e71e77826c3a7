"""Keeps the kernel window from changing how the C allocator serves later steps.

glibc returns the top of its heap to the system when tensors are freed, and the next step faults those pages in again.
What the profiler leaves high in the heap traps the free space below it, which makes CPU steps up to a quarter faster.
So that space is taken for good, though without its memory, until steps fault as they did before.
"""

from __future__ import annotations

import mmap
import resource
from collections import deque

# Under glibc's threshold for a mapping of its own: freeing one of those would move the threshold.
_PROBE_BYTES = 1 << 16
_HEADER_BYTES = 16
_NEGLIGIBLE_FAULTS = 100
_REMEMBERED_STEPS = 11
_WATCHED_STEPS = 8
_JUDGED_STEPS = 3


class HeapKeeper:
    def __init__(self) -> None:
        self._total_faults = 0
        self._faults: deque[int] = deque(maxlen=_REMEMBERED_STEPS)
        self._heap: _Heap | None = None
        self.usual_faults = self._trapped_bytes = 0
        self.steps_to_watch = 0

    def step_ended(self, was_clean: bool) -> None:
        before, self._total_faults = self._total_faults, resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        if not was_clean or not before:
            return
        faults = self._total_faults - before
        self._faults.append(faults)
        if self.steps_to_watch:
            self.steps_to_watch -= 1
            if self._heap is not None and self.steps_to_watch >= _JUDGED_STEPS and 2 * faults < self.usual_faults:
                self._heap.take((self.usual_faults - faults) * mmap.PAGESIZE)

    def window_opens(self) -> None:
        self.steps_to_watch = 0
        self.usual_faults = self._median_faults(_REMEMBERED_STEPS)
        self._heap = _Heap.of_glibc() if self.usual_faults > _NEGLIGIBLE_FAULTS else None
        if self._heap is not None:
            self._trapped_bytes = self._heap.trapped_bytes()

    def window_closed(self) -> None:
        self.steps_to_watch = _WATCHED_STEPS
        if self._heap is not None:
            self._heap.take(self._heap.trapped_bytes() - self._trapped_bytes)

    def has_changed(self) -> bool:
        """Once the steps after the window have been watched."""
        fewer, more = sorted((self.usual_faults, self._median_faults(_JUDGED_STEPS)))
        return more > 2 * fewer + _NEGLIGIBLE_FAULTS

    def _median_faults(self, steps: int) -> int:
        latest = sorted(list(self._faults)[-steps:])
        return latest[len(latest) // 2] if latest else 0


class _Heap:
    @classmethod
    def of_glibc(cls) -> _Heap | None:
        try:
            return cls()
        except (AttributeError, ImportError, OSError):
            return None

    def __init__(self) -> None:
        import ctypes

        self._libc = libc = ctypes.PyDLL(None)
        # Before glibc 2.33 the counts have 32 bits.
        is_wide = hasattr(libc, "mallinfo2")
        count = ctypes.c_size_t if is_wide else ctypes.c_uint
        fields = [("unused", count * 8), ("free", count), ("free_at_top", count)]
        self._statistics = libc.mallinfo2 if is_wide else libc.mallinfo
        self._statistics.restype = type("Statistics", (ctypes.Structure,), {"_fields_": fields})
        libc.sbrk.restype = libc.malloc.restype = ctypes.c_size_t
        libc.sbrk.argtypes = libc.malloc.argtypes = libc.free.argtypes = [ctypes.c_size_t]
        libc.madvise.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]

    def trapped_bytes(self) -> int:
        statistics = self._statistics()
        return int(statistics.free - statistics.free_at_top)

    def take(self, wanted_bytes: int) -> None:
        """From the highest holes."""
        for start, end in reversed(self._holes()) if wanted_bytes > _PROBE_BYTES else []:
            size = min(end - start, wanted_bytes) - _HEADER_BYTES
            address = self._libc.malloc(size) if size > _PROBE_BYTES else 0
            if address:
                wanted_bytes -= size
                skipped = -address % mmap.PAGESIZE
                pages = (size - skipped) // mmap.PAGESIZE
                self._libc.madvise(address + skipped, pages * mmap.PAGESIZE, mmap.MADV_DONTNEED)

    def _holes(self) -> list[list[int]]:
        """glibc does not list them, but it hands them all out before it touches the top."""
        libc = self._libc
        probes = [0] * (self.trapped_bytes() // _PROBE_BYTES)
        top = libc.sbrk(0) - self._statistics().free_at_top
        try:
            for index in range(len(probes)):
                probes[index] = address = libc.malloc(_PROBE_BYTES - _HEADER_BYTES)
                if not 0 < address < top:
                    break
        finally:
            for address in probes:
                libc.free(address)
        holes: list[list[int]] = []
        for address in sorted(address for address in probes if 0 < address < top):
            if holes and holes[-1][1] == address:
                holes[-1][1] += _PROBE_BYTES
            else:
                holes.append([address, address + _PROBE_BYTES])
        return holes
