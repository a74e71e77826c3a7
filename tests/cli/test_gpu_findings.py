"""Causes that need a GPU or a TPU to show, from constructed runs."""

import pytest
from constructed import BF16_GEMM, GEMM, GIB, Journal, finding_of, warnings_of

STEP = {"data": 1, "forward": 30, "backward": 64, "optimizer": 5}


def busy(trace, start, name=BF16_GEMM):
    trace.kernel(name, start, 33, launched=start + 1)
    trace.kernel(name, start + 33, 66, launched=start + 31)


@pytest.fixture
def gpu_run(tmp_path):
    def make(phases=STEP, draw=busy, rank=0, gpus=1, used=1, name="NVIDIA A100-SXM4-40GB", memory=20, **observed):
        journal = Journal(tmp_path / "job", rank, **{"device": "cuda:0", "precision": "bf16", **observed})
        journal.gpus(gpus, used, name).repeat(20, phases, samples=8, memory_bytes=int(memory * GIB))
        return journal.window(3, phases, draw, samples=8)

    return make


def test_a_healthy_run_gets_no_warning_and_unmeasured_rules_abstain(stepscope, gpu_run):
    shown = stepscope.json("show", gpu_run().save())
    assert shown["findings"] == []
    reasons = {rule["id"]: rule["reason"] for rule in shown["not_judged"]}
    assert "Record" in reasons["throttling"]


def test_a_data_wait_that_the_gpus_backlog_hides_is_no_finding(stepscope, gpu_run):
    assert warnings_of(stepscope.json("show", gpu_run({"data": 40, "forward": 20, "backward": 40}).save())) == []


def test_fp32_on_tensor_cores(stepscope, gpu_run):
    journal = gpu_run(draw=lambda trace, start: busy(trace, start, GEMM), precision="fp32")
    shown = stepscope.json("show", journal.facts(framework="trainer", planned_steps=36000).save())
    assert warnings_of(shown) == ["slow_precision"]
    finding = shown["findings"][0]
    assert "TrainingArguments(bf16=True)" in finding["fix"]
    assert finding["saving_hours"] == pytest.approx([10 * saving for saving in finding["saving_s_per_step"]])


@pytest.mark.parametrize(
    ("name", "precision", "advice"),
    [("Tesla T4", "fp32", "float16"), ("Tesla T4", "bf16", "float16"), ("Tesla P40", "fp16", "float32")],
)
def test_the_precision_advised_is_one_that_the_card_has(stepscope, gpu_run, name, precision, advice):
    fix = finding_of(stepscope.json("show", gpu_run(name=name, precision=precision).save()), "slow_precision")["fix"]
    assert advice in fix
    assert "bfloat16" not in fix


def tiny_kernels(trace, start):
    for index in range(200):
        trace.kernel("add", start + index / 2 + 0.01, 0.01, launched=start + index / 2)


def test_launch_bound_unless_launches_block(stepscope, gpu_run):
    assert warnings_of(stepscope.json("show", gpu_run(draw=tiny_kernels).save())) == ["launch_bound"]
    shown = stepscope.json("show", gpu_run(draw=tiny_kernels, launch_blocking=True).save())
    assert warnings_of(shown) == ["debug_mode"]
    assert finding_of(shown, "launch_bound")["explained_by"] == "debug_mode"


def test_idle_time_that_only_the_profiler_causes_is_no_finding(stepscope, tmp_path):
    journal = (
        Journal(tmp_path / "job", device="cuda:0", precision="bf16").gpus().repeat(20, {"forward": 1, "backward": 1.05})
    )
    assert warnings_of(stepscope.json("show", journal.window(3, STEP, tiny_kernels).save())) == []


@pytest.mark.parametrize(("work", "warnings"), [(12, ["host_sync"]), (19.8, [])])
def test_a_sync_costs_only_the_idle_time_after_it(stepscope, gpu_run, work, warnings):
    def draw(trace, start):
        for part in range(5):
            trace.kernel(BF16_GEMM, start + 20 * part, work, launched=start + 20 * part)
            trace.add("cuda_runtime", "cudaStreamSynchronize", start + 20 * part + 1, work - 1)

    shown = stepscope.json("show", gpu_run(draw=draw).save())
    assert warnings_of(shown) == warnings
    assert shown["gpu"]["idle_s_per_step"]["sync"] == pytest.approx(5 * (20 - work) / 1000)


@pytest.mark.parametrize(("work", "first"), [((60, 60), "communication_bound"), ((55, 95), "straggler_rank")])
def test_ranks_that_wait_in_collectives(stepscope, gpu_run, work, first):
    for rank, compute in enumerate(work):

        def draw(trace, start, compute=compute):
            trace.kernel(BF16_GEMM, start, compute, launched=start + 1)
            trace.kernel("ncclDevKernel_AllReduce", start + compute, 100 - compute, launched=start + 50, stream=9)

        folder = gpu_run(draw=draw, rank=rank, gpus=2, used=2, world_size=2).save()
    shown = stepscope.json("show", folder)
    assert warnings_of(shown) == [first]
    assert ("Rank 1 keeps" in shown["verdict"]) == (first == "straggler_rank")


