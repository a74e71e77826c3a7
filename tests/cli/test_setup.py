"""`doctor`, the set-up scripts and the headless build."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from conftest import Stepscope

ROOT = Path(__file__).resolve().parents[2]


def test_doctor_names_the_runtime_and_every_gpu(stepscope: Stepscope, build_folder: Path) -> None:
    driver = {"LD_LIBRARY_PATH": str(build_folder / "tests/simulated_gpu/driver"), "CUDA_VISIBLE_DEVICES": ""}
    report = stepscope.json("doctor", env={**driver, "SIMGPU_CARD": "t4", "SIMGPU_COUNT": "2"})
    python = Path(report["runtime"]["python"])
    assert python.is_absolute()
    assert python.exists()
    if "STEPSCOPE_PYTHON" not in os.environ:
        assert report["runtime"]["torch"].split("+")[0] == metadata.version("torch")
    assert [gpu["name"] for gpu in report["gpus"]] == ["Tesla T4"] * 2
    [problem] = report["problems"]
    assert "PyTorch cannot use it" in problem


def test_doctor_names_each_missing_part(stepscope: Stepscope, tmp_path: Path) -> None:
    (tmp_path / "bin").mkdir()
    stepscope.program = Path(shutil.copy(stepscope.program, tmp_path / "bin"))
    stepscope.library.write_text("a file")
    report = stepscope.json("doctor", env={"XDG_CACHE_HOME": str(tmp_path)})
    assert report["runtime"]["torch"] is None
    for cause in ("PyTorch environment is missing", "Python package is missing", "not a writable folder"):
        assert any(cause in problem for problem in report["problems"])
    assert "Problems:" in stepscope.run("doctor", env={"XDG_CACHE_HOME": str(tmp_path)}).stdout


def configure_headless(folder: Path) -> None:
    no_qt = "-DCMAKE_DISABLE_FIND_PACKAGE_Qt6=ON"
    subprocess.run(["cmake", "--preset", "headless", "-B", folder, no_qt], cwd=ROOT, check=True)


def test_the_headless_build_never_asks_for_qt(tmp_path: Path) -> None:
    configure_headless(tmp_path)
    commands = json.loads((tmp_path / "compile_commands.json").read_text())
    assert any("app/worker" in entry["file"] for entry in commands)
    assert not any("qt6" in entry["command"] for entry in commands)


@pytest.mark.full
def test_the_headless_build_trains(stepscope: Stepscope, tmp_path: Path) -> None:
    configure_headless(tmp_path / "build")
    subprocess.run(["cmake", "--build", tmp_path / "build", "--parallel", "2"], check=True)
    stepscope.program = tmp_path / "build" / "bin" / "stepscope"
    stepscope.run("finetune", "--model", "distilbert-tiny", "--steps", 5, "--name", "run")
    assert "export" in stepscope.run("report", "run", "-o", "run.pdf", status=1).stderr
