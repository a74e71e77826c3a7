"""Predictions for constructed runs, whose steps can be replayed by hand. Times are milliseconds."""

import pytest

from .constructed import A100, BACKWARD, DATA, GEMM, OPTIMIZER, Journal, Trace, finding_of

PASSES = {"forward": 20, "backward": 40, "optimizer": 10}


def add_step(trace, start, loading, waits):
    """The host loads, then launches 60 ms of kernels in 3 ms, and may wait for them. Returns the step's length."""
    launch = start + loading
    trace.mark(DATA, start, loading)
    trace.operator("aten::mm", launch, 1)
    trace.operator(BACKWARD, launch + 1, 1, thread=2)
    trace.mark(OPTIMIZER, launch + 2, 1)
    trace.kernel(GEMM, launch + 0.02, 20, launched=launch + 0.01)
    trace.kernel(GEMM, launch + 20.02, 35, launched=launch + 1.01)
    trace.kernel("multi_tensor_apply_kernel", launch + 55.02, 5, launched=launch + 2.01)
    if waits:
        trace.add("cuda_runtime", "cudaStreamSynchronize", launch + 3, 57.03)
    return loading + (60.03 if waits else 3)


def gpu_trace(path, loading, waits=True):
    trace, start = Trace(deviceProperties=[{"id": 0, "name": A100}]), 0
    for number in range(4):
        length = add_step(trace, start, loading, waits)
        trace.step(number, start, length)
        start += length
    return trace.save(path)


def whatif(stepscope, run, *changes):
    result = stepscope.json("whatif", run, *(word for change in changes for word in ("--change", change)))
    assert result["range_s"][0] <= result["predicted_s"] <= result["range_s"][1]
    return result


def step_after(stepscope, run, *changes):
    return 1e3 * whatif(stepscope, run, *changes)["predicted_s"]


@pytest.fixture
def waiting(tmp_path):
    return gpu_trace(tmp_path / "trace.json", loading=40)


def test_an_unchanged_replay_is_the_measured_step(stepscope, waiting):
    result = whatif(stepscope, waiting)
    assert result["replayed_from"] == "kernels"
    assert result["replayed_s"] == pytest.approx(0.10003, rel=0.002)
    assert result["predicted_s"] == pytest.approx(result["measured_s"])


@pytest.mark.parametrize(
    ("changes", "step"),
    [
        ("data=0.5", 80),
        ("data=0", 60),
        ("syncs=false", 60),  # Loading then overlaps the kernels,
        ("syncs=false data=0", 60),  # so that removing it adds nothing,
        ("syncs=false forward=0 optimizer=0", 41),  # until the host is the slower one.
        ("optimizer=0", 95),
    ],
)
def test_changes_combine_through_the_host_and_the_stream(stepscope, waiting, changes, step):
    assert step_after(stepscope, waiting, *changes.split()) == pytest.approx(step, abs=1.2)


def test_a_range_that_includes_no_change_is_not_worded_as_certain(stepscope, waiting):
    def answer(*changes):
        return stepscope.run("whatif", waiting, *(word for change in changes for word in ("--change", change))).stdout

    assert "That is 1.67x faster" in answer("data=0")
    assert "That may change nothing" in answer("data=0.5", "forward=1.9")


def test_the_order_of_changes_does_not_matter(stepscope, waiting):
    changes = ["gpu=H100", "precision=bf16", "data=0.25"]
    assert whatif(stepscope, waiting, *changes) == whatif(stepscope, waiting, *reversed(changes))


def test_a_faster_card_leaves_the_wait_for_data(stepscope, waiting):
    assert 40 < step_after(stepscope, waiting, "gpu=H100") < 80
    assert step_after(stepscope, waiting, "gpu=T4") > 140


def test_a_finding_saves_what_whatif_predicts(stepscope, tmp_path):
    journal = Journal(tmp_path / "run", loader_workers=0, threads=1).facts(usable_cores=16, planned_steps=100_000)
    run = journal.repeat(30, {"data": 70, **PASSES}).save()
    shown = stepscope.json("show", run)
    finding = finding_of(shown, "input_bound")
    result = whatif(stepscope, run, *(f"{key}={value}" for key, value in finding["changes"].items()))
    assert finding["saving_s_per_step"] == pytest.approx([0.14 - step for step in reversed(result["range_s"])])
    assert shown["plan"][0]["finding"] == "input_bound"
    assert shown["plan"][0]["hours_left"] == pytest.approx(result["predicted_s"] * 99_970 / 3600)


def test_too_few_workers_set_the_pace(stepscope, tmp_path):
    journal = Journal(tmp_path / "run", loader_workers=0, threads=1).facts(usable_cores=16, data_cpu_share=0.0)
    run = journal.repeat(30, {"data": 400, **PASSES}).save()
    result = whatif(stepscope, run, "loader_workers=2")
    assert result["predicted_s"] == pytest.approx(0.2)
    assert result["limited_by"] == "the loader's workers"
    assert step_after(stepscope, run, "loader_workers=8") == pytest.approx(70, abs=1)


def test_a_backward_pass_that_waits_on_a_full_queue_shrinks_with_the_kernels(stepscope, tmp_path):
    journal = Journal(tmp_path / "run", device="cuda:0").gpus().repeat(30, {"forward": 2, "backward": 98})
    run = journal.sample_gpu(lambda _: {"utilisation_percent": 100}).save()
    result = whatif(stepscope, run, "precision=bf16")
    assert result["replayed_from"] == "phases"
    assert result["range_s"][0] < 0.03


def test_rates_measured_on_a_busy_cpu_do_not_make_bf16_slower(stepscope, tmp_path):
    def draw(trace, start):
        trace.operator("aten::mm", start + 1, 95, **{"Input Dims": [[2048, 2048]] * 2, "Input type": ["float"] * 2})

    # The run's own product reaches 180 GFLOP/s.
    journal = Journal(tmp_path / "run").facts(**{"matmul_flops.fp32": 1e10, "matmul_flops.bf16": 3e10})
    run = journal.repeat(20, {"forward": 100}).window(3, {"forward": 100}, draw).save()
    assert step_after(stepscope, run, "precision=bf16") == pytest.approx(100, abs=1)


def test_a_prediction_is_worded_as_one(stepscope, waiting):
    assert stepscope.run("whatif", waiting, "--change", "data=0").stdout.startswith("Predicted: about 60")


@pytest.mark.parametrize(
    ("change", "status", "reason"),
    [
        ("compiled=true", 1, "cannot be predicted"),
        ("grad_checkpointing=true", 1, "does not show the work that it lacks"),
        ("gpu=Abacus", 1, "not in the device table"),
        ("no_sync=true", 1, "one rank"),
        ("line:train.py:3=0", 1, "no time at train.py:3"),
        ("loader_worker=2", 2, "loader_workers"),
        ("data=-1", 2, "data"),
        ("data=nan", 2, "data"),
        ("batch_size", 2, "KEY=VALUE"),
    ],
)
def test_what_cannot_be_predicted_is_refused_with_the_reason(stepscope, waiting, change, status, reason):
    assert reason in " ".join(stepscope.run("whatif", waiting, "--change", change, status=status).stderr.split())
