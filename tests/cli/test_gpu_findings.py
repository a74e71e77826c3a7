"""Causes that need a GPU or a TPU to show, from constructed runs."""

import contextlib
import re
import sqlite3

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
    assert finding["changes"] == {"precision": "bf16"}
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


def test_work_that_only_feeds_syncs_may_go_with_them(stepscope, gpu_run):
    def draw(trace, start):
        trace.kernel(BF16_GEMM, start + 0.1, 20, launched=start)
        for part in range(80):
            trace.kernel("reduce_kernel", start + 20.15 + part, 0.25, launched=start + 20.1 + part)
            trace.add("cuda_runtime", "cudaStreamSynchronize", start + 20.11 + part, 0.3)

    shown = stepscope.json("show", gpu_run({"forward": 5, "backward": 15, "other": 80}, draw).save())
    low, high = finding_of(shown, "host_sync")["saving_s_per_step"]
    assert low < 0.03 < 0.05 < high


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
        return {"utilisation_percent": 99, "sm_clock_mhz": clock if moment > 100 else 1410, "throttle_reasons": reasons}

    assert warnings_of(stepscope.json("show", gpu_run().sample_gpu(sample).save())) == warnings


def test_memory(stepscope, gpu_run):
    assert warnings_of(stepscope.json("show", gpu_run(memory=39.8).save())) == ["memory_pressure"]


def once(odd, usual):
    return lambda moment: {**usual, **odd} if moment == 1000 else usual


@pytest.mark.parametrize(
    ("odd", "usual"),
    [
        ({"throttle_reasons": 0x8}, {"throttle_reasons": 0x4}),
        ({"throttle_reasons": 0x40, "sm_clock_mhz": 210}, {"throttle_reasons": 0}),
        ({"sm_clock_mhz": 1980}, {}),
        ({"memory_bytes": 40 * GIB}, {"memory_bytes": 22 * GIB}),
        ({"other_processes": 1}, {"other_processes": 0}),
    ],
)
def test_one_odd_sample_is_no_verdict(stepscope, gpu_run, odd, usual):
    journal = gpu_run().sample_gpu(once(odd, {"utilisation_percent": 99, "sm_clock_mhz": 1400, **usual}))
    assert stepscope.json("show", journal.save())["findings"] == []


def test_memory_that_is_only_cached_is_no_warning(stepscope, gpu_run):
    journal = gpu_run().sample_gpu(lambda _: {"memory_bytes": int(39.8 * GIB)})
    assert warnings_of(stepscope.json("show", journal.save())) == []


@pytest.mark.parametrize(
    ("dropped_gib", "in_use_gib", "longest", "fix"),
    [
        (20, 6, 128, "Turn checkpointing off"),
        (40, 6, 128, "up to 70% of"),
        (20, 26, 128, "up to 50% of"),
        (20, 6, 256, "up to 20% of"),
        (400, 6, 128, None),
        (None, 6, 128, None),
    ],
)
def test_checkpointing_goes_only_where_it_fits(stepscope, gpu_run, dropped_gib, in_use_gib, longest, fix):
    journal = gpu_run(memory=5, grad_checkpointing=True)
    journal.step(STEP, shape="8x128").step(STEP, shape=f"8x64,8x{longest}").repeat(80, STEP, shape="8x128")
    journal.sample_gpu(lambda _: {"memory_bytes": in_use_gib * GIB})
    if dropped_gib:
        journal.facts(recomputed_activation_bytes=dropped_gib * GIB, recomputed_activation_step=23)
    shown = stepscope.json("show", journal.save())
    assert warnings_of(shown) == ["grad_checkpointing"] * (fix == "Turn checkpointing off")
    assert fix in finding_of(shown, "grad_checkpointing")["fix"] if fix else shown["findings"] == []
    assert ("grad_checkpointing" in [rule["id"] for rule in shown["not_judged"]]) == (dropped_gib is None)


@pytest.mark.parametrize(
    ("memory", "parameters", "fix"),
    [(10, 1e8, "in float32. fp32 needs more memory.$"), (30, 1e8, "Halve the batch"), (30, 7e9, "does not fit")],
)
def test_advice_to_use_fp32_allows_for_memory(stepscope, gpu_run, memory, parameters, fix):
    journal = gpu_run(name="Tesla P40", memory=memory, parameters=parameters)
    assert re.search(fix, finding_of(stepscope.json("show", journal.save()), "slow_precision")["fix"])


