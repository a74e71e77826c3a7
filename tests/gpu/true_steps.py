"""Records loops built from scripts/workload.py, and holds their figures against the simulator's truth."""

import json
import statistics
import textwrap
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parent / "scripts"


def record_loop(gpu, source, kernels="window", **options):
    source = "import time, torch\nfrom workload import *\n" + textwrap.dedent(source)
    return gpu.record(source, flags=("--kernels", kernels), env={"PYTHONPATH": SCRIPTS}, **options)


def true_totals(run, key, steps):
    """How much a total of the simulator grew in each of these steps."""
    truth = json.loads((run.folder / "true_steps.json").read_text())
    return [truth[step][key] - truth[step - 1][key] for step in steps]


def clean_steps(run):
    return [step for (step,) in run.query("SELECT step FROM steps WHERE role = 'clean'")]


def true_step_seconds(run):
    return statistics.mean(true_totals(run, "end", clean_steps(run))) / 1e9


def true_kernel_seconds(run):
    return statistics.mean(true_totals(run, "kernel_ns", clean_steps(run))) / 1e9


def assert_steps_are_true(run, count):
    assert run.shown["steps"]["count"] == count
    assert len(clean_steps(run)) >= count - 8
    assert run.shown["steps"]["mean_s"] == pytest.approx(true_step_seconds(run), rel=0.02)
    for phases in ("phases_s", "exposed_phases_s"):
        assert sum(run.shown[phases].values()) == pytest.approx(run.shown["steps"]["mean_s"])


def assert_kernels_are_true(run):
    counted = dict(
        run.query(
            "SELECT step, sum(count) FROM kernel_totals JOIN kernels ON kernels.id = kernel_id"
            " WHERE step > 0 AND category NOT IN ('memcpy', 'memset') GROUP BY step"
        )
    )
    assert len(counted) >= 3
    assert list(counted.values()) == true_totals(run, "kernels", counted)
    assert run.shown["gpu"]["busy_s_per_step"] == pytest.approx(true_kernel_seconds(run), rel=0.02)


def warnings_of(run):
    """Without busy_machine, since the machine that runs the tests may well be busy."""
    return [name for name, finding in run.findings.items() if finding["severity"] != "hint" and name != "busy_machine"]
