"""`report`, `export` and `open`, on a machine with no display."""

from __future__ import annotations

import csv
import json
import shutil
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from conftest import Stepscope

NO_DISPLAY = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "QT_QPA_PLATFORM": ""}


def write_trace(path: Path, step_us: int) -> Path:
    """Eight steps, each with one 2 ms matrix multiply."""
    events = []
    for step in range(8):
        start = 1000 + step * step_us
        for category, name, offset, duration in [
            ("user_annotation", f"ProfilerStep#{step}", 0, step_us),
            ("cuda_runtime", "cudaLaunchKernel", 10, 5),
            ("kernel", "ampere_sgemm_128x64_nn", 20, 2000),
        ]:
            timing = {"ts": start + offset, "dur": duration, "args": {"correlation": step + 1}}
            events.append({"ph": "X", "cat": category, "name": name, "pid": 0, "tid": 7, **timing})
    path.write_text(json.dumps({"traceEvents": events}))
    return path


@pytest.fixture
def slow(tmp_path: Path) -> Path:
    return write_trace(tmp_path / "slow.json", 20_000)


@pytest.fixture
def fast(tmp_path: Path) -> Path:
    return write_trace(tmp_path / "fast.json", 10_000)


@pytest.fixture
def desktop(program: Path) -> None:
    if not program.with_name("stepscope-desktop").exists():
        pytest.skip("This build has no desktop program.")


@pytest.mark.usefixtures("desktop")
def test_report_agrees_with_compare(stepscope: Stepscope, slow: Path, fast: Path, tmp_path: Path) -> None:
    result = stepscope.run("report", slow, fast, "-o", "out.pdf", env=NO_DISPLAY)
    text = subprocess.check_output(["pdftotext", "-raw", tmp_path / "out.pdf", "-"], text=True)
    assert stepscope.json("compare", slow, fast)["runs"][0]["summary"] in " ".join(text.split())
    assert result.stderr == ""


@pytest.mark.usefixtures("desktop")
def test_report_failures_name_the_cause(stepscope: Stepscope, slow: Path, tmp_path: Path) -> None:
    before = slow.read_text()
    assert "absent" in stepscope.run("report", "absent", "-o", "out.pdf", status=1).stderr
    assert "is an input" in stepscope.run("report", slow, "-o", slow, status=1).stderr
    assert "eight" in stepscope.run("report", *[slow] * 9, "-o", "out.pdf", status=2).stderr
    assert str(tmp_path) in stepscope.run("report", slow, "-o", tmp_path, status=1).stderr
    assert slow.read_text() == before
    assert not (tmp_path / "out.pdf").exists()


@pytest.mark.usefixtures("desktop")
def test_open_without_a_display_names_the_headless_commands(stepscope: Stepscope) -> None:
    message = stepscope.run("open", env=NO_DISPLAY, status=1).stderr
    assert "no display" in message
    assert "report" in message


@pytest.mark.usefixtures("desktop")
def test_the_desktop_program_links_no_torch_or_nvidia_library(program: Path) -> None:
    listing = subprocess.check_output(["ldd", program.with_name("stepscope-desktop")], text=True)
    libraries = [line.split()[0] for line in listing.splitlines()]
    assert any(name.startswith("libQt6Widgets") for name in libraries)
    banned = ("libtorch", "libc10", "libcuda", "libcupti", "libcublas", "libcudnn", "libnv", "libnccl", "libpython")
    assert [name for name in libraries if name.startswith(banned)] == []


def test_report_without_the_desktop_program_names_markdown(stepscope: Stepscope, slow: Path, tmp_path: Path) -> None:
    alone = tmp_path / "copy" / "bin" / "stepscope"
    alone.parent.mkdir(parents=True)
    shutil.copy(stepscope.program, alone)
    stepscope.program = alone
    result = stepscope.run("report", slow, "-o", "out.pdf", status=1)
    assert "--format markdown" in result.stderr


def test_export_csv(stepscope: Stepscope, slow: Path) -> None:
    def table(*flags: str) -> list[dict[str, str]]:
        text = stepscope.run("export", slow, "--format", "csv", *flags, "-o", "-").stdout
        return list(csv.DictReader(text.splitlines()))

    assert [(row["duration_s"], row["tokens"]) for row in table()] == [("0.02", "")] * 8
    (kernel,) = table("--table", "kernels")
    assert (kernel["category"], kernel["count"], float(kernel["time_s"])) == ("gemm", "8", pytest.approx(0.016))


def test_export_markdown_compares_runs(stepscope: Stepscope, slow: Path, fast: Path, tmp_path: Path) -> None:
    stepscope.run("export", slow, fast, "--format", "markdown", "-o", "post.md")
    text = (tmp_path / "post.md").read_text()
    assert "| Step time | 20.0 ms | 10.0 ms |" in text
    assert str(tmp_path) not in text
    assert "several" in stepscope.run("export", slow, fast, "--format", "csv", "-o", "x", status=2).stderr


@pytest.mark.usefixtures("desktop")
@pytest.mark.parametrize(
    ("command", "start"), [(["report"], b"%PDF"), (["export", "--format", "csv"], b"rank")], ids=["report", "export"]
)
def test_a_file_is_replaced_only_on_request(stepscope, slow, tmp_path, command, start):
    output = tmp_path / "precious"
    output.write_text("keep me")
    assert "precious: exists already. Add --force" in stepscope.run(*command, slow, "-o", output, status=1).stderr
    assert output.read_text() == "keep me"
    stepscope.run(*command, slow, "-o", output, "--force")
    assert output.read_bytes().startswith(start)
    output.write_text("")
    stepscope.run(*command, slow, "-o", output)
    assert output.read_bytes().startswith(start)
