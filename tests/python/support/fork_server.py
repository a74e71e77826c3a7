"""Imports the heavy libraries once, then runs each requested script in a forked child.

Started with the recorder's variables, it has the hooks that a real command gets as it imports each library.
"""

from __future__ import annotations

import importlib
import json
import os
import runpy
import signal
import sys
import traceback
from typing import Any


def start_recording(request: dict[str, Any]) -> Any:
    module = sys.modules.get("stepscope.recorder.recorder")
    if module is None:
        return None
    recorder = module.Recorder.active
    recorder.options = module.Options(request["folder"], request["steps"], request["kernels"], is_whole_process=True)
    recorder.restart_in_forked_child()
    recorder.open_journal()
    return recorder


def run_script(request: dict[str, Any]) -> int:
    os.chdir(request["directory"])
    os.environ.update(request["variables"])
    for descriptor, name in enumerate(request["streams"], 1):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    sys.argv = [request["script"], *request["arguments"]]
    recorder = start_recording(request)
    status = 0
    try:
        runpy.run_path(request["script"], run_name="__main__")
    except SystemExit as request_to_exit:
        status = int(request_to_exit.code or 0)
    except BaseException as error:
        traceback.print_exc()
        sys.last_value, status = error, 1
    if recorder is not None:
        sys.modules["stepscope.recorder.process"].finish_process(recorder)
    sys.stdout.flush()
    sys.stderr.flush()
    return status


def run_together(requests: list[dict[str, Any]]) -> list[int]:
    """Once one fails the rest are ended, since ranks would wait for it."""
    statuses: dict[int, int | None] = {}
    for request in requests:
        child = os.fork()
        if not child:
            os._exit(run_script(request))
        statuses[child] = None
    while None in statuses.values():
        child, status = os.wait()
        statuses[child] = os.waitstatus_to_exitcode(status)
        if statuses[child]:
            for other in (other for other, ended in statuses.items() if ended is None):
                os.kill(other, signal.SIGKILL)
    return [status or 0 for status in statuses.values()]


def serve() -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    for line in sys.stdin:
        request = json.loads(line)
        for name in request["imports"]:
            importlib.import_module(name)
        print(json.dumps(run_together(request["processes"])), file=replies)


if __name__ == "__main__":
    serve()
