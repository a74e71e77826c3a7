"""For each line that conftest.py sends, runs that test in a child, and answers with its status and output."""

import json
import os
import runpy
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import pytest  # noqa: F401 - Imported once for all children, like torch.
import torch._dynamo  # noqa: F401


def run(path, name, arguments, settings):
    signal.alarm(300)
    os.environ.update({f"SIMGPU_{key.upper()}": str(value) for key, value in settings.items()})
    os.environ["SIMGPU_BOARD"] = os.path.abspath("board")
    try:
        runpy.run_path(path)[name](**arguments)
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


for line in sys.stdin:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "output")
        if os.fork() == 0:
            os.chdir(folder)
            os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 1)
            os.dup2(1, 2)
            os._exit(run(**json.loads(line)))
        print(json.dumps([os.wait()[1], log.read_text()]), flush=True)
