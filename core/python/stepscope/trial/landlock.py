"""Denies this process all writes outside a few folders, where no overlay can be had."""

from __future__ import annotations

import ctypes
import os
import struct
from pathlib import Path

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_NO_NEW_PRIVILEGES = 38
_BENEATH = 1
# Writing a file; then removing, making and moving entries, and truncating.
_WRITES = 0b111_1111_1111_0010
_FIRST_VERSION_WITH_TRUNCATE = 3


def deny_writes(allowed: list[Path]) -> None:
    """Raises OSError where the kernel cannot."""
    libc = ctypes.CDLL(None, use_errno=True)
    libc.syscall.restype = ctypes.c_long

    def call(*arguments: int | bytes | None) -> int:
        result = int(libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)))
        if result < 0:
            raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
        return result

    if call(_CREATE_RULESET, None, 0, 1) < _FIRST_VERSION_WITH_TRUNCATE:
        raise OSError("Landlock cannot guard against truncation before Linux 6.2")
    rules = call(_CREATE_RULESET, struct.pack("Q", _WRITES), 8, 0)
    for folder in allowed:
        descriptor = os.open(folder, os.O_PATH)
        call(_ADD_RULE, rules, _BENEATH, struct.pack("=Qi", _WRITES, descriptor), 0)
        os.close(descriptor)
    libc.prctl(*map(ctypes.c_ulong, (_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))
    call(_RESTRICT_SELF, rules, 0)
    os.close(rules)
