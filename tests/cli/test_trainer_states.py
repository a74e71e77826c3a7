"""Trainer's figures mean other things after a resume or an early stop. The states follow its arithmetic."""

import json

import pytest
from constructed import notes_of


def state(last=1000, planned=1000, resume=0, every=100, evaluation=600.0, loss=lambda step: 50 / (step + 50)):
    """1 s a step at batch 8, and an evaluation after each 200 steps."""
    history, since = [], 0
    for step in range(1, last + 1):
        if step % every == 0:
            since = resume if since < resume < step else since
            mean = sum(map(loss, range(since + 1, step + 1))) / (step - since)
            history.append({"loss": round(mean, 4), "step": step})
            since = step
        if step % 200 == 0 and evaluation:
            history.append({"eval_runtime": evaluation, "step": step})
    runtime = (last - resume + evaluation * (last // 200 - resume // 200)) or 0.004
    summary = {
        "step": last,
        "train_loss": sum(map(loss, range(resume + 1, last + 1))) / last,
        "train_runtime": runtime,
        "train_samples_per_second": round(8 * planned / runtime, 3),
        "train_steps_per_second": round(planned / runtime, 3),
    }
    return {"global_step": last, "log_history": [*history, summary], "max_steps": planned}


@pytest.fixture
def show(stepscope, tmp_path):
    def shown(content):
        (tmp_path / "trainer_state.json").write_text(json.dumps(content, indent=1))
        return stepscope.json("show", "trainer_state.json")

    return shown


@pytest.mark.parametrize(
    ("options", "steps", "mean"),
    [
        ({}, 1000, 4),
        ({"resume": 600}, 400, 4),
        ({"resume": 600, "evaluation": 0}, 400, 1),
        ({"resume": 650, "evaluation": 0}, 350, 1),
        ({"resume": 600, "evaluation": 0, "every": 1}, 400, 1),
        ({"last": 1040, "planned": 1040, "evaluation": 0}, 1040, 1),
        ({"last": 1040, "planned": 1040, "resume": 500, "evaluation": 0}, 540, 1),
        ({"last": 600, "planned": 6000}, 600, 4),
        ({"last": 600, "planned": 6000, "resume": 200}, 400, 4),
        ({"evaluation": 0, "loss": lambda step: (-1) ** (step // 100) / 1000}, 1000, 1),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else None,
)
def test_the_runtime_is_divided_by_the_steps_that_it_covers(show, options, steps, mean):
    shown = show(state(**options))
    assert (shown["steps"]["count"], shown["steps"]["mean_s"]) == (steps, pytest.approx(mean))
    assert shown["throughput"]["samples_per_s"] == pytest.approx(8 / mean, rel=0.001)
    assert ("resumed" in notes_of(shown)) == ("resume" in options)
    if mean == 4:
        (finding,) = shown["findings"]
        assert "75%" in finding["summary"]
        assert finding["saving_hours"][1] * 3600 < steps * mean


@pytest.mark.parametrize("options", [{"resume": 1000}, {"resume": 600, "loss": lambda step: 0}], ids=["end", "no loss"])
def test_a_runtime_too_short_for_the_log_gives_no_speed(show, options):
    shown = show(state(**options))
    assert (shown["steps"]["mean_s"], shown["throughput"]["samples_per_s"], shown["findings"]) == (None, None, [])
    assert "no_runtime" in notes_of(shown)


def test_evaluation_after_training_is_no_part_of_it(show):
    content = state(evaluation=0)
    content["log_history"].append({"eval_runtime": 500.0, "step": 1000})
    assert show(content)["findings"] == []
    results = show({**content["log_history"][-2], "eval_runtime": 500.0})
    assert (results["steps"]["mean_s"], results["findings"]) == (1, [])
    assert "resume_unknown" in notes_of(results)


def test_a_state_pasted_with_its_fence_reads_the_same(stepscope):
    stepscope.run("import", "-", stdin=f"```json\n{json.dumps(state(resume=600), indent=1)}\n```\n")
    assert stepscope.json("show", "pasted")["steps"]["mean_s"] == 4


def test_results_alone_show_an_early_stop_by_their_epoch(show):
    rates = {"train_runtime": 500.0, "train_samples_per_second": 80.0, "train_steps_per_second": 10.0}
    shown = show({"epoch": 2.0, "train_samples": 4000, **rates})
    assert (shown["steps"]["count"], shown["throughput"]["samples_per_s"]) == (1000, 16)
    assert "rounded_rate" in notes_of(show({"train_runtime": 9000.0, "train_steps_per_second": 0.004}))


def test_a_loss_that_is_no_longer_finite_is_said(show):
    shown = show(state(loss=lambda step: 1 if step < 500 else float("nan")))
    assert "stopped being finite" in shown["verdict"]
    assert shown["steps"]["mean_s"] == 4


def test_a_runtime_in_every_record_is_no_end(show):
    clocks = {100: 100, 200: 200, 300: 300, 400: 100, 500: 200}  # Resumed at step 300.
    history = [
        {"loss": 1, "step": step, "train_runtime": clock, "num_input_tokens_seen": 9 * step}
        for step, clock in clocks.items()
    ]
    shown = show({"global_step": 900, "log_history": history, "max_steps": 2000})
    assert (shown["status"], shown["steps"]["count"], shown["steps"]["mean_s"]) == ("interrupted", 900, 1)
