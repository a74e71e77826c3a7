"""Python environments with other libraries than the managed one, made on first use in the user's cache folder."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stepscope"
REQUIREMENTS = Path(__file__).resolve().parents[3] / "installers" / "requirements"
_PYTHON_VERSIONS = {"oldest": "3.9", "newest": "3.15"}


@functools.cache
def interpreter(name: str) -> Path:
    """`oldest` and `newest` stand alone, and `frameworks` adds to the environment that runs the tests."""
    folder, requirements = CACHE / name, REQUIREMENTS / f"{name}.txt"
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    if python.exists() and stamp.exists() and stamp.read_text() == requirements.read_text():
        return python
    version = _PYTHON_VERSIONS.get(name)
    subprocess.run([_base_python(version) if version else sys.executable, "-m", "venv", "--clear", folder], check=True)
    if not version:
        (packages,) = folder.glob("lib/*/site-packages")
        (packages / "managed.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", "-r", requirements], check=True)
    shutil.copy(requirements, stamp)
    return python


def _base_python(version: str) -> Path | str:
    from_conda = CACHE / f"python{version}" / "bin" / "python"
    candidates = [shutil.which(f"python{version}"), *Path.home().glob(f".pyenv/versions/{version}.*/bin/python")]
    for candidate in filter(None, candidates):
        # pyenv puts a shim on PATH for each version, and only the chosen version's works.
        if subprocess.run([candidate, "--version"], capture_output=True).returncode == 0:
            return candidate
    if not from_conda.exists():
        if not shutil.which("micromamba"):
            pytest.skip(f"not run: neither python{version} nor micromamba is on PATH")
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", from_conda.parents[1]]
        subprocess.run([*create, "--channel", "conda-forge", f"python={version}"], check=True)
    return from_conda
