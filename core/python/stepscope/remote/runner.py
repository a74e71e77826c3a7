"""Records one command in a session of its own, so that it outlives the connection."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from ..standalone.command import main as record

RESULT, PROCESS, EXIT_STATUS = "result.zip", "process.json", "exit_status"


def main() -> None:
    folder = Path(sys.argv[-1])
    # Through a pipe, because a command can hold secrets.
    arguments = json.load(sys.stdin)
    status = 1
    try:
        status = record(["record", "-o", str(folder / RESULT), *arguments], announce=False)
    finally:
        (folder / "status.partial").write_text(str(status))
        os.replace(folder / "status.partial", folder / EXIT_STATUS)
