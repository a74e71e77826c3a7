from __future__ import annotations

import json
import re
import signal
from pathlib import Path
from typing import Any

import pytest

from .runs import finetune

SMALL = ["--model", "distilbert-tiny", "--device", "cpu", "--threads", 1, "--kernels", "off"]


def test_combinations_are_ranked_and_running_out_of_memory_is_a_result(stepscope: Any, library: Path) -> None:
    flags = ["--vary", "batch=1,8,50000", "--repeats", 2, "--steps", 8, "--seq-len", 32, "--memory-limit", 0.2]
    rows = stepscope.json("sweep", *SMALL, *flags)["variants"]
    assert [
        (row["label"], row["status"], len(row["runs"])) for row in sorted(rows, key=lambda row: row["spec"]["batch"])
    ] == [
        ("batch=1", "complete", 2),
        ("batch=8", "complete", 2),
        ("batch=50000", "out_of_memory", 1),
    ]
    assert rows[0]["rate_per_s"] >= rows[1]["rate_per_s"]
    (larger,) = (row for row in rows if row["label"] == "batch=8")
    assert larger["speedup_ci95"][0] <= larger["speedup"] <= larger["speedup_ci95"][1]
    assert stepscope.json("show", larger["runs"][1])["settings"]["batch_size"]["observed"] == 8
    assert len(list(library.iterdir())) == 5


def test_an_interrupted_sweep_resumes_and_a_finished_one_starts_anew(stepscope: Any, library: Path) -> None:
    flags = ["sweep", *SMALL, "--vary", "steps=4,300", "--repeats", 1, "--seq-len", 16]
    process = stepscope.start(*flags)
    next(line for line in process.stderr if line.startswith("Run 2 of 2"))
    next(process.stderr)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    (kept,) = library.glob("*=4*")
    made = kept.stat().st_mtime_ns

    resumed = stepscope.run(*flags, "--json")
    assert "Run 1 of 2" not in resumed.stderr
    assert kept.stat().st_mtime_ns == made
    assert {row["status"] for row in json.loads(resumed.stdout)["variants"]} == {"complete"}
    assert [row["loss_tracks"] for row in json.loads(resumed.stdout)["variants"]].count(None) == 1
    assert "#" * 20 in stepscope.run(*flags).stdout
    assert len(list(library.iterdir())) == 4


def test_a_failing_variant_does_not_stop_the_others(stepscope: Any) -> None:
    rows = stepscope.json("sweep", *SMALL, "--steps", 4, "--vary", "seq-len=600,8", "--repeats", 1, status=1)[
        "variants"
    ]
    assert [row["status"] for row in rows] == ["complete", "failed"]
    assert "512 positions" in rows[1]["message"]


def test_a_name_with_other_options_is_refused(stepscope: Any) -> None:
    flags = ["sweep", *SMALL, "--vary", "batch=1", "--repeats", 1, "--name", "mine", "-o", "runs"]
    stepscope.run(*flags, "--steps", 2)
    assert len(list((stepscope.folder / "runs").iterdir())) == 1
    assert "other options" in stepscope.run(*flags, "--steps", 3, status=1).stderr


@pytest.mark.parametrize(
    ("axis", "message"),
    [
        ("precison=fp32", "Did you mean --precision?"),
        ("batch", "--vary takes"),
        ("batch=2,x", "'x'"),
        ("threads=1,2", "both"),
    ],
)
def test_a_bad_axis_is_refused_before_any_run(stepscope: Any, library: Path, axis: str, message: str) -> None:
    assert message in stepscope.run("sweep", *SMALL, "--vary", axis, status=2).stderr
    assert not list(library.glob("*"))


def test_the_largest_batch_fits_and_is_near_one_that_does_not(stepscope: Any) -> None:
    flags = ["--seq-len", 256, "--memory-limit", 0.06, "--steps", 2, "--kernels", "off"]
    run = finetune(stepscope, *flags, "--batch", "max")
    largest = run.observed["batch_size"]
    assert min(map(int, re.findall(r"Batch (\d+) (?:runs out|fails)", run.errors))) == largest + 2
    # The heap's layout differs from run to run, so a batch just past the edge fits now and then.
    assert "Out of memory" in finetune(stepscope, *flags, "--batch", 3 * largest, status=1).errors


@pytest.mark.full
@pytest.mark.parametrize("megabytes", range(20, 64, 2))
def test_wherever_memory_ends_the_run_says_so(stepscope, megabytes):
    flags = ["--batch", 8, "--seq-len", 256, "--steps", 2, "--kernels", "off", "--memory-limit", megabytes / 1000]
    done = stepscope.run("finetune", "--model", "distilbert-tiny", "--device", "cpu", *flags, status=None)
    assert done.returncode == 0 or "Out of memory" in done.stderr, done.stderr
