"""The oldest supported libraries, and torch-xla on its CPU back end. Each needs gigabytes, so they are opt-in."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.environments import CACHE, interpreter
from support.runners import run_fresh, write_script

pytestmark = pytest.mark.other_environment


def test_the_whole_suite_on_the_oldest_libraries():
    python = str(interpreter("oldest"))
    markers = "not full and not other_environment and not current_libraries"
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", markers, Path(__file__).parent]
    subprocess.run(command, env={**os.environ, "STEPSCOPE_TEST_PYTHON": python}, check=True)


@pytest.fixture(scope="module")
def xla_python():
    python = CACHE / "xla" / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", CACHE / "xla"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "torch==2.9.0", "torch-xla==2.9.0", "numpy"], check=True)
    return str(python)


XLA_LOOPS = {
    "sync": "for ids in batches: step(ids.to(device)); torch_xla.sync()",
    "parallel_loader": "for ids in MpDeviceLoader(DataLoader(batches, batch_size=None), device): step(ids)",
}


@pytest.mark.parametrize("loop", XLA_LOOPS)
def test_xla_compiles_and_fall_backs_step_by_step(tmp_path, xla_python, loop):
    script = write_script(
        tmp_path,
        f"""
        import torch_xla, torch_xla.debug.metrics as metrics
        from torch_xla.distributed.parallel_loader import MpDeviceLoader
        device = torch_xla.device()
        model = nn.Sequential(nn.Embedding(50, 8, padding_idx=0), nn.Linear(8, 2)).to(device); optimizer = sgd(model)
        batches = [torch.full((2, length), 5) for length in (4, 4, 4, 6, 6, 7, 4, 9)]
        def step(ids):
            model(ids).mean().backward(); optimizer.step(); optimizer.zero_grad()
            if ids.shape[1] == 9: torch.unique_consecutive(ids)
        {XLA_LOOPS[loop]}
        print([(metrics.metric_data(name) or [0])[0] for name in ("CompileTime", "TransferFromDeviceTime")])
        """,
    )
    variables = {"python": xla_python, "PJRT_DEVICE": "CPU", "CPU_NUM_DEVICES": "8"}
    recorded, expected = run_fresh(script, **variables), run_fresh(script, recorded=False, **variables)
    assert expected.status == 0, expected.errors
    assert recorded.output == expected.output  # No lazy tensor was forced.
    journal = recorded.journal
    assert journal.column("shape") == [f"2x{length}" for length in (4, 4, 4, 6, 6, 7, 4, 9)]
    assert journal.column("compiles")[2:7] == [0, 1, 0, 1, 0]
    assert journal.steps_with("compile")[-3:] == [3, 5, 7]
    assert journal.column("cpu_fallbacks") == [0] * 7 + [1]
    assert journal.column("loss") == [None] * 8
    assert {"device": "xla", "devices_used": 1, "world_size": 1}.items() <= journal.observed.items()
    assert journal.facts["accelerators_visible"] == 8
