"""Runs programs on the simulated GPU, and reads what they recorded beside the truth of the same run."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import signal
import sqlite3
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

WITH_GPU = Path(__file__).resolve().parents[1] / "simulated_gpu" / "with-gpu"
IS_SIMULATED = not os.environ.get("SIMGPU_OFF")


class Work(NamedTuple):
    """A line of the truth. Times are nanoseconds on CLOCK_MONOTONIC."""

    process: int
    gpu: int
    stream: int
    kind: str  # kernel, copy, set or context
    submitted: int
    start: int
    end: int
    name: str


def read_truth(path):
    rows = (line.split("\t") for line in path.read_text().splitlines()) if path.exists() else ()
    return [Work(*map(int, row[:3]), row[3], *map(int, row[4:7]), row[7]) for row in rows]


def busy_seconds(work):
    """The time that at least one of these covers."""
    total = covered_until = 0
    for item in sorted(work, key=lambda item: item.start):
        total += max(0, item.end - max(item.start, covered_until))
        covered_until = max(covered_until, item.end)
    return total / 1e9


@dataclass
class Outcome:
    """A finished command. Its run, if it recorded one, is read on first use."""

    gpu: SimulatedGpu
    folder: Path
    returncode: int
    stdout: str
    stderr: str

    @property
    def path(self):
        return self.folder / "run.stepscope"

    @cached_property
    def truth(self):
        return [work for work in read_truth(self.folder / "truth.tsv") if work.kind != "context"]

    @property
    def contexts(self):
        """The GPUs on which any process created a context."""
        return {work.gpu for work in read_truth(self.folder / "truth.tsv") if work.kind == "context"}

    @cached_property
    def kernels(self):
        return [work for work in self.truth if work.kind == "kernel"]

    @cached_property
    def shown(self):
        """What `show --json` says."""
        return self.gpu.json("show", self.path)

    @property
    def findings(self):
        return {finding["id"]: finding for finding in self.shown["findings"]}

    def query(self, statement, *parameters):
        """Rows of the run file, which index by position or by column name."""
        with contextlib.closing(sqlite3.connect(f"file:{self.path}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            return database.execute(statement, parameters).fetchall()


class SimulatedGpu:
    """Each command gets a folder and GPUs of its own. Keywords are settings: `count=2` is SIMGPU_COUNT=2."""

    def __init__(self, build_folder, folder):
        self.build_folder = build_folder
        self.program = build_folder / "bin" / "stepscope"
        self.folder = folder
        self._numbers = itertools.count()

    def run(self, *command, status=0, env=None, timeout=600, **settings):
        """Runs a command to its end, and checks its exit status unless `status` is None."""
        folder = self.folder / f"command-{next(self._numbers)}"
        folder.mkdir()
        variables = {
            **os.environ,
            "STEPSCOPE_BUILD_DIR": self.build_folder,
            "STEPSCOPE_LIBRARY": folder / "library",
            "SIMGPU_TRUTH": folder / "truth.tsv",
            **{f"SIMGPU_{name.upper()}": value for name, value in settings.items()},
            **(env or {}),
        }
        with subprocess.Popen(
            [WITH_GPU, *map(str, command)],
            cwd=folder,
            env={name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(timeout=timeout)
            except BaseException:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        assert status in (None, process.returncode), f"exit status {process.returncode}\n{output}\n{errors}"
        return Outcome(self, folder, process.returncode, output, errors)

    def script(self, source):
        """A path as it is, or a new file with this source."""
        if isinstance(source, Path):
            return source
        path = self.folder / f"script_{next(self._numbers)}.py"
        path.write_text(textwrap.dedent(source))
        return path

    def python(self, source, *arguments, **options):
        return self.run(sys.executable, self.script(source), *arguments, **options)

    def record(self, source, *arguments, flags=(), **options):
        """`flags` go to `stepscope record`, and `arguments` to the script."""
        command = sys.executable, self.script(source), *arguments
        return self.run(self.program, "record", "-o", "run.stepscope", *flags, "--", *command, **options)

    def finetune(self, *flags, **options):
        return self.run(self.program, "finetune", "-o", "run.stepscope", *flags, **options)

    def json(self, *arguments):
        """A command that only reads runs, such as `show` or `compare`. It sees no GPU."""
        done = subprocess.run([self.program, *map(str, arguments), "--json"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
