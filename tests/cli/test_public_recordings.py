import json

import pytest
from constructed import RECORDINGS, finding_of, needs_recordings, notes_of, warnings_of

pytestmark = needs_recordings
EXPECTED = json.loads((RECORDINGS / "expected.json").read_text())["files"] if RECORDINGS.exists() else {}


def kineto(name):
    return RECORDINGS / "kineto" / f"{name}.json.gz"


def microseconds(seconds):
    return pytest.approx(seconds * 1e6, abs=0.002)


@pytest.mark.parametrize("file", sorted(EXPECTED))
def test_a_saved_import_gives_the_reference_figures(stepscope, file):
    expected = EXPECTED[file]
    stepscope.run("import", RECORDINGS / file, "--name", "run")
    shown = stepscope.json("show", "run")

    marked = [] if shown["steps"]["inferred"] else shown["steps"]["durations_s"]
    assert [microseconds(duration) for duration in marked] == [step["cpu_us"] for step in expected["steps"]]
    assert sorted({device["name"] for device in shown["devices"]}) == expected["device_names"]
    if expected["kernel_count"] == 0:
        assert shown["gpu"] is None
        return
    assert shown["gpu"]["kernel_count"] == expected["kernel_count"]
    assert microseconds(shown["gpu"]["kernel_time_s"]) == expected["kernel_total_us"]
    assert microseconds(shown["gpu"]["busy_s"]) == expected["gpu_busy_us"]
    assert microseconds(shown["gpu"]["span_s"]) == expected["gpu_span_us"]
    assert [(kernel["name"], kernel["count"], microseconds(kernel["time_s"])) for kernel in shown["kernels"][:5]] == [
        (kernel["name"], kernel["count"], kernel["total_us"]) for kernel in expected["top_kernels"]
    ]
    assert sum(copy["count"] for copy in shown["copies"]) == expected["memcpy_count"] + expected["memset_count"]
    if marked:
        assert sum(shown["phases_s"].values()) == pytest.approx(shown["steps"]["mean_s"])


def test_resnet_without_workers_waits_for_data(stepscope):
    shown = stepscope.json("show", kineto("resnet50_v100_workers0"))
    assert warnings_of(shown)[0] == "input_bound"
    assert shown["phases_s"]["data"] == pytest.approx(0.069, abs=0.001)
    assert shown["gpu"]["busy_share"] == pytest.approx(0.606, abs=0.001)
    # Workers gained 35 ms a step on average and 50 ms typically, not the whole wait.
    low, high = finding_of(shown, "input_bound")["saving_s_per_step"]
    assert low <= 0.035 < 0.050 <= high < 0.065
    assert "waiting for data" in shown["verdict"]


def test_resnet_with_workers_is_faster_because_of_them(stepscope):
    shown = stepscope.json("show", kineto("resnet50_v100_workers4"))
    assert "input_bound" not in [finding["id"] for finding in shown["findings"]]
    assert shown["gpu"]["busy_share"] == pytest.approx(0.767, abs=0.001)
    run = stepscope.json("compare", kineto("resnet50_v100_workers0"), kineto("resnet50_v100_workers4"))["runs"][0]
    assert (run["verdict"], round(run["speedup"], 2)) == ("faster", 1.25)
    assert run["phase_delta_s"]["data"] == pytest.approx(-0.068, abs=0.001)
    assert "Waiting for data fell from 69.3 ms a step to 1.42 ms" in run["summary"]
    assert "kernel time is unchanged" in run["summary"]


def test_small_bert_is_launch_bound_and_qwen_is_not(stepscope):
    assert warnings_of(stepscope.json("show", kineto("hf_bert_small_h100_forward"))) == ["launch_bound"]
    assert warnings_of(stepscope.json("show", kineto("hf_qwen05b_h100_forward"))) == []


def test_the_gradient_hook_made_no_clear_difference(stepscope):
    runs = stepscope.json("compare", kineto("gpt_h100_gradhook_before"), kineto("gpt_h100_gradhook_after"))["runs"]
    assert runs[0]["verdict"] == "no_clear_difference"


def test_eight_ranks_are_one_run_with_a_rank_that_others_wait_for(stepscope):
    shown = stepscope.json("show", RECORDINGS / "kineto/gpt_h100_8ranks")
    ranks = [EXPECTED[f"kineto/gpt_h100_8ranks/rank{rank}.json.gz"] for rank in range(8)]
    assert shown["ranks"] == len(shown["per_device"]) == 8
    assert shown["gpu"]["kernel_count"] == sum(rank["kernel_count"] for rank in ranks)
    assert shown["settings"]["precision"]["observed"] == "bf16"
    for figures, device, rank in zip(shown["per_rank"], shown["per_device"], ranks):
        busy = sum(step["gpu_busy_in_window_us"] for step in rank["steps"]) / rank["step_count"]
        assert microseconds(figures["gpu_busy_s_per_step"]) == busy
        assert device["busy_share"] == pytest.approx(rank["gpu_busy_us"] / rank["gpu_span_us"])
    assert finding_of(shown, "straggler_rank")["summary"].startswith("Rank 1 ")


def test_a_trace_without_markers_gets_steps_from_its_optimizer(stepscope):
    shown = stepscope.json("show", kineto("resnet18_mi300x_no_steps"))
    assert (shown["steps"]["count"], shown["steps"]["inferred"]) == (5, True)
    # Its time goes to hipFree, and not to launches.
    assert warnings_of(shown) == ["memory_pressure"]


def test_a_host_that_runs_ahead_is_pointed_out(stepscope):
    assert "host_ahead" in notes_of(stepscope.json("show", kineto("cnn_v100_ns_timestamps")))
    assert "host_ahead" not in notes_of(stepscope.json("show", kineto("resnet50_v100_workers4")))


@pytest.mark.parametrize(
    ("file", "steps", "runtime"),
    [
        ("qlora_2023_runtime", 10000, 38738.2786),
        ("metamath_2024_runtime", 128, 73.5833),
        ("mt5_2023_checkpoint", 7000, None),
        ("grpo_2025_checkpoint", 1134, None),
    ],
)
def test_trainer_states(stepscope, file, steps, runtime):
    shown = stepscope.json("show", RECORDINGS / "trainer_state" / f"{file}.json")["steps"]
    assert (shown["count"], shown["mean_s"]) == (steps, runtime and pytest.approx(runtime / steps))


@pytest.mark.parametrize(
    ("file", "gpus", "lowest", "highest"),
    [
        ("gpt_4xh100_header_units", 4, 0.9, 1),
        ("nanogpt_8gpu_custom_header_nounits", 8, 0.9, 1),
        ("1gpu_noheader_units", 1, 0, 0.2),
    ],
)
def test_gpu_logs(stepscope, file, gpus, lowest, highest):
    shown = stepscope.json("show", RECORDINGS / "nvidia_smi" / f"{file}.csv")
    assert len(shown["per_device"]) == gpus
    assert lowest < shown["sawtooth"]["mean"] < highest
    assert "malformed_rows" not in notes_of(shown)


def test_a_tpu_trace_counts_each_operation_once(stepscope):
    shown = stepscope.json("show", RECORDINGS / "xla/jax_tpu_inference.trace.json.gz")
    assert shown["settings"]["device"]["observed"] == "xla"
    assert shown["gpu"]["kernel_time_s"] == pytest.approx(shown["gpu"]["busy_s"], rel=0.01)
