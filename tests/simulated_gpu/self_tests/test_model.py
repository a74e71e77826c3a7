"""Holds the simulator to its description, through PyTorch. Run these after upgrading PyTorch."""

import ctypes
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from torch import nn


def totals():
    """When the submitted work ends and its kernels' time, in seconds, and their number."""
    values = (ctypes.c_int64 * 3)()
    ctypes.CDLL(None).simgpuTotals(0, values)
    return values[0] / 1e9, values[1] / 1e9, values[2]


def occupy(seconds):
    torch.cuda._sleep(int(seconds * torch.cuda.get_device_properties(0).clock_rate * 1000))


def profiled(action):
    with torch.profiler.profile() as profiler:
        action()
    profiler.export_chrome_trace("trace.json")
    return json.loads(Path("trace.json").read_text())["traceEvents"]


def kernels_of(action):
    return [event["name"] for event in profiled(action) if event.get("cat") == "kernel"]


def test_a_launch_returns_at_once_and_events_tell_the_truth():
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    occupy(0.5)
    start.record()
    occupy(0.2)
    end.record()
    assert (end.query(), torch.cuda.current_stream().query()) == (False, False)
    end.synchronize()
    assert time.monotonic() >= totals()[0]
    assert (end.query(), torch.cuda.current_stream().query()) == (True, True)
    assert start.elapsed_time(end) == pytest.approx(200, abs=0.01)


def test_a_full_queue_blocks():
    counter = torch.zeros(1, device="cuda")
    torch.cuda.synchronize()
    occupy(1)
    end = totals()[0]
    for _ in range(1023):
        counter.add_(1)
    assert time.monotonic() < end
    counter.add_(1)
    assert time.monotonic() >= end


def test_only_a_pinned_download_does_not_wait():
    data, pinned = torch.ones(8, device="cuda"), torch.empty(8, pin_memory=True)
    occupy(0.5)
    end = totals()[0]
    pinned.copy_(data, non_blocking=True)
    assert time.monotonic() < end
    data[0].item()
    assert time.monotonic() >= end


def test_a_stream_waits_for_another_only_when_told():
    side = torch.cuda.Stream()
    occupy(60)
    assert side.query()
    side.wait_stream(torch.cuda.current_stream())
    assert not side.query()


def test_a_product_takes_its_flops_over_three_quarters_of_the_peak():
    for dtype, peak in (torch.float32, 19.5e12), (torch.bfloat16, 312e12):
        matrix = torch.empty(8192, 8192, dtype=dtype, device="cuda")
        before = totals()[1]
        matrix @ matrix
        assert totals()[1] - before == pytest.approx(2 * 8192**3 / (0.75 * peak), abs=1e-5)


def test_a_graph_runs_when_replayed():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        before = totals()[2]
        occupy(0.01)
        assert totals()[2] == before
    assert sum("spin_kernel" in name for name in kernels_of(graph.replay)) == 1


