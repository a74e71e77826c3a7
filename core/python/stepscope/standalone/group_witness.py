"""Tells a signal to our whole process group, which the command has had too, from one to us alone."""

from __future__ import annotations

import subprocess


class GroupWitness:
    """An idle process in the group, which any such signal ends. It leaves when we do."""

    def __init__(self) -> None:
        self._process = _start()

    def was_signalled(self) -> bool:
        process = self._process
        if process is None or process.stdin is None or process.stdout is None:
            return False
        try:
            if process.stdin.write(b"?") and process.stdout.read(1):
                return False
        except BrokenPipeError:
            pass
        self._process = _start()
        process.wait()
        return True


def _start() -> subprocess.Popen[bytes] | None:
    try:
        # SIGQUIT must leave no core file.
        return subprocess.Popen("ulimit -c 0; exec cat", 0, shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except OSError:
        return None
