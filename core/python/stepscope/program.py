"""Finds the native program."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

PROGRAM_VARIABLE = "STEPSCOPE_PROGRAM"

_PACKAGE = Path(__file__).parent


def native_program() -> str | None:
    """The one that the variable names, the one in this package, or one from another installation."""
    if PROGRAM_VARIABLE in os.environ:
        return shutil.which(os.environ[PROGRAM_VARIABLE])
    # A notebook's kernel often runs without its environment's programs on PATH.
    for folder in (str(_PACKAGE / "native/bin"), os.path.dirname(sys.executable), *os.get_exec_path()):
        program = shutil.which("stepscope", path=folder)
        if program is not None and not _is_pip_command(program):
            return program
    return None


def _is_pip_command(program: str) -> bool:
    with open(program, "rb") as file:
        return b"from stepscope.console_script import" in file.read(1000)


def how_to_get_program() -> str:
    """A sentence that ends in the one command that helps."""
    source = "<Stepscope's wheel or git URL>"
    for record in _PACKAGE.parent.glob("stepscope-*.dist-info/direct_url.json"):
        origin = json.loads(record.read_text())
        if "archive_info" not in origin:
            source = shlex.quote(("git+" if "vcs_info" in origin else "") + origin["url"])
    install = f"{shlex.quote(sys.executable)} -m pip install --force-reinstall --no-cache-dir {source}"
    prerequisite = _PACKAGE / "prerequisite.txt"
    first = prerequisite.read_text() if prerequisite.exists() else ""
    advice = f"run:\n  {first} && {install}" if first else f"run this with conda or micromamba on PATH:\n  {install}"
    return f"The program that gives the verdict is not installed here. To build it, {advice}"
