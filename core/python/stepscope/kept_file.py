"""A file that stays ours in a process whose descriptors are not."""

from __future__ import annotations

import contextlib
import fcntl
import os

_HIGH_NUMBERS = 1024


class KeptFile:
    """A script may close any descriptor, and open a file of its own under the same number.

    New files get the lowest free number, so a high one is not given away between the check and the use.
    """

    def __init__(self, path: str, flags: int) -> None:
        self._path = path
        self._flags = flags
        self._number = -1
        self._identity = (0, 0)

    def descriptor(self) -> int:
        """Opens the file if need be. Raises OSError."""
        if not self._is_open():
            number = os.open(self._path, self._flags, 0o666)
            self._flags &= ~(os.O_CREAT | os.O_EXCL)
            with contextlib.suppress(OSError):
                lowest = min(os.sysconf("SC_OPEN_MAX"), _HIGH_NUMBERS) * 3 // 4
                low, number = number, fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, lowest)
                os.close(low)
            self._number, self._identity = number, _identity_of(number)
        return self._number

    def read(self) -> bytes:
        """A small file under /proc, as it is now."""
        return os.pread(self.descriptor(), 4096, 0)

    def close(self) -> None:
        if self._is_open():
            number, self._number = self._number, -1
            os.close(number)

    def _is_open(self) -> bool:
        try:
            return _identity_of(self._number) == self._identity
        except OSError:
            return False


def _identity_of(number: int) -> tuple[int, int]:
    status = os.fstat(number)
    return status.st_dev, status.st_ino
