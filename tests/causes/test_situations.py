"""Questions that users bring, answered from real recordings: the saved ones, and fresh ones in the full check."""

import pytest
from cause_cases import ASKING_FOR_CPU, ASKING_FOR_FP16, ASKING_FOR_GPU, ON_XLA, WITH_LOOP, WITH_TRAINER


@pytest.fixture(params=["saved", pytest.param("fresh", marks=pytest.mark.full)])
def run_of(request, analyst):
    return analyst.record if request.param == "fresh" else lambda script: script.saved_run


def test_a_plain_loop_is_far_slower_than_trainer(analyst, run_of):
    comparison = analyst.compare(run_of(WITH_TRAINER), run_of(WITH_LOOP))
    assert comparison["verdict"] == "slower"
    assert comparison["settings_changed"] == ["padded_length", "fused_optimizer", "grad_clipping"]
    assert "per real token. Padded length (32 to 256) accounts for" in comparison["summary"]
    assert "clipping" not in comparison["summary"]
    assert comparison["parts"][0]["seconds"] > 0.6 * comparison["gap_s"]


def test_a_cpu_run_and_a_gpu_run_take_the_same_time(analyst, run_of):
    comparison = analyst.compare(run_of(ASKING_FOR_CPU), run_of(ASKING_FOR_GPU))
    assert comparison["settings_changed"] == []
    assert "Both ran on the same device, cpu." in comparison["summary"]
    assert "asked for cuda but ran on cpu, because PyTorch sees no GPU." in comparison["summary"]


def test_fp16_and_a_larger_batch_change_nothing(analyst, run_of):
    finding = analyst.show(run_of(ASKING_FOR_FP16))["findings"][0]
    assert finding["id"] == "setting_not_applied"
    assert finding["summary"] == (
        "The script never read --fp16 True and --train-batch-size 256: it ran fp32 at batch 32 a device."
    )


def test_training_on_xla_heads_for_days(analyst):
    recompiling, idle = analyst.show(ON_XLA.slow.saved_run)["findings"]
    assert recompiling["summary"].startswith("Each new input length recompiles the model")
    assert recompiling["changes"] == {"padding": "max"}
    assert idle["changes"] == {"world_size": 8}
    assert [finding["id"] for finding in analyst.show(ON_XLA.repaired.saved_run)["findings"]] == ["idle_accelerator"]


def test_trainers_own_overhead_is_no_warning(analyst):
    for script in (WITH_TRAINER, ASKING_FOR_CPU):
        assert {finding["severity"] for finding in analyst.show(script.saved_run)["findings"]} <= {"hint"}
