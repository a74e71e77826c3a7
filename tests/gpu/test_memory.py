"""The peak, the largest batch, leaks and deaths, against PyTorch's own allocator."""

import textwrap

import pytest

STACK = """
    import sys
    import torch
    from torch import nn

    batch, steps, mode = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    with torch.device("cuda"):
        model = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(2048, 2048, bias=False), nn.GELU())))
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    kept = []
    if mode == "probe":
        try:
            torch.empty(1 << 40, device="cuda")
        except torch.OutOfMemoryError:
            pass
    if mode == "snapshot":
        torch.cuda.memory._record_memory_history(stacks="python")
    for step in range(steps):
        output = model(torch.empty(batch, 256, 2048, device="cuda"))  # forward
        output.mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        if mode == "leak":
            kept.append(output.detach() * 2)  # leak
        if mode == "history":
            kept = [*kept[-5:], output.detach() * 2]
        del output
        torch.cuda.synchronize()
    if mode == "snapshot":
        torch.cuda.memory._dump_snapshot("memory.pickle")
    print("peak", torch.cuda.max_memory_allocated(), "bytes")
"""
WEIGHT_BYTES = 4 * 2048 * 2048 * 4


def line_of(comment):
    return next(number for number, line in enumerate(textwrap.dedent(STACK).split("\n"), 1) if f"# {comment}" in line)


def peak_of(outcome):
    return int(outcome.stdout.partition("peak ")[2].split()[0])


@pytest.fixture(scope="module")
def run(gpu):
    return gpu.record(STACK, 8, 24, "probe", memory_gib=4)


def test_the_peak_is_the_allocators_and_each_part_is_named(run):
    memory = run.shown["memory"]
    assert sum(memory["at_peak_bytes"].values()) == pytest.approx(peak_of(run), rel=0.001)
    assert memory["at_peak_bytes"]["parameters"] == WEIGHT_BYTES
    assert memory["at_peak_bytes"]["optimizer"] == pytest.approx(2 * WEIGHT_BYTES, rel=0.001)
    assert memory["named_share"] > 0.95
    activations = [holder for holder in memory["holders"] if holder["role"] == "activations" and holder["module"]]
    assert {holder["line"] for holder in activations} == {line_of("forward")}
    assert memory["reserved_bytes"] >= memory["peak_bytes"]
    assert memory["outside_bytes"] > 0


def test_a_caught_error_is_no_failure(run):
    assert run.shown["status"] == "complete"
    assert not {"out_of_memory", "memory_leak"} & set(run.findings)


def test_the_scripts_own_statistics_are_unchanged(gpu, run):
    assert peak_of(run) == peak_of(gpu.python(STACK, 8, 24, "probe", memory_gib=4))


def test_the_largest_batch_fits_and_little_more_does(gpu, run):
    largest = run.shown["memory"]["largest_batch"]
    predicted = gpu.json("whatif", run.path, "--change", f"batch_size={largest}")
    assert predicted["fits"]
    assert predicted["peak_bytes"] == pytest.approx(peak_of(gpu.python(STACK, largest, 3, "", memory_gib=4)), rel=0.03)
    too_large = round(1.11 * largest)
    assert not gpu.json("whatif", run.path, "--change", f"batch_size={too_large}")["fits"]
    assert "OutOfMemoryError" in gpu.python(STACK, too_large, 3, "", memory_gib=4, status=1).stderr


def test_a_death_in_the_first_step_is_explained_and_the_advice_fits(gpu):
    run = gpu.record(STACK, 512, 3, "", memory_gib=4, status=None)
    finding = run.shown["findings"][0]
    assert finding["id"] == "out_of_memory"
    assert "1.00 GiB" in run.shown["verdict"]
    assert finding["where"][0]["line"] == line_of("forward")
    assert "fragmentation was not" in finding["evidence"]
    batch = finding["changes"]["batch_size"]
    assert batch >= 32
    assert batch * finding["changes"]["grad_accum"] == 512
    gpu.python(STACK, batch, 3, "", memory_gib=4)


def test_fragmentation_is_named_only_where_the_free_blocks_would_have_done(gpu):
    source = """
        import torch

        model = torch.nn.Linear(8, 8).cuda()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            model(torch.empty(4, 8, device="cuda")).sum().backward()
            optimizer.step()
        torch.empty(1400 << 20, dtype=torch.uint8, device="cuda")
        pieces = [torch.empty(100 << 20, dtype=torch.uint8, device="cuda") for _ in range(14)][::3]
        torch.empty(600 << 20, dtype=torch.uint8, device="cuda")
    """
    finding = gpu.record(source, memory_gib=2, status=None).findings["out_of_memory"]
    assert "fragmentation was the cause" in finding["evidence"]
    assert "expandable_segments" in finding["fix"]


def test_a_leak_is_placed_and_its_end_foretold(gpu):
    finding = gpu.record(STACK, 8, 30, "leak", memory_gib=3).findings["memory_leak"]
    assert finding["where"][0]["line"] == line_of("leak")
    assert "16.0 MiB a step" in finding["summary"]

    died = gpu.record(STACK, 8, 1000, "leak", memory_gib=3, status=None)
    foretold = int(finding["summary"].rpartition(" ")[2].rstrip("."))
    # What lies outside PyTorch comes from one NVML sample, which may be some steps late.
    assert foretold == pytest.approx(died.shown["steps"]["count"], rel=0.08)
    assert died.shown["findings"][0]["id"] == "out_of_memory"
    assert died.shown["findings"][0]["where"][0]["line"] == line_of("leak")


def test_a_bounded_history_is_no_leak(gpu):
    assert "memory_leak" not in gpu.record(STACK, 8, 30, "history", memory_gib=3).findings


def test_pytorchs_own_snapshot_is_read(gpu):
    outcome = gpu.python(STACK, 8, 3, "snapshot")
    memory = gpu.json("show", outcome.folder / "memory.pickle")["memory"]
    assert memory["peak_bytes"] == pytest.approx(peak_of(outcome), rel=0.01)
    assert memory["at_peak_bytes"]["optimizer"] == pytest.approx(2 * WEIGHT_BYTES, rel=0.01)
    assert line_of("forward") in {holder["line"] for holder in memory["holders"]}