@pytest.mark.parametrize(
    ("reasons", "clock", "warnings"), [(0x40, 900, ["throttling"]), (0x4, 1340, []), (0x1, 900, [])]
)
def test_throttling(stepscope, gpu_run, reasons, clock, warnings):
    def sample(moment):
        return {"utilisation_percent": 99, "sm_clock_mhz": clock if moment else 1410, "throttle_reasons": reasons}

    assert warnings_of(stepscope.json("show", gpu_run().sample_gpu(sample).save())) == warnings


def test_memory(stepscope, gpu_run):
    assert warnings_of(stepscope.json("show", gpu_run(memory=39.8).save())) == ["memory_pressure"]
    assert warnings_of(stepscope.json("show", gpu_run(memory=5, grad_checkpointing=True).save())) == [
        "grad_checkpointing"
    ]
    assert warnings_of(stepscope.json("show", gpu_run(memory=30, grad_checkpointing=True).save())) == []


def test_a_shared_gpu(stepscope, gpu_run):
    journal = gpu_run().sample_gpu(lambda _: {"utilisation_percent": 100, "other_processes": 1})
    assert warnings_of(stepscope.json("show", journal.save())) == ["busy_machine"]


@pytest.mark.parametrize(("other_gpu", "warnings"), [(0, ["idle_accelerator"]), (80, [])])
def test_a_second_gpu_is_idle_only_if_nobody_uses_it(stepscope, gpu_run, other_gpu, warnings):
    journal = gpu_run(gpus=2).sample_gpu(lambda _: {"utilisation_percent": other_gpu}, gpu=1)
    assert warnings_of(stepscope.json("show", journal.save())) == warnings


def test_training_on_the_cpu_beside_a_gpu(stepscope, tmp_path):
    shown = stepscope.json("show", Journal(tmp_path / "job").gpus(used=0).repeat(20, STEP).save())
    assert shown["verdict"].startswith("Training ran on the CPU while 1 GPU stood idle.")


def test_a_cpu_run_and_a_gpu_run_that_both_ran_on_the_gpu(stepscope, tmp_path):
    for device in ("cpu", "cuda"):
        journal = Journal(tmp_path / device, device="cuda:0").gpus().facts(framework="trainer")
        journal.request("device", device, f'.to("{device}") at train.py:9').repeat(20, STEP).save()
    run = stepscope.json("compare", "cpu", "cuda")["runs"][0]
    assert (run["verdict"], run["settings_changed"]) == ("no_clear_difference", [])
    assert run["summary"].endswith(
        "Both ran on the same device, cuda:0. In cpu, the script asked for cpu but ran on cuda:0, because Trainer "
        "moves the model to the device that it picks. Force the CPU with TrainingArguments(use_cpu=True)."
    )


def test_unread_flags_and_a_sawtooth_on_eight_gpus(stepscope, gpu_run):
    def draw(trace, start):
        for device in range(8):
            trace.kernel(GEMM, start + 45, 50, launched=start + 41, device=device)

    settings = {"precision": "fp32", "batch_size": 32, "devices_used": 8, "data_parallel": True}
    journal = gpu_run({"data": 40, "forward": 25, "backward": 35}, draw, gpus=8, used=8, **settings)
    shown = stepscope.json("show", journal.facts(unread_flags="--fp16 --per-device-train-batch-size 256").save())
    assert shown["verdict"].startswith(
        "The script never read --fp16 and --per-device-train-batch-size 256: it ran fp32 at batch 32 a device."
    )
    assert "their idle time is 80% waiting for data" in shown["verdict"]
    assert warnings_of(shown)[:2] == ["setting_not_applied", "input_bound"]
    assert finding_of(shown, "slow_precision")["explained_by"] == "setting_not_applied"


def test_dips_in_sampled_utilisation_get_their_cause_without_kernels(stepscope, tmp_path):
    journal = Journal(tmp_path / "job", device="cuda:0", precision="bf16").gpus()
    journal.repeat(20, {"forward": 1000, "backward": 2000, "checkpoint": 1000})
    journal.sample_gpu(lambda moment: {"utilisation_percent": 0 if (moment - 1) % 4000 >= 3000 else 100}, every=200)
    shown = stepscope.json("show", journal.save())
    assert warnings_of(shown) == ["checkpoint_stall"]
    assert shown["sawtooth"]["period_s"] == pytest.approx(4)
    assert shown["verdict"].endswith("its idle time is 100% during saves.")


def test_a_tpu_that_recompiles_for_each_length(stepscope, tmp_path):
    journal = Journal(tmp_path / "job", device="xla").facts(accelerators_visible=8, planned_steps=16000)
    for length in range(100, 130):
        journal.step(
            {"forward": 100, "compile": 19_700, "other": 450},
            compiles=1,
            shape=f"8x{length}",
            samples=8,
            padded_tokens=8 * length,
        )
    shown = stepscope.json("show", journal.save())
    assert warnings_of(shown) == ["recompilation", "idle_accelerator"]
    recompiling, idle = shown["findings"][:2]
    assert recompiling["summary"].startswith("Each new input length recompiles the model")
    assert recompiling["fix"].startswith("Pad to fixed lengths")
    assert recompiling["saving_hours"][0] < 87 < recompiling["saving_hours"][1]
    assert idle["summary"] == "Only 1 of 8 TPU cores is in use."