def test_waiting_inside_pytorchs_capture_spoils_it():
    value = torch.ones(1, device="cuda")
    with (
        pytest.raises(RuntimeError, match="previous error during capture"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
        pytest.raises(RuntimeError, match="not permitted when stream is capturing"),
    ):
        value.item()


def test_copies_and_sets_happen():
    data = torch.randn(1_000_003)
    copy = data.cuda()[1:].clone()
    assert torch.equal(copy.cpu(), data[1:])
    assert not copy.copy_(torch.empty(1 << 28, device="cuda")[-len(copy) :]).cpu().any()


def test_one_element_is_reduced():
    for shape in (), (1,), (1, 1):
        value = torch.full(shape, 3.0, device="cuda")
        assert [fold(value).item() for fold in (torch.sum, torch.mean, torch.max)] == [3, 3, 3]


def test_masks_and_scalars_are_computed():
    mask = torch.tensor([[1, 1, 0], [1, 0, 0]]).cuda()
    assert mask.count_nonzero(-1).tolist() == [2, 1]
    assert (mask.bool().all().item(), (mask > 0).any().item()) == (False, True)
    assert len(mask.nonzero()) == 3
    cube = torch.randint(-9, 9, (5, 7, 300))
    for formula in lambda x: (~(x <= 2) & (x != 5)).sum((0, 2)), lambda x: (3 * x + 1 - x).amax(1):
        assert torch.equal(formula(cube.cuda()).cpu(), formula(cube))
    assert len(torch.ones(100_000, dtype=torch.bool).cuda().nonzero()) == 100_000
    assert (torch.full((), 3.0, device="cuda") / 2 + 1).item() == 2.5


def test_a_scaled_loop_takes_every_step():
    model = nn.Linear(256, 10).cuda()
    optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler()
    for _ in range(5):
        with torch.autocast("cuda"):
            logits = model(torch.randn(32, 256, device="cuda"))
            loss = nn.functional.cross_entropy(logits, torch.zeros(32, dtype=torch.long, device="cuda"))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert (optimizer.state[model.weight]["step"], loss.item()) == (5, 1)


def test_running_out_of_memory_is_in_the_allocators_history():
    torch.cuda.memory._record_memory_history(stacks="python")
    with pytest.raises(torch.OutOfMemoryError, match=r"total capacity of 39\.38 GiB"):
        [torch.empty(1 << 32, device="cuda") for _ in range(3)]
    assert "oom" in [entry["action"] for entry in torch.cuda.memory._snapshot()["device_traces"][0]]


def test_expandable_segments():
    code = "import torch; kept = torch.empty(1 << 30, device='cuda'); print(torch.cuda.memory_reserved() >> 30)"
    variables = os.environ | {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    assert subprocess.check_output([sys.executable, "-c", code], env=variables) == b"4\n"


def test_the_profiler_ties_a_kernel_to_its_launch_and_operator():
    matrix = torch.empty(4096, 4096, dtype=torch.bfloat16, device="cuda")
    before = totals()[1]
    events = profiled(lambda: matrix @ matrix)
    wanted = "ampere_bf16", "cudaLaunchKernel", "aten::mm"
    kernel, launch, operator = (next(e for e in events if e["name"].startswith(name)) for name in wanted)
    assert kernel["args"]["correlation"] == launch["args"]["correlation"]
    assert kernel["args"]["External id"] == operator["args"]["External id"]
    assert operator["ts"] < launch["ts"] < kernel["ts"]
    assert kernel["dur"] == pytest.approx((totals()[1] - before) * 1e6, abs=1)


@pytest.mark.parametrize("allowed", [True, False])
def test_convolutions_follow_the_tf32_switch(allowed):
    model = nn.Sequential(nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8)).cuda()
    images = torch.randn(4, 8, 32, 32, device="cuda")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=allowed):
        names = kernels_of(lambda: model(images).sum().backward())
    assert ["tf32" in name for name in names if "implicit_gemm" in name] == [allowed] * 2


def test_trainer():
    import transformers as hf

    tokens = torch.arange(32)
    data = [{"input_ids": tokens, "attention_mask": (tokens < 20).long(), "labels": tokens}] * 64
    arguments = hf.TrainingArguments(".", max_steps=4, bf16=True, save_strategy="no", disable_tqdm=True)
    model = hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=1, n_embd=128, n_head=2))
    assert hf.Trainer(model, arguments, train_dataset=data).train().global_step == 4
    assert str(model.device) == "cuda:0"


@pytest.mark.simulated(count=2)
def test_data_parallel():
    nn.DataParallel(nn.Linear(64, 64).cuda())(torch.randn(8, 64)).sum().backward()
    assert torch.cuda.max_memory_allocated(1) > 0


@pytest.mark.simulated(count=2)
def test_a_collective_waits_for_the_slower_rank():
    child = os.fork()
    rank = int(child == 0)
    torch.cuda.set_device(rank)
    torch.distributed.init_process_group("nccl", f"file://{Path.cwd()}/store", rank=rank, world_size=2)
    nn.parallel.DistributedDataParallel(nn.Linear(64, 64).cuda())(torch.randn(8, 64).cuda()).sum().backward()
    number, start = torch.tensor([rank + 1]).cuda(), time.monotonic()
    occupy(rank * 1.0)
    torch.distributed.all_reduce(number)
    assert number.item() == 3
    assert time.monotonic() - start > 0.5
    torch.distributed.destroy_process_group()
    assert child == 0 or os.wait()[1] == 0


@pytest.mark.simulated(capability=7.0)
def test_a_card_older_than_the_build_has_no_kernel_image():
    with pytest.raises(RuntimeError, match="no kernel image is available"):
        torch.ones(1, device="cuda")


@pytest.mark.simulated(driver="550.54.15")
def test_a_driver_older_than_the_runtime_serves_only_its_own_interface():
    with pytest.raises(RuntimeError, match=r"too old \(found version 12040\)"):
        torch.cuda.init()
    driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    assert (driver.cuInit(0), driver.cuDeviceGetCount(ctypes.byref(count)), count.value) == (0, 0, 1)
