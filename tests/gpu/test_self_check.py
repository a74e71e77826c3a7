"""`stepscope doctor --gpu`, the check for real hardware."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ON_HARDWARE = Path(__file__).with_name("on_hardware.sh")
# These compare speeds, which the simulator does not model.
ABOUT_SPEED = {"Overhead"}


def self_check(gpu, *flags, **settings):
    done = gpu.run(gpu.program, "doctor", "--gpu", "--json", *flags, status=None, timeout=1200, **settings)
    checks = json.loads(done.stdout)["gpu_check"]["checks"]
    assert done.returncode == any(check["status"] == "failed" for check in checks)
    return done, {check["name"]: check for check in checks}


def test_it_is_skipped_without_a_gpu(stepscope):
    assert "\nskipped: " in stepscope.run("doctor", "--gpu", env={"CUDA_VISIBLE_DEVICES": ""}).stdout


def test_parts_pass_and_leave_journals_that_open(gpu):
    done, checks = self_check(gpu, "--only", "runs-ahead", "--only", "finetune-bf16", "--journals", "kept")
    assert [check["status"] for check in checks.values()] == ["passed"] * 5, checks
    kept = sorted((done.folder / "kept").iterdir())
    assert [path.name for path in kept] == ["finetune-bf16.zip", "runs-ahead.zip"]
    assert all(gpu.json("show", path)["gpu"]["kernel_count"] > 0 for path in kept)


def test_tf32_is_skipped_on_a_card_without_it(gpu):
    _, checks = self_check(gpu, "--only", "finetune-tf32", card="t4")
    assert [check["status"] for check in checks.values()] == ["skipped"]


@pytest.mark.full
def test_every_part_passes(gpu):
    _, checks = self_check(gpu, count=2)
    assert [check for name, check in checks.items() if check["status"] != "passed" and name not in ABOUT_SPEED] == []


@pytest.mark.full
def test_the_script_for_a_machine_without_qt(gpu, tmp_path):
    variables = {"STEPSCOPE_CARRIED": str(tmp_path / "carried"), "STEPSCOPE_PYTHON": sys.executable}
    subprocess.run([ON_HARDWARE, "--pack"], env={**os.environ, **variables}, check=True)
    assert sum(path.stat().st_size for path in (tmp_path / "carried").rglob("*") if path.is_file()) < 32 << 20
    gpu.run(ON_HARDWARE, tmp_path / "results", "healthy", "runs-ahead-cupti-all", env=variables)
    with tarfile.open(tmp_path / "results" / "journals.tar") as journals:
        assert "journals/healthy.zip" in journals.getnames()
