"""Advice on checkpointing is followed, on both sides of the memory limit."""

import pytest

STACK = """
    import sys
    import torch
    from torch import nn
    from torch.utils.checkpoint import checkpoint

    kind, direct_share = sys.argv[1], float(sys.argv[2])

    class Stack(nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = nn.ParameterList(torch.empty(512, 512, dtype=torch.bfloat16) for _ in range(80))

        def block(self, x, first):
            for index in range(first, first + 8):
                x = x @ self.weights[index]
            return x

        def forward(self, x):
            for number in range(10):
                if number < 10 * direct_share:
                    x = self.block(x, 8 * number)
                else:
                    x = checkpoint(self.block, x, 8 * number, use_reentrant=kind == "reentrant")
            return x

    with torch.device("cuda"):
        model, inputs = Stack(), torch.empty(1 << 18, 512, dtype=torch.bfloat16, requires_grad=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, fused=True)
    for _ in range(int(sys.argv[3])):
        loss = model(inputs).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
"""
# Each of ten blocks keeps its input and drops seven tensors of 256 MiB.
DROPPED_BYTES = 10 * 7 * (256 << 20)


def advice_on(gpu, kind, memory_gib):
    run = gpu.record(STACK, kind, 0, 6, flags=["--kernels", "off"], memory_gib=memory_gib)
    ((measured,),) = run.query("SELECT value FROM facts WHERE key = 'recomputed_activation_bytes'")
    assert measured == DROPPED_BYTES
    return run.findings["grad_checkpointing"]


def test_checkpointing_is_turned_off_where_that_fits(gpu):
    finding = advice_on(gpu, "reentrant", memory_gib=30)
    assert finding["severity"] == "warning"
    assert finding["changes"] == {"grad_checkpointing": False}
    gpu.python(STACK, "reentrant", 1, 2, memory_gib=30)


def test_checkpointing_stays_where_it_is_needed(gpu):
    finding = advice_on(gpu, "plain", memory_gib=19)
    assert finding["severity"] == "hint"
    assert finding["changes"] == {}
    share = int(finding["fix"].partition("up to ")[2].partition("%")[0]) / 100
    assert share == pytest.approx(0.6, abs=0.11)
    gpu.python(STACK, "plain", share, 2, memory_gib=19)
    assert "OutOfMemoryError" in gpu.python(STACK, "plain", 1, 2, memory_gib=19, status=1).stderr
