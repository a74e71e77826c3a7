"""The changes that need a GPU, judged by the kernels that ran."""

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
