"""A bad request gets one clear message and leaves nothing; a run that is cut short keeps its steps."""

from __future__ import annotations

import os
import signal
import time
from pathlib import Path
from typing import Any

import psutil
import pytest

from .runs import finetune, quick_flags

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--batch", 0], 2, "--batch must be from 1"),
        (["--batch", "many"], 2, "--batch takes a whole number"),
        (["--precision", "fp8"], 2, "fp8"),
        (["--grad-acum", 2], 2, "--grad-accum"),
        (["--device", "gpu"], 2, "--device cannot be 'gpu'"),
        (["--learning-rate", "nan"], 2, "--learning-rate"),
        (["--seq-len", 513], 2, "512 positions"),
        (["--freeze-layers", 3], 2, "2 layers"),
        (["--target-len", 4], 2, "encoder-decoder"),
        (["--prefetch", 4], 2, "--loader-workers"),
        (["--eval-every", 99], 2, "more than --steps"),
        (["--compile"], 2, "--engine"),
        (["--weights", "pretrained"], 2, "only an architecture"),
        (["--device", "cuda"], 1, "CUDA is not available, because"),
        (["--model", "./missing"], 1, "no such folder or preset"),
        (["--model", "distilbert-tny"], 1, "Did you mean distilbert-tiny?"),
        (["--model", "inputs"], 1, "no config.json"),
        (["--model", "inputs/bad.csv"], 1, "bad.csv"),
        (["--model", "inputs/other.json"], 1, "--engine trainer"),
        (["--data", "missing.csv"], 1, "missing.csv: there is no such file"),
        (["--data", "inputs/bad.csv"], 1, "bad.csv, row 3"),
        (["--save-to", "inputs"], 1, "not empty"),
        (["--save-to", "new", "--device", "cuda"], 1, "CUDA"),
    ],
    ids=lambda value: " ".join(map(str, value)) if isinstance(value, list) else "",
)
def test_a_bad_request_is_named(stepscope: Any, tmp_path: Path, flags: list[object], status: int, message: str) -> None:
    (tmp_path / "inputs").mkdir()
    (tmp_path / "inputs/bad.csv").write_text("text,label\na,0\nb,c,1\n")
    (tmp_path / "inputs/other.json").write_text('{"model_type": "gpt_neox"}')
    errors = finetune(stepscope, *flags, status=status, env={"HF_HUB_OFFLINE": "1", **NO_GPU}).errors
    assert message in errors
    assert "Traceback" not in errors
    assert {path.name for path in tmp_path.iterdir()} <= {"inputs", "cache", "library"}


def test_running_out_of_memory_is_a_failed_run(stepscope: Any) -> None:
    run = finetune(stepscope, "--batch", 4000, "--seq-len", 512, "--memory-limit", 0.2, status=1)
    assert "Out of memory" in run.errors
    assert stepscope.json("show", run.path)["status"] == "failed"


def wait_for_steps(folder: Path) -> None:
    deadline = time.monotonic() + 120
    while not any(path.read_text().count('"type":"step"') > 3 for path in folder.glob(".*/worker-*.journal")):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("victim", "sent", "status"),
    [
        ("launcher", signal.SIGINT, "cancelled"),
        ("launcher", signal.SIGKILL, "interrupted"),
        ("worker", signal.SIGKILL, "failed"),
    ],
)
def test_a_run_cut_short_keeps_its_steps(stepscope: Any, tmp_path: Path, victim: str, sent: int, status: str) -> None:
    launcher = stepscope.start("finetune", *quick_flags("--steps", 1_000_000), "-o", "cut.stepscope")
    wait_for_steps(tmp_path)
    (worker,) = (child for child in psutil.Process(launcher.pid).children(recursive=True) if "worker" in child.name())
    os.kill(launcher.pid if victim == "launcher" else worker.pid, sent)
    launcher.communicate(timeout=60)
    worker.wait(60)
    shown = stepscope.json("show", "cut.stepscope")
    assert shown["status"] == status
    assert shown["steps"]["count"] > 3
    assert not list(tmp_path.glob(".*"))


def test_the_python_engines_know_one_dnns_way_to_run_out_of_memory() -> None:
    from stepscope.engines.__main__ import describe_failure

    assert describe_failure(RuntimeError("could not create a primitive\nframe #0")).startswith("Out of memory")
    assert "failed with" in describe_failure(RuntimeError("could not create a primitive descriptor for a matmul"))
