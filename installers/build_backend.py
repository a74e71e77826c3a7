"""How pip builds the package: the recorder, with the native program inside it where that can be built.

`pip wheel -C native=portable` insists on the portable build, and `native=none` skips it.
"""

from __future__ import annotations

import contextlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from native_build import ROOT, build_portable, build_with_system_libraries
from setuptools.build_meta import build_editable, build_sdist
from setuptools.build_meta import build_wheel as build_pure_wheel
from wheel.wheelfile import WheelFile

__all__ = ["build_editable", "build_sdist", "build_wheel"]

_RECORDER_ONLY = "recorder.only"


def _try_to_build(tree: Path) -> bool:
    for build in (build_with_system_libraries, build_portable) if sys.platform == "linux" else ():
        try:
            build(tree)
            return True
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"{build.__name__}: {error}", file=sys.stderr)
            shutil.rmtree(tree, ignore_errors=True)
    return False


def _prerequisite() -> str:
    """The command that lets the next installation build the program."""
    if not Path("/usr/bin/apt-get").exists():
        return ""
    script = 'source "$0" && echo "${core_packages[@]}"'
    packages = subprocess.check_output(["/bin/bash", "-c", script, ROOT / "installers/setup.sh"], text=True).strip()
    sudo = "sudo " if os.geteuid() != 0 else ""
    return f"{sudo}apt-get update && {sudo}apt-get install -y {packages}"


def _tell_the_user(text: str) -> None:
    """pip hides the output of a build that succeeds, so this goes to pip's own standard error."""
    with contextlib.suppress(OSError), open(f"/proc/{os.getppid()}/fd/2", "a") as terminal:
        terminal.write(f"\nstepscope: {text}\n")


def build_wheel(folder: str, settings: dict[str, str] | None = None, metadata_directory: str | None = None) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        content, native = Path(scratch, "content"), Path(scratch, "content/stepscope/native")
        with WheelFile(Path(scratch, build_pure_wheel(scratch))) as pure:
            pure.extractall(content)
        [info] = content.glob("*.dist-info")
        choice = (settings or {}).get("native")
        if choice == "portable":
            build_portable(native)
        if choice == "portable" or (choice != "none" and _try_to_build(native)):
            tag = f"py3-none-linux_{platform.machine()}"
            description = f"Wheel-Version: 1.0\nGenerator: stepscope\nRoot-Is-Purelib: false\nTag: {tag}\n"
            (info / "WHEEL").write_text(description)
        else:
            tag, info = "py3-none-any", _label_as_recorder_only(info)
            prerequisite = _prerequisite()
            (content / "stepscope/prerequisite.txt").write_text(prerequisite)
            remedy = f"after: {prerequisite}" if prerequisite else "with conda or micromamba on PATH."
            _tell_the_user(f"it will record, but the program that gives the verdict was not built. Reinstall {remedy}")
        name = f"{info.name.removesuffix('.dist-info')}-{tag}.whl"
        with WheelFile(Path(folder, name), "w") as wheel:
            wheel.write_files(str(content))
        return name


def _label_as_recorder_only(info: Path) -> Path:
    """The label shows in pip's last line and in `pip list`."""
    metadata = info / "METADATA"
    metadata.write_text(re.sub(r"(?m)^Version: .*", rf"\g<0>+{_RECORDER_ONLY}", metadata.read_text(), count=1))
    return info.rename(info.with_name(f"{info.stem}+{_RECORDER_ONLY}.dist-info"))
