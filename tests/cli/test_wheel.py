"""What pip installs, used outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stepscope"
LOOP = """
import torch
optimizer = torch.optim.SGD([weight := torch.ones(1, requires_grad=True)])
for _ in range(6):
    weight.sum().backward()
    optimizer.step()
"""
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def run(*command, check=True, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(ROOT / "installers/wheel.sh", folder)
    [path] = folder.iterdir()
    assert path.name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    return path


@pytest.fixture
def home():
    """One that another user can enter."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


@pytest.mark.parametrize("version", ["3.9", "3.13", "3.14"])
def test_the_wheel_works_without_root_on_glibc_2_28(wheel, home, version):
    python = home / "python/bin/python"
    run(
        "micromamba",
        "create",
        "-qy",
        "--always-copy",
        "-p",
        python.parents[1],
        "--override-channels",
        "-c",
        "conda-forge",
        f"python={version}",
        "pip",
    )
    glibc = shutil.copytree(CACHE / "toolchain/x86_64-conda-linux-gnu/sysroot/lib64", home / "glibc", symlinks=True)
    # Every system has these, but this one's need its own glibc. auditwheel checks which versions the wheel asks for.
    for library in ("libstdc++.so.6", "libgcc_s.so.1"):
        shutil.copy(CACHE / "toolchain/lib" / library, glibc)
    user = {"cwd": home, "env": {"HOME": str(home), "PATH": os.defpath}, **NOBODY}
    run(python, "-m", "pip", "install", "--user", "--no-index", shutil.copy(wheel, home), **user)
    [native] = home.glob(".local/lib/*/site-packages/stepscope/native")
    program, patchelf = native / "bin/stepscope", CACHE / "toolchain/bin/patchelf"
    run(patchelf, "--set-interpreter", glibc / "ld-linux-x86-64.so.2", program)
    run(patchelf, "--force-rpath", "--set-rpath", f"{native}/lib/stepscope/libraries:{glibc}", program)
    loaded = run(program, env={"LD_TRACE_LOADED_OBJECTS": "1"}).stdout
    assert f"{glibc}/libc.so.6" in loaded

    stepscope = home / ".local/bin/stepscope"
    script = shutil.copy(ROOT / "tests/cli/scripts/journalling_trainer.py", home)
    for name in ("first", "second"):
        run(stepscope, "record", "--name", name, "--", python, script, 12, **user)
    shown = json.loads(run(stepscope, "show", "first", "--json", **user).stdout)
    assert shown["steps"]["count"] == 12
    assert json.loads(run(stepscope, "compare", "first", "second", "--json", **user).stdout)["runs"][0]["speedup"] > 0
    run(stepscope, "report", "first", "second", "-o", "report.html", **user)
    assert "<svg" in (home / "report.html").read_text()


def environment_with_torch(folder):
    run(sys.executable, "-m", "venv", folder / "venv")
    [packages] = folder.glob("venv/lib/*/site-packages")
    (packages / "torch.pth").write_text(next(path for path in sys.path if path.endswith("site-packages")))
    return folder / "venv/bin"


def test_the_wheel_records_and_fine_tunes_on_the_users_own_torch(wheel, stepscope, tmp_path):
    programs = environment_with_torch(tmp_path)
    run(programs / "pip", "install", wheel)
    stepscope.program = programs / "stepscope"
    stepscope.run("record", "--kernels", "cupti", "--name", "script", "--", programs / "python", "-c", LOOP)
    assert stepscope.json("show", "script")["steps"]["count"] == 6
    assert "is missing" not in stepscope.run("show", "script").stdout
    done = stepscope.run("finetune", "--model", "distilbert-tiny", "--steps", 5, "--name", "tuned")
    assert f"the loop engine trains, on the PyTorch of {programs}/python" in done.stderr
    assert stepscope.json("show", "tuned")["settings"]["engine"]["observed"] == "loop"
    assert stepscope.json("doctor")["problems"] == []


def test_installing_from_git_builds_the_program(stepscope, tmp_path):
    programs = environment_with_torch(tmp_path)
    run(programs / "pip", "install", f"git+file://{ROOT}")
    stepscope.program = programs / "python"
    stepscope.run("-m", "stepscope", "record", "-o", "run", "--", programs / "python", "-c", LOOP)
    assert (tmp_path / "run").read_bytes().startswith(b"SQLite")
    assert stepscope.json("-m", "stepscope", "show", "run")["steps"]["count"] == 6


def test_without_a_compiler_it_records_and_names_the_remedy(stepscope, tmp_path):
    programs = environment_with_torch(tmp_path)
    (programs / "git").symlink_to(shutil.which("git"))
    bare = {"PATH": str(programs)}
    installed = run(programs / "pip", "install", "--no-cache-dir", f"git+file://{ROOT}", env={**os.environ, **bare})
    assert "was not built" in installed.stderr
    assert "+recorder.only" in installed.stdout
    stepscope.program = programs / "stepscope"
    recorded = stepscope.run("record", "--", "python", "-c", LOOP, env=bare)
    assert "6 steps" in recorded.stderr
    for said in (recorded.stderr, stepscope.run("show", "script", env=bare, status=1).stderr):
        assert "apt-get install -y g++" in said
        assert f"pip install --force-reinstall --no-cache-dir git+file://{ROOT}" in said
