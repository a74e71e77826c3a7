"""The Debian package and the archives, used outside the checkout."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from conftest import Stepscope

ROOT = Path(__file__).resolve().parents[2]
TRAINER = (sys.executable, "-I", Path(__file__).parent / "scripts" / "journalling_trainer.py")


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def packages(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("dist")
    output_of(ROOT / "installers" / "package.sh", folder)
    return folder


@pytest.fixture
def installed(stepscope: Stepscope, build_folder: Path, tmp_path: Path) -> Stepscope:
    output_of("cmake", "--install", build_folder, "--prefix", tmp_path / "prefix")
    stepscope.program = tmp_path / "prefix" / "bin" / "stepscope"
    return stepscope


def test_the_desktop_program_and_the_command_line_link_no_torch_or_nvidia_library(build_folder: Path) -> None:
    for program in ("stepscope-desktop", "stepscope"):
        libraries = [line.split()[0] for line in output_of("ldd", build_folder / "bin" / program).splitlines()]
        assert "libc.so.6" in libraries
        foreign = ("libtorch", "libc10", "libcuda", "libcupti", "libcublas", "libcudnn", "libnv", "libnccl")
        assert not [name for name in libraries if name.startswith(foreign)]


def test_an_installed_finetune_sets_up_pytorch_first_and_says_why_that_failed(
    installed: Stepscope, tmp_path: Path
) -> None:
    scripts = tmp_path / "cache" / "stepscope" / "runtime" / "bin"
    scripts.mkdir(parents=True)
    for name in ("python", "pip"):
        (scripts / name).write_text(
            "#!/bin/sh\necho '  Downloading torch-2.14.1.whl (530.7 MB)'\nsleep 1\necho 'No space left' >&2\nexit 1\n"
        )
        (scripts / name).chmod(0o755)
    done = installed.run(
        "finetune", "--model", "distilbert-tiny", env={"XDG_CACHE_HOME": str(tmp_path / "cache")}, status=1
    )
    assert "Installing PyTorch, once: fetching torch (530.7 MB)" in done.stderr
    assert "No space left" in done.stderr
    assert not list(installed.library.iterdir())


def test_completion_offers_commands_flags_choices_and_runs(stepscope: Stepscope) -> None:
    stepscope.run("record", "--name", "a $(run)", "--", *TRAINER, 2)

    def complete(*words: str) -> list[str]:
        script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            _stepscope "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf '%s\n' "${COMPREPLY[@]}" """
        completion = ROOT / "installers" / "files" / "completion.bash"
        return output_of(
            "env", f"STEPSCOPE_LIBRARY={stepscope.library}", "bash", "-c", script, completion, stepscope.program, *words
        ).splitlines()

    assert sorted(complete("re")) == ["record", "report"]
    assert complete("record", "--ke") == ["--kernels"]
    assert complete("record", "--kernels", "c") == ["cupti", "cupti-all"]
    [name] = complete("show", "a")
    assert name.startswith("a\\ ")


@pytest.mark.full
def test_the_debian_package_trains_and_reports(stepscope: Stepscope, packages: Path, tmp_path: Path) -> None:
    [package] = packages.glob("*.deb")
    output_of("dpkg-deb", "--extract", package, tmp_path / "root")
    usr = tmp_path / "root" / "usr"
    stepscope.program = usr / "bin" / "stepscope"
    stepscope.run("finetune", "--model", "distilbert-tiny", "--steps", 8, "--name", "run")
    stepscope.run("report", "run", "-o", "run.pdf")
    assert "\\-\\-kernels" in output_of("zcat", usr / "share/man/man1/stepscope.1.gz")
    assert os.environ["HOME"] not in output_of("readelf", "-d", usr / "lib/stepscope/stepscope-worker")
    assert "libqcustomplot" in output_of("dpkg-deb", "--field", package, "Depends")


@pytest.mark.full
def test_the_archive_runs_anywhere_on_its_own_libraries(stepscope: Stepscope, packages: Path, tmp_path: Path) -> None:
    place = tmp_path / "some where"
    place.mkdir()
    output_of("tar", "-xf", next(packages.glob("stepscope-[0-9]*.tar.gz")), "-C", place, "--strip-components=1")
    stepscope.program = place / "bin" / "stepscope"
    for line in output_of("ldd", stepscope.program).splitlines():
        assert "=>" not in line or str(place) in line or re.match(r"\s*lib(c|m|dl|pthread)\.so", line)
    stepscope.run("finetune", "--model", "distilbert-tiny", "--steps", 8, "--name", "run")
    assert stepscope.json("show", "run")["steps"]["count"] == 8


@pytest.mark.full
def test_the_desktop_archive_needs_only_glibc_2_35(packages: Path, tmp_path: Path) -> None:
    root = tmp_path / "root"
    place = root / "some where"
    place.mkdir(parents=True)
    output_of("tar", "-xf", next(packages.glob("stepscope-desktop-*.tar.gz")), "-C", place, "--strip-components=1")
    binaries = [path for path in place.rglob("*") if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
    assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", output_of("readelf", "-V", *binaries)))) <= 35

    # A root that holds the C library and nothing else: no Qt, fonts, compiler or shell.
    for library in re.findall(r"(/lib\S+) \(0x", output_of("ldd", place / "bin/stepscope-desktop")):
        if Path(library).exists():
            assert re.match(r"(libc|libm|libdl|libpthread|librt|ld-linux-x86-64)\.so", Path(library).name)
            (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, root / library[1:])
    for folder in ("proc", "tmp", "dev"):
        (root / folder).mkdir()
    runs = [shutil.copy(ROOT / f"tests/causes/runs/slow_storage{twin}.zip", root / "tmp") for twin in ("", "-repaired")]
    jail = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", f"--root={root}", "--wd=/tmp"]
    program = [*jail, "/some where/bin/stepscope"]
    names = [Path(run).name for run in runs]
    assert "faster" in output_of("env", "HOME=/tmp", "TMPDIR=/tmp", *program, "compare", *names)
    output_of("env", "HOME=/tmp", "TMPDIR=/tmp", *program, "report", *names, "-o", "report.pdf")
    assert "faster" in output_of("pdftotext", root / "tmp/report.pdf", "-")
