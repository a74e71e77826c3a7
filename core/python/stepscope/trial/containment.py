"""Runs a trial's command with its writes contained, its output in a log, and a time limit."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from .. import journal
from .landlock import deny_writes
from .overlay import redirect_writes

_REFUSED = 125
_TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "COMET_MODE": "DISABLED",
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "MLFLOW_TRACKING_URI": "sqlite:///:memory:",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def _enter(method: str, scratch: Path, kept: list[Path]) -> None:
    if method == "overlay":
        redirect_writes(scratch, kept)
    elif method == "landlock":
        deny_writes([scratch, Path("/dev"), Path("/proc"), *kept])


def _start(
    command: list[str], method: str, scratch: Path, kept: list[Path], log: Path
) -> subprocess.Popen[bytes] | None:
    """None where the method cannot be used."""
    own = scratch / method
    own.mkdir()
    with log.open("wb") as output, contextlib.suppress(subprocess.SubprocessError):
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**os.environ, "TMPDIR": str(own)} if method == "landlock" else None,
            preexec_fn=lambda: _enter(method, own, kept),
        )
    return None


def _wait(child: subprocess.Popen[bytes], timeout: float) -> int | None:
    """None after the time limit."""
    # Signals reach the whole group, and the script decides how to end.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        status = child.wait(timeout)
        return status if status >= 0 else 128 - status
    except subprocess.TimeoutExpired:
        child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(10)
        child.kill()
        child.wait()
        return None


def _run(command: list[str], scratch: Path, report: journal.Journal) -> int:
    trial = json.loads(os.environ["STEPSCOPE_TRIAL"])
    kept = [Path(os.environ["STEPSCOPE_JOURNAL_DIR"]).resolve()]
    os.environ.update(_TRACKERS_OFF)
    os.environ.setdefault("PYTHONHASHSEED", "0")
    if trial["cache"]:
        kept.append(Path(trial["cache"]).resolve())
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=trial["cache"], TRITON_CACHE_DIR=trial["cache"])
    log = scratch / "output"
    for method in ("overlay", "landlock", *["none"] * trial["may_be_uncontained"]):
        child = _start(command, method, scratch, kept, log)
        if child is None:
            continue
        report.write([journal.fact("containment", method)])
        status = _wait(child, trial["timeout_s"])
        if status is None:
            report.write([journal.fact("timed_out", True)])
        elif status:
            last_lines = log.read_bytes()[-400:].decode(errors="replace").strip().splitlines()[-1:]
            report.write([journal.note("trial_output", line) for line in last_lines])
        return 1 if status is None else status
    report.write([journal.fact("containment", "refused")])
    return _REFUSED


def main() -> NoReturn:
    report = journal.Journal(os.environ["STEPSCOPE_JOURNAL_DIR"], "trial")
    with tempfile.TemporaryDirectory(prefix="stepscope-trial-") as scratch:
        try:
            status = _run(sys.argv[2:], Path(scratch).resolve(), report)
        except OSError as error:
            report.write([journal.note("trial_output", f"Cannot run {sys.argv[2]}: {error.strerror}")])
            status = 127
    sys.exit(status)
