"""Runs a command with the recorder in each of its Python processes."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

from .. import __version__
from ..masking import mask_arguments
from ..recorder.process import (
    APPLY_VARIABLE,
    JOURNAL_FOLDER_VARIABLE,
    KERNELS_VARIABLE,
    SOURCE_VARIABLE,
    STEP_LIMIT_VARIABLE,
    TRIAL_VARIABLE,
)
from .digest import read_records
from .group_witness import GroupWitness
from .machine import out_of_memory_kills
from .options import add_recording_options
from .recording import Recording

_NEVER_LOADED = "No Python process imported torch with the recorder loaded; `python -I`, `-E` and `-S` skip it."
_NOT_FOUND_STATUS, _NOT_RUNNABLE_STATUS, _SIGNAL_STATUS = 127, 126, 128
_CANCELS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_STEPS_TO_OUTLIVE_INTERRUPT = 3


def main(arguments: list[str], announce: bool = True) -> int:
    options = _parse(arguments)
    words = mask_arguments(options.command)
    name = options.name or next((Path(word).stem for word in words if word.endswith((".py", ".sh"))), "script")
    try:
        recording = Recording(name, bool(options.name), shlex.join(words), options.output, options.steps)
    except OSError as error:
        print(f"stepscope: cannot record: {error}", file=sys.stderr)
        return 1
    witness, kills_before = GroupWitness(), out_of_memory_kills()
    try:
        child = subprocess.Popen(
            _contained(options.command), env=_environment(options, recording.folder), close_fds=False
        )
    except OSError as error:
        recording.discard()
        print(f"stepscope: cannot run {words[0]}: {error.strerror}", file=sys.stderr)
        return _NOT_FOUND_STATUS if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE_STATUS
    was_cancelled = _was_cancelled(_wait(child, witness), recording.folder)
    unapplied = [] if was_cancelled or child.returncode else _unapplied(options.apply, recording.folder)
    if was_cancelled or not child.returncode:
        recording.finish("cancelled" if was_cancelled else "complete", "", _NEVER_LOADED, announce)
    else:
        message = _failure(recording.folder, child.returncode)
        if out_of_memory_kills() > kills_before:
            recording.add_fact("out_of_memory", True)
            message += " The system ran out of memory and killed a process."
        recording.finish("failed", message, _NEVER_LOADED, announce)
    for change in unapplied if announce else ():
        print(f"stepscope: --apply {change} did not take effect.", file=sys.stderr)
    if unapplied and announce:
        return 1
    return child.returncode if child.returncode >= 0 else _SIGNAL_STATUS - child.returncode


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m stepscope", description="Record a PyTorch training script.")
    parser.add_argument("--version", action="version", version=__version__)
    record = parser.add_subparsers(required=True, dest="record").add_parser("record", help="record a command")
    add_recording_options(record)
    record.add_argument("--apply", action="append", default=[], type=_change, metavar="KEY=VALUE", help="make a change")
    record.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND...")
    # argparse would drop a `--` within the command.
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split])
    options.command += arguments[split:] if options.command else arguments[split + 1 :]
    if not options.command:
        record.error("give the command to record, as in: python -m stepscope record -- python train.py")
    return options


def _change(text: str) -> str:
    from ..changes import KEYS

    if not re.fullmatch(r"\w+=\w+", text) or text.partition("=")[0] not in KEYS:
        raise argparse.ArgumentTypeError(f"needs KEY=VALUE with one of {', '.join(KEYS)}, not {text!r}")
    return text


def _unapplied(changes: list[str], folder: Path) -> list[str]:
    journals = folder.glob("recorder-*.journal") if changes else ()
    facts = {record.get("key") for path in journals for record in read_records(path)}
    return [change for change in changes if f"applied.{change.partition('=')[0]}" not in facts]


def _contained(command: list[str]) -> list[str]:
    code = "import sys; sys.path.insert(0, sys.argv[1]); from stepscope.trial.containment import main; main()"
    wrapper = [sys.executable, "-I", "-c", code, str(Path(__file__).parents[2])]
    return wrapper + command if os.environ.get(TRIAL_VARIABLE) else command


def _environment(options: argparse.Namespace, folder: Path) -> dict[str, str]:
    search_path = [str(Path(__file__).parents[1] / "_boot"), os.environ.get("PYTHONPATH", "")]
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        JOURNAL_FOLDER_VARIABLE: str(folder),
        STEP_LIMIT_VARIABLE: str(options.steps or ""),
        KERNELS_VARIABLE: options.kernels,
        APPLY_VARIABLE: " ".join(options.apply),
        **({SOURCE_VARIABLE: "off"} if options.no_source else {}),
    }


def _wait(child: subprocess.Popen[bytes], witness: GroupWitness) -> dict[int, int]:
    """Passes signals on, and returns when each that cancels last came."""
    received: dict[int, int] = {}

    def pass_on(number: int, _frame: object) -> None:
        if number in _CANCELS:
            received[number] = time.monotonic_ns()
        if not witness.was_signalled():
            child.send_signal(number)

    for number in (*_CANCELS, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, pass_on)
    child.wait()
    return received


def _was_cancelled(received: dict[int, int], folder: Path) -> bool:
    """Not by a Ctrl-C that the script outlived, as in a debugger."""
    if set(received) != {signal.SIGINT}:
        return bool(received)
    later_steps = (
        sum(record["type"] == "step" and record["start"] > received[signal.SIGINT] for record in read_records(path))
        for path in folder.glob("recorder-*.journal")
    )
    return max(later_steps, default=0) < _STEPS_TO_OUTLIVE_INTERRUPT


def _failure(folder: Path, status: int) -> str:
    ends = (r for path in folder.glob("recorder-*.journal") for r in read_records(path) if r["type"] == "end")
    messages = [record["message"] for record in sorted(ends, key=lambda record: record["time"]) if record["message"]]
    if messages:
        return str(messages[0])
    return f"The command was killed by signal {-status}." if status < 0 else f"The command exited with status {status}."
