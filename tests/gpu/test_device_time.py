"""A step ends when the GPU has done its work, however the script drives it."""

from pathlib import Path

import pytest
from true_steps import assert_kernels_are_true, assert_steps_are_true, record_loop, true_step_seconds, warnings_of

import stepscope

LOOPS = {
    "reads its loss": """
        model, optimizer = layers()
        inputs = rows()
        for _ in range(24):
            step(model, optimizer, inputs).item()
        """,
    "runs ahead": """
        model, optimizer = layers()
        inputs = rows()
        for _ in range(24):
            step(model, optimizer, inputs)
        """,
    "on the second GPU": """
        model, optimizer = layers(device="cuda:1")
        inputs = rows(device="cuda:1")
        for _ in range(24):
            step(model, optimizer, inputs)
        """,
    "on a side stream": """
        with torch.cuda.stream(torch.cuda.Stream()):
            model, optimizer = layers()
            inputs = rows()
            for _ in range(24):
                step(model, optimizer, inputs)
        """,
    "as a graph": """
        model, optimizer = layers()
        inputs = rows()
        for _ in range(2):
            step(model, optimizer, inputs)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            update(model, optimizer, inputs)
        for _ in range(22):
            graph.replay()
            note_true_step()
        """,
}
QUICK = {"runs ahead", "as a graph"}


@pytest.mark.parametrize(
    ("loop", "kernels"),
    [
        pytest.param(loop, kernels, marks=() if kernels == "window" or loop in QUICK else pytest.mark.full)
        for loop in LOOPS
        for kernels in ("window", "cupti", "off")
    ],
)
def test_steps_and_kernels_agree_with_the_truth(gpu, loop, kernels):
    device = int(loop == "on the second GPU")
    run = record_loop(gpu, LOOPS[loop], kernels, count=device + 1)
    assert_steps_are_true(run, 24)
    assert run.contexts == {device}
    assert run.shown["throughput"]["samples_per_s"] == pytest.approx(32768 / true_step_seconds(run), rel=0.02)
    assert set(warnings_of(run)) <= ({"idle_accelerator"} if device else set())
    if kernels == "off":
        assert run.shown["gpu"] is None
    else:
        assert_kernels_are_true(run)
        assert sum(run.shown["device_phases_s"].values()) == pytest.approx(
            run.shown["gpu"]["busy_s_per_step"], rel=0.02
        )


def test_the_host_is_never_made_to_wait(gpu):
    run = record_loop(
        gpu,
        """
        model, optimizer = layers()
        inputs = rows(1 << 19)
        for _ in range(8):
            step(model, optimizer, inputs)
        print(torch.cuda.current_stream().query())
        """,
        "off",
    )
    assert run.stdout.split() == ["False"]
    # The last step was launched before the GPU had got through the first half.
    work = sorted(run.kernels, key=lambda kernel: kernel.submitted)
    updates = [kernel for kernel in work if "multi_tensor" in kernel.name]
    assert updates[-1].submitted < updates[len(updates) // 2].start
    assert_steps_are_true(run, 8)
    assert [loss for (loss,) in run.query("SELECT loss FROM steps")] == [1] * 8


def test_accumulating_replays_make_one_step_with_the_update(gpu):
    run = record_loop(
        gpu,
        """
        model, optimizer = layers()
        inputs = rows(16384)
        model(inputs).mean().backward()
        optimizer.step()
        note_true_step()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            model(inputs).mean().backward()
        for _ in range(13):
            graph.replay()
            graph.replay()
            optimizer.step()
            note_true_step()
        """,
        "off",
    )
    assert_steps_are_true(run, 14)
    assert run.shown["settings"]["grad_accum"]["observed"] == 2


def test_peak_memory_is_the_runs_own(gpu):
    run = gpu.python(
        """
        import stepscope, torch
        def train(rows):
            model = torch.nn.Linear(1024, 1024, device="cuda")
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for _ in range(6):
                optimizer.zero_grad()
                model(torch.empty(rows, 1024, device="cuda")).mean().backward()
                optimizer.step()
        train(1 << 18)
        earlier = torch.cuda.max_memory_allocated()
        with stepscope.record(output="run.stepscope"):
            train(1 << 14)
        assert torch.cuda.max_memory_allocated() == earlier
        torch.cuda.reset_peak_memory_stats()
        train(1 << 14)
        print(torch.cuda.max_memory_allocated())
        """,
        env={"PYTHONPATH": Path(stepscope.__file__).parents[1], "STEPSCOPE_PROGRAM": gpu.program},
    )
    true_peak = int(run.stdout.split()[-1])
    assert 0.5 * true_peak <= run.shown["peak_memory_bytes"] <= true_peak
    assert "memory_sampled" in {note["code"] for note in run.shown["notes"]}
