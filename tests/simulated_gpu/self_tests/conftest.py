"""Runs each test of this folder on a simulated GPU of its own, in a fork of one process that has imported torch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from gpu_support import WITH_GPU

from ...cli.conftest import build_folder

__all__ = ["build_folder"]


@pytest.fixture(scope="package", autouse=True)
def server(build_folder):
    command = [WITH_GPU, sys.executable, Path(__file__).with_name("server.py")]
    variables = {**os.environ, "STEPSCOPE_BUILD_DIR": str(build_folder)}
    with subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


def pytest_pyfunc_call(pyfuncitem):
    server, marker = pyfuncitem.funcargs["server"], pyfuncitem.get_closest_marker("simulated")
    request = {
        "path": str(pyfuncitem.path),
        "name": pyfuncitem.originalname,
        "arguments": pyfuncitem.callspec.params if hasattr(pyfuncitem, "callspec") else {},
        "settings": marker.kwargs if marker else {},
    }
    print(json.dumps(request), file=server.stdin, flush=True)
    status, output = json.loads(server.stdout.readline())
    if status != 0:
        pytest.fail(f"wait status {status}\n{output}", pytrace=False)
    return True
