"""Fixtures for the tests that drive the built command line."""

from __future__ import annotations

import json
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

SOURCE_FOLDER = Path(__file__).resolve().parents[2]

# Under `&` or nohup these are ignored, and programs would inherit that. A handler is not inherited.
for ignorable in (signal.SIGINT, signal.SIGHUP):
    signal.signal(ignorable, signal.default_int_handler)


class Stepscope:
    """The `stepscope` program, with a library and a working folder of its own."""

    def __init__(self, program: Path, library: Path, folder: Path) -> None:
        self.program = program
        self.library = library
        self.folder = folder
        self._started: list[subprocess.Popen[str]] = []

    def start(self, *arguments: object, env: Mapping[str, str] | None = None, **options: Any) -> subprocess.Popen[str]:
        """Starts a command in its own session. `env` adds to the environment; `options` go to Popen."""
        defaults = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [str(self.program), *map(str, arguments)],
            env={**os.environ, "STEPSCOPE_LIBRARY": str(self.library), **(env or {})},
            text=True,
            errors="replace",
            start_new_session=True,
            **{"cwd": self.folder, **defaults, **options},
        )
        self._started.append(process)
        return process

    def run(
        self, *arguments: object, status: int | None = 0, stdin: str = "", timeout: float = 600, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command to its end and checks its exit status, unless `status` is None."""
        process = self.start(*arguments, **options)
        output, errors = process.communicate(stdin, timeout)
        assert status is None or process.returncode == status, f"exit status {process.returncode}\n{errors}"
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    def json(self, *arguments: object, **options: Any) -> Any:
        """Runs a command with --json and parses its output."""
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def stop_all(self) -> None:
        for process in self._started:
            process.kill()
            process.wait()
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                stream.close()


@pytest.fixture(scope="session")
def build_folder() -> Path:
    return Path(os.environ.get("STEPSCOPE_BUILD_DIR") or SOURCE_FOLDER / "build").resolve()


@pytest.fixture(scope="session")
def program(build_folder: Path) -> Path:
    path = build_folder / "bin" / "stepscope"
    assert path.exists(), f"{path} is not built; run ./check build"
    return path


@pytest.fixture
def library(tmp_path: Path) -> Path:
    return tmp_path / "library"


@pytest.fixture
def stepscope(program: Path, library: Path, tmp_path: Path) -> Iterator[Stepscope]:
    runner = Stepscope(program, library, tmp_path)
    yield runner
    runner.stop_all()
