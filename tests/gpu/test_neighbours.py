"""Other processes, on the training GPU and on one that the run cannot see."""

import sys

import pytest

NEIGHBOUR = """
    import os, subprocess, sys
    import torch

    matrix = torch.empty(8192, 8192, device="cuda")
    visible = {"CUDA_VISIBLE_DEVICES": sys.argv[2]}
    with subprocess.Popen(sys.argv[3:], env={**os.environ, **visible}) as command:
        while sys.argv[1] == "busy" and command.poll() is None:
            matrix @ matrix
            torch.cuda.synchronize()
    sys.exit(command.returncode)
"""
TRAINING = """
    import sys, time
    import torch

    device, dtype, width = (("cuda", torch.bfloat16, 4096) if sys.argv[1] == "cuda" else ("cpu", torch.float32, 256))
    model = torch.nn.Linear(width, width, device=device, dtype=dtype)
    inputs = torch.zeros(32 * width, width, device=device, dtype=dtype)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    steps, start = 0, time.monotonic()
    while steps < 8 or time.monotonic() < start + 2.5:
        loss = model(inputs).mean()
        loss.backward()
        optimizer.step()
        loss.item()
        steps += 1
"""


def beside(gpu, neighbour, device, visible="0", **settings):
    recording = gpu.program, "record", "-o", "run.stepscope", "--kernels", "off", "--"
    return gpu.python(
        NEIGHBOUR, neighbour, visible, *recording, sys.executable, gpu.script(TRAINING), device, **settings
    )


@pytest.mark.parametrize("neighbour", ["idle", "busy"])
def test_only_a_neighbour_that_computes_is_a_finding(gpu, neighbour):
    run = beside(gpu, neighbour, "cuda")
    assert run.query("SELECT max(other_processes) FROM gpu_samples")[0][0] == 1
    # The test machine's cores may be busy too.
    finding = run.findings.get("busy_machine", {"summary": ""})
    assert ("same GPU" in finding["summary"]) == (neighbour == "busy"), finding
    assert "busy_machine" not in [rule["id"] for rule in run.shown["not_judged"]]


def test_a_busy_hidden_gpu_does_not_cancel_the_visible_one(gpu):
    run = beside(gpu, "busy", "cpu", visible="1", count=3)
    assert run.findings["idle_accelerator"]["summary"] == "Training ran on the CPU while 1 GPU stood idle."
