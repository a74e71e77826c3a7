"""Has glibc keep freed memory, so that each step need not fault its tensors' pages in again."""

from __future__ import annotations

import ctypes

from .outside import Confirmation, Outside

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4
_LARGEST_THRESHOLD = 2**31 - 1
_BEYOND_ANY_MMAP_THRESHOLD = 64 << 20


def apply(_outside: Outside, _key: str, _value: bool) -> Confirmation:
    libc = ctypes.CDLL(None)
    libc.malloc.restype = libc.sbrk.restype = ctypes.c_size_t
    libc.malloc.argtypes = libc.free.argtypes = libc.sbrk.argtypes = [ctypes.c_size_t]
    if hasattr(libc, "mallopt"):
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, _LARGEST_THRESHOLD)

    def large_blocks_stay_in_the_heap() -> bool:
        address = libc.malloc(_BEYOND_ANY_MMAP_THRESHOLD)
        libc.free(address)
        return bool(0 < address < libc.sbrk(0))

    return large_blocks_stay_in_the_heap
