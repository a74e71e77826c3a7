"""What a step of the built-in fine-tune asks of the host, for a test and a benchmark."""

import statistics
from typing import NamedTuple

STEPS = 12


class StepCosts(NamedTuple):
    launches: float
    waits: float
    host_seconds: float


def step_costs(gpu, engine, *flags, **settings):
    """Medians over the clean steps. Launches count kernels, copies and memsets."""
    run = gpu.finetune(
        "--device", "cuda", "--engine", engine, "--kernels", "cupti-all", "--steps", STEPS, *flags, **settings
    )
    steps = run.query(
        "SELECT (SELECT sum(count) FROM kernel_totals WHERE kernel_totals.step = steps.step), syncs,"
        " (host_end_ns - host_start_ns) / 1e9"
        " FROM steps JOIN step_gpu USING (step) JOIN step_exposed_phases USING (step) WHERE role = 'clean'"
    )
    assert len(steps) >= STEPS / 2
    return StepCosts(*map(statistics.median, zip(*steps)))