def test_a_p100_gains_nothing_from_fp16(stepscope, gpu_run):
    assert stepscope.json("show", gpu_run(name="Tesla P100-PCIE-16GB", precision="fp32").save())["findings"] == []


@pytest.mark.parametrize(
    ("before", "during", "warnings", "is_judged"),
    [
        (None, 45, ["busy_machine"], True),
        (100, 0, [], True),
        (100, None, ["busy_machine"], True),
        (0, None, [], True),
        (None, None, [], False),
    ],
)
def test_a_shared_gpu(stepscope, tmp_path, before, during, warnings, is_judged):
    journal = Journal(tmp_path / "job", device="cuda:0", precision="bf16").gpus().facts(usable_cores=8)
    journal.now = 2000
    journal.repeat(20, STEP)
    journal.sample_gpu(lambda moment: {"utilisation_percent": before if moment < 2000 else 100, "other_processes": 1})
    for moment in (2500, 3000, 3500):
        journal.write("cpu_sample", time=journal.time(moment), run_cores=1, other_cores=0)
    if during is not None:
        journal.facts(**{"others_utilisation_percent.GPU-0": during})
    shown = stepscope.json("show", journal.save())
    assert warnings_of(shown) == warnings
    assert ("busy_machine" not in [rule["id"] for rule in shown["not_judged"]]) == is_judged


@pytest.mark.parametrize(("visible", "is_idle"), [("0", True), ("GPU-0", True), ("1", False), (None, True)])
def test_a_hidden_gpu_is_neither_idle_nor_taken(stepscope, tmp_path, visible, is_idle):
    journal = Journal(tmp_path / "job").gpus(3, used=0).repeat(20, STEP).facts(accelerators_visible=1)
    journal.sample_gpu(lambda _: {"utilisation_percent": 90}, gpu=1)
    if visible:
        journal.facts(visible_gpus=visible)
    assert warnings_of(stepscope.json("show", journal.save())) == ["idle_accelerator"] * is_idle


def test_a_gpu_without_room_for_another_rank_is_not_idle(stepscope, gpu_run):
    journal = gpu_run(gpus=2).sample_gpu(lambda _: {"utilisation_percent": 0, "memory_bytes": 30 * GIB}, gpu=1)
    assert stepscope.json("show", journal.save())["findings"] == []


@pytest.mark.parametrize(
    ("parameters", "resident_gib", "fix"),
    [(1e8, 4, "is true.$"), (1e8, 60, "Start with a smaller batch"), (7e9, 120, "^The model does not fit")],
)
def test_advice_to_use_the_gpu_allows_for_its_memory(stepscope, tmp_path, parameters, resident_gib, fix):
    journal = Journal(tmp_path / "job", parameters=parameters, optimizer="AdamW").gpus(used=0)
    shown = stepscope.json("show", journal.repeat(20, STEP, memory_bytes=resident_gib * GIB).save())
    assert re.search(fix, finding_of(shown, "idle_accelerator")["fix"])


def test_a_mig_slice_that_cuda_names_by_its_card(stepscope, tmp_path):
    name = "NVIDIA A100-SXM4-40GB MIG 3g.20gb"
    sampler = Journal(tmp_path / "job", rank=1)
    for uuid, memory in (("MIG-a", (9, 9)), ("MIG-b", (0, 5))):
        sampler.write("device", kind="cuda", name=name, uuid=uuid)
        for moment, gib in enumerate(memory):
            sampler.write("gpu_sample", time=sampler.time(moment), uuid=uuid, memory_bytes=gib * GIB)
    sampler.save()
    journal = Journal(tmp_path / "job", device="cuda:0").repeat(20, STEP)
    journal.write("device", kind="cuda", name=name, index=0, uuid="GPU-card", used=True)
    stepscope.run("import", journal.save(), "-o", "run.stepscope")
    with contextlib.closing(sqlite3.connect(tmp_path / "run.stepscope")) as run:
        assert run.execute("SELECT uuid, used FROM devices").fetchall() == [("MIG-a", 0), ("MIG-b", 1)]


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
    assert recompiling["changes"] == {"padding": "max"}
    assert recompiling["saving_hours"] == pytest.approx([87, 87], rel=0.1)
    assert idle["summary"] == "Only 1 of 8 TPU cores is in use."
    assert "torch_xla.launch" in idle["fix"]
    assert "num_cores" not in idle["fix"]
