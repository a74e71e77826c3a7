import pytest
from constructed import Journal

STEP = {"data": 10, "forward": 30, "backward": 55, "optimizer": 5}


def scaled(factor, phases=STEP):
    return {phase: time * factor for phase, time in phases.items()}


@pytest.fixture
def run(tmp_path):
    def make(name, phases=STEP, counts=None, **observed):
        Journal(tmp_path / name, **observed).repeat(30, phases, **(counts or {})).save()
        return name

    return make


def compare(stepscope, *runs):
    result = stepscope.json("compare", *runs)["runs"][0]
    assert sum(part["seconds"] for part in result["parts"]) + result["unexplained_s"] == pytest.approx(result["gap_s"])
    assert result["speedup_ci95"][0] < result["speedup"] < result["speedup_ci95"][1]
    return result


def test_a_larger_batch_with_a_longer_step_is_the_faster_run(stepscope, run):
    result = compare(
        stepscope, run("small", STEP, {"samples": 8}), run("large", scaled(2), {"samples": 32}, batch_size=32)
    )
    assert (result["basis"], result["verdict"], result["speedup"]) == ("sample", "faster", pytest.approx(2))
    assert result["settings_changed"] == ["batch_size"]
    assert sum(result["phase_delta_s"].values()) == pytest.approx(0.1)
    assert result["summary"].startswith(
        "large is 2.00x faster than small per sample. Batch size (8 to 32) accounts for"
    )


def test_real_tokens_are_the_basis_where_both_know_them(stepscope, run):
    short = run("short", STEP, {"samples": 8, "tokens": 100, "padded_tokens": 800})
    long = run("long", STEP, {"samples": 8, "tokens": 700, "padded_tokens": 800})
    assert (compare(stepscope, short, long)["basis"], compare(stepscope, short, long)["speedup"]) == (
        "token",
        pytest.approx(7),
    )
    assert compare(stepscope, short, run("uncounted"))["basis"] == "step"


def test_trainer_against_a_plain_loop_on_the_cpu(stepscope, run):
    counts = {"samples": 16, "tokens": 1600}
    trainer = run(
        "trainer",
        {"forward": 110, "backward": 220, "optimizer": 10},
        {**counts, "padded_tokens": 2048},
        device="cuda:0",
    )
    loop = run("loop", {"forward": 9500, "backward": 19000, "optimizer": 500}, {**counts, "padded_tokens": 8192})
    result = compare(stepscope, trainer, loop)
    factors = {part["setting"]: part["factor"] for part in result["parts"]}
    assert list(factors) == result["settings_changed"] == ["device", "padded_length"]
    assert 4 <= factors["padded_length"] < 5
    assert factors["device"] * factors["padded_length"] == pytest.approx(29 / 0.34)
    assert result["summary"].startswith("loop is 85.3x slower than trainer. Device (cuda:0 to cpu) accounts for")


def test_a_cause_too_small_for_the_gap_is_not_the_answer(stepscope, run):
    result = compare(
        stepscope, run("frozen", trainable_parameters=1000), run("full", scaled(85), trainable_parameters=10**8)
    )
    assert result["unexplained_s"] > 0.7 * result["gap_s"]
    assert "is too small a cause for this gap" in result["summary"]
    assert "is unexplained" in result["summary"]


def test_frozen_layers_explain_the_backward_pass(stepscope, run):
    frozen = run("frozen", {"data": 10, "forward": 30, "backward": 2, "optimizer": 0.1}, trainable_parameters=1000)
    result = compare(stepscope, run("full", trainable_parameters=10**8), frozen)
    assert {part["setting"] for part in result["parts"]} == {"trainable_parameters"}
    assert result["unexplained_s"] == pytest.approx(0, abs=1e-4)


def test_the_machine_is_blamed_only_on_evidence(stepscope, run, tmp_path):
    assert "machine" not in compare(stepscope, run("quiet"), run("noisy", scaled(1.5)))["summary"]
    for name, factor in (("new", 1), ("old", 1.5)):
        Journal(tmp_path / name).facts(**{"matmul_flops.fp32": 1e11 / factor}).repeat(30, scaled(factor)).save()
    assert compare(stepscope, "new", "old")["summary"].endswith("1.50x slower in old, which points to the machine.")
    summary = compare(stepscope, "quiet", run("waiting", {**STEP, "data": 60}))["summary"]
    assert summary.endswith("Waiting for data rose from 10.0 ms a step to 60.0 ms.")


def test_runs_that_were_meant_to_differ(stepscope, run, tmp_path):
    Journal(tmp_path / "half").facts(unread_flags="--fp16").repeat(30, scaled(0.99)).save()
    result = compare(stepscope, run("full"), "half")
    assert result["verdict"] == "no_clear_difference"
    assert result["summary"].endswith("In half, the script never read --fp16: it ran fp32 at batch 8 a device.")


@pytest.mark.parametrize(
    ("factor", "limit", "status"), [(1.2, 10, 3), (1.2, 25, 0), (0.8, 0, 0), (1.005, 0, 0), (1, -1, 2)]
)
def test_the_gate(stepscope, run, factor, limit, status):
    done = stepscope.run("compare", run("old"), run("new", scaled(factor)), "--fail-if-slower", limit, status=status)
    assert ("past the limit" in done.stderr) == (status == 3)
