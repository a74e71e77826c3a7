"""The `stepscope` command that pip installs."""

from __future__ import annotations

import os
import signal
import sys

from .program import how_to_get_program, native_program


def main() -> int:
    arguments = sys.argv[1:]
    if (program := native_program()) is not None:
        # Python ignores these, and a recorded script would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execve(program, [program, *arguments], {"STEPSCOPE_OWN_PYTHON": sys.executable, **os.environ})
    if arguments[:1] in (["record"], ["--version"]):
        from .standalone.command import main as record

        return record(arguments)
    print(f"stepscope: only `record` works in this installation. {how_to_get_program()}", file=sys.stderr)
    return 1
