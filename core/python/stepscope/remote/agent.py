"""Starts or finds a recording on this host, and sends what it writes down the connection.

The first line of standard input is the request. Later lines are signal numbers to pass on, and `release`, once the
run is saved at the other end. Each reply is a line of JSON, and a `file` reply is followed by `size` bytes.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import IO, Any

from ..standalone.digest import read_records
from .runner import EXIT_STATUS, PROCESS, RESULT

_PERIOD_S = 0.25
_CHUNK_BYTES = 1 << 20
_STREAMS = ("stdout", "stderr")
_PACKAGE_PARENT = Path(__file__).parents[2]


def _reply(payload: bytes = b"", **fields: Any) -> None:
    sys.stdout.buffer.write(json.dumps(fields).encode() + b"\n" + payload)
    sys.stdout.buffer.flush()


def _read_line() -> str:
    """Unbuffered, so that `select` sees every line."""
    with open(0, "rb", buffering=0, closefd=False) as connection:
        line = connection.readline()
    if not line:
        sys.exit(0)
    return line.decode().strip()


def _collector_environment(kernels: str) -> dict[str, str]:
    collector = str(_PACKAGE_PARENT.parent / "libstepscope-collector.so")
    if not kernels.startswith("cupti"):
        return {}
    probe = [sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", collector]
    if os.environ.get("CUDA_INJECTION64_PATH") or subprocess.run(probe, capture_output=True).returncode:
        _reply(collector=False)
        return {}
    _reply(collector=True)
    limit = {"STEPSCOPE_CUPTI_SECONDS": "0"} if kernels == "cupti-all" else {}
    return {"CUDA_INJECTION64_PATH": collector, "STEPSCOPE_COLLECTOR": collector, **limit}


def _start(folder: Path, request: dict[str, Any]) -> subprocess.Popen[bytes]:
    os.chdir(os.path.expanduser(request["folder"] or "~"))
    program, *rest = request["command"]
    program = os.path.expanduser(program)
    if shutil.which(program) is None:
        raise OSError(f"cannot run {program}: it is not on the PATH of a command that ssh starts. Give its full path")
    arguments = ["--kernels", "off" if request["kernels"] == "off" else "window"]
    arguments += ["--steps", str(request["steps"])] if request["steps"] else []
    arguments += ["--no-source"] if request["omits_source"] else []
    arguments += [f"--apply={change}" for change in request["applied"]]
    environment = {
        **os.environ,
        "STEPSCOPE_TRIAL": request["trial"],
        **_collector_environment(request["kernels"]),
        "PYTHONUNBUFFERED": "1",
    }
    code = "import sys; sys.path.insert(0, sys.argv[1]); from stepscope.remote.runner import main; main()"
    folder.mkdir(0o700, parents=True)
    with (folder / "stdout").open("wb") as stdout, (folder / "stderr").open("wb") as stderr:
        runner = subprocess.Popen(
            [sys.executable, "-I", "-c", code, _PACKAGE_PARENT, folder],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            env=environment,
            start_new_session=True,
        )
    (folder / PROCESS).write_text(json.dumps([os.uname().nodename, runner.pid]))
    assert runner.stdin is not None
    with runner.stdin as pipe:
        pipe.write(json.dumps([*arguments, "--", program, *rest]).encode())
    return runner


class _Follower:
    def __init__(self, folder: Path, skip_earlier_output: bool) -> None:
        self._folder = folder
        self._sent = {name: (folder / name).stat().st_size if skip_earlier_output else 0 for name in _STREAMS}
        host, self._pid = json.loads((folder / PROCESS).read_text())
        self._is_here = host == os.uname().nodename  # A cluster's login nodes share one home folder.

    def is_running(self) -> bool:
        if (self._folder / EXIT_STATUS).exists():
            return False
        with contextlib.suppress(OSError):
            return os.fsencode(self._folder) in Path(f"/proc/{self._pid}/cmdline").read_bytes() or not self._is_here
        return not self._is_here

    def pass_on(self, number: int) -> None:
        if self._is_here and self.is_running():
            os.killpg(self._pid, number)

    def _send(self, name: str, file: IO[bytes]) -> None:
        file.seek(self._sent.setdefault(name, 0))
        while chunk := file.read(_CHUNK_BYTES):
            _reply(chunk, file=name, size=len(chunk))
            self._sent[name] += len(chunk)

    def send_news(self, pattern: str) -> None:
        for path in [*(self._folder / name for name in _STREAMS), *self._folder.glob(f"*.journals-*/{pattern}")]:
            with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                self._send(path.name, file)

    def send_the_rest(self) -> None:
        self.send_news("*")
        ending = {"status": "interrupted", "message": "The recorder on the host was killed, or the host restarted."}
        if (self._folder / RESULT).exists():
            with zipfile.ZipFile(self._folder / RESULT) as result:
                for name in result.namelist():
                    with result.open(name) as file:
                        self._send(name, file)
                    if name.startswith("launcher-"):
                        records = read_records(Path(result.extract(name, self._folder)))
                        ending = next((record for record in records if record["type"] == "end"), ending)
        status = self._folder / EXIT_STATUS
        _reply(
            exit=int(status.read_text()) if status.exists() else 1, status=ending["status"], message=ending["message"]
        )


def main() -> None:
    _reply(ready=True)
    request = json.loads(_read_line())
    folder = _PACKAGE_PARENT.parents[1] / "runs" / os.path.basename(request["run"])
    try:
        runner = _start(folder, request) if "command" in request else None
        if not folder.exists():
            raise OSError("it no longer has this run, which was fetched or deleted")
    except OSError as error:
        _reply(error=str(error))
        return
    _reply(started=True)
    follower = _Follower(folder, skip_earlier_output=runner is None)
    with contextlib.suppress(BrokenPipeError):
        while follower.is_running() and (runner is None or runner.poll() is None):
            follower.send_news("*.journal")
            if select.select([0], [], [], _PERIOD_S)[0]:
                follower.pass_on(int(_read_line()))
        follower.send_the_rest()
        while _read_line() != "release":
            pass
        shutil.rmtree(folder)
