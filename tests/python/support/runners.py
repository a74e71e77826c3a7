"""Runs scripts with and without the recorder."""

from __future__ import annotations

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .results import Result

PACKAGE_PARENT = Path(__file__).resolve().parents[3] / "core" / "python"
TOYS_FOLDER = Path(__file__).resolve().parent / "scripts"
# The opt-in tests point this at other versions of Python and PyTorch.
PYTHON = os.environ.get("STEPSCOPE_TEST_PYTHON", sys.executable)
TIMEOUT_S = 600

PRELUDE = (
    "import os, sys, time, torch; from torch import nn; from torch.utils.data import DataLoader; from toys import *"
)


def environment(journal_folder: Path | None = None, search_path: Sequence[Path] = (), **extra: str) -> dict[str, str]:
    """With a folder, what `stepscope record` sets."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("STEPSCOPE_")}
    folders = [*search_path, TOYS_FOLDER]
    if journal_folder is not None:
        journal_folder.mkdir(exist_ok=True)
        folders.insert(0, PACKAGE_PARENT / "stepscope" / "_boot")
        variables["STEPSCOPE_JOURNAL_DIR"] = str(journal_folder)
    variables.update(OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="", HF_HUB_OFFLINE="1", GLOO_SOCKET_IFNAME="lo")
    return {**variables, "PYTHONPATH": os.pathsep.join(map(str, folders)), **extra}


def write_script(parent: Path, source: str, prelude: str = PRELUDE) -> Path:
    script = Path(tempfile.mkdtemp(dir=parent)) / "train.py"
    script.write_text(prelude + "\n" + textwrap.dedent(source))
    return script


def run_fresh(
    script: Path, launcher: Sequence[str] = (), recorded: bool = True, python: str = PYTHON, **extra: str
) -> Result:
    """In a new interpreter."""
    folder = script.parent / "journals"
    process = subprocess.run(
        [python, *launcher, str(script)],
        cwd=script.parent,
        env=environment(folder if recorded else None, **extra),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    return Result(process.returncode, process.stdout, process.stderr, folder, script)


class Process(NamedTuple):
    """A script for the fork server to run."""

    script: Path
    arguments: Sequence[str]
    directory: Path
    streams: Sequence[Path]  # For standard output and error.
    folder: Path  # For journals.
    variables: dict[str, str]
    steps: int | None = None
    kernels: bool = True


class ForkServer:
    def __init__(self, scratch: Path, recorded: bool, command: Sequence[object] = (PYTHON,), **variables: Any) -> None:
        self._scratch = scratch
        self._process = subprocess.Popen(
            [*map(str, command), str(Path(__file__).with_name("fork_server.py"))],
            env=environment(scratch / "server-journals" if recorded else None, **variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
            start_new_session=True,
        )

    def __call__(
        self,
        source: str,
        *arguments: str,
        status: int = 0,
        steps: int | None = None,
        kernels: bool = False,
        imports: Sequence[str] = (),
    ) -> Result:
        script = write_script(self._scratch, source)
        folder = script.parent / "journals"
        folder.mkdir()
        streams = [script.parent / "output.txt", script.parent / "errors.txt"]
        self.start([Process(script, arguments, script.parent, streams, folder, {}, steps, kernels)], imports)
        (actual_status,) = self.wait()
        output, errors = (stream.read_text() for stream in streams)
        assert actual_status == status, errors
        return Result(actual_status, output, errors, folder, script)

    def start(self, processes: Sequence[Process], imports: Sequence[str] = ()) -> None:
        request = {"processes": [each._asdict() for each in processes], "imports": ["torch", "torch._dynamo", *imports]}
        print(json.dumps(request, default=str), file=self._process.stdin)

    def wait(self) -> list[int]:
        """Each process's exit status."""
        assert select.select([self._process.stdout], [], [], TIMEOUT_S)[0], "the script hangs"
        return json.loads(self._process.stdout.readline())

    def stop(self) -> None:
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
