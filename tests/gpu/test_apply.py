"""The changes that need a GPU, judged by the kernels that ran."""

import json
import sys

import pytest

WITH_DROPOUT = """
    import sys, torch

    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, dropout=0.1, batch_first=True)
    model = torch.nn.Sequential(torch.nn.Embedding(100, 1024), layer).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    inputs = torch.randint(100, (16, 256)).cuda()
    model = torch.compile(model, backend="aot_eager", fullgraph=True) if sys.argv[1] == "compiled" else model
    while True:
        model(inputs).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
"""
LOOP = """
    import torch

    model = torch.nn.Sequential(torch.nn.Conv2d(8, 8, 3), torch.nn.Flatten(), torch.nn.Linear(288, 64)).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
    loader = torch.utils.data.DataLoader(torch.randn(64, 8, 8, 8), 8)
    for batch in loader:
        model(batch.cuda()).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.empty_cache()
    print("seen:", batch.is_pinned(), torch.backends.cudnn.benchmark, torch.cuda.memory_stats()["num_device_free"])
"""


def test_switches_of_the_gpu_take_effect(gpu):
    changes = ["precision=tf32", "pin_memory=true", "cudnn_benchmark=true", "empty_cache=false", "fused_optimizer=true"]
    run = gpu.record(LOOP, flags=["--kernels", "off", *(word for change in changes for word in ("--apply", change))])
    assert "seen: True True 0" in run.stdout
    assert run.shown["settings"]["precision"]["observed"] == "tf32"
    assert len({kernel.name for kernel in run.kernels if "multi_tensor_apply" in kernel.name}) in (1, 2)


@pytest.mark.parametrize("mode", ["eager", pytest.param("compiled", marks=pytest.mark.full)])
def test_bf16_is_tried_on_the_same_dropout_masks(gpu, mode):
    command = [sys.executable, gpu.script(WITH_DROPOUT), mode]
    done = gpu.run(gpu.program, "tune", "--json", "--budget", 120, "--", *command, largest_copy_mib=1)
    trial = next(each for each in json.loads(done.stdout)["trials"] if each["changes"].get("precision") == "bf16")
    # The simulated GPU computes nothing, so only the random states are compared.
    assert (trial["learning"], trial["learning_proven"]) == ("precision", False)
