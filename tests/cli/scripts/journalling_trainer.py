"""Writes steps to a journal without PyTorch, so that the launcher's tests start at once.

It takes a number of steps, and optionally what to do after them: `wait` (with a helper in a session of its own),
`tidy` (the same, but end slowly on Ctrl-C), `stubborn` (ignore SIGTERM too), or `spin` (load a core and hold 100 MB).
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def write(kind: str, **keys: object) -> None:
    with open(Path(os.environ["STEPSCOPE_JOURNAL_DIR"], f"recorder-test-{os.getpid()}.journal"), "a") as journal:
        journal.write(json.dumps({"type": kind, **keys}) + "\n")


def wait(manner: str) -> None:
    received: list[int] = []
    if manner != "wait":
        signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    if manner == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    quiet = subprocess.DEVNULL
    helper = subprocess.Popen(["sleep", "600"], start_new_session=True, stdout=quiet, stderr=quiet)
    print(os.getpid(), helper.pid, flush=True)
    while manner != "tidy" or not received:
        time.sleep(0.01)
    time.sleep(0.5)
    helper.kill()
    print("interrupts:", len(received))


def spin() -> None:
    held = b"x" * 100_000_000
    end = time.process_time() + 1
    while time.process_time() < end:
        held.count(b"y", 0, 1000)


start = time.monotonic_ns()
write(
    "stepscope_journal",
    version=1,
    producer="recorder",
    host=os.uname().nodename,
    pid=os.getpid(),
    time=start,
    unix=time.time_ns(),
)
for index in range(int(sys.argv[1])):
    time.sleep(0.002)
    end = time.monotonic_ns()
    write("step", index=index, start=start, end=end, spans=[])
    start = end
for action in sys.argv[2:]:
    spin() if action == "spin" else wait(action)
