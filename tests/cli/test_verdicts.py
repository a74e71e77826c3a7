"""What a verdict opens with, and when two runs are not comparable, from constructed runs."""

import json
import re

import pytest
from constructed import DATA, GEMM, GIB, Journal, Trace, finding_of, warnings_of

STEP = {"data": 1, "forward": 30, "backward": 64, "optimizer": 5}


def scaled(factor, phases=STEP):
    return {phase: time * factor for phase, time in phases.items()}


def compare(stepscope, *journals):
    return stepscope.json("compare", *(journal.save() for journal in journals))["runs"][0]


def under_load(journal, wait_share):
    journal.facts(usable_cores=1, core_wait_share=wait_share)
    for moment in range(0, int(journal.now), 200):
        journal.write("cpu_sample", time=journal.time(moment), run_cores=1 - wait_share, other_cores=wait_share)
    return journal


@pytest.fixture
def job(tmp_path):
    return lambda name="job", **observed: Journal(tmp_path / name, **observed)


@pytest.mark.parametrize(
    ("losses", "not_finite", "lead"),
    [
        ("ff" + "." * 18, 18, "divergence"),
        ("." * 20, 20, "divergence"),
        ("f..." + "f" * 15 + ".", 4, "healthy"),
        ("." * 20, None, "healthy"),
    ],
    ids=["diverged", "never finite", "overflows that recover", "never read"],
)
def test_a_loss_that_stopped_being_finite(stepscope, job, losses, not_finite, lead):
    journal = job().facts(**{"non_finite_loss_steps": not_finite} if not_finite else {})
    journal.facts(window_flops_per_step=sum(STEP.values()) * 5e7, **{"matmul_flops.fp32": 1e11})
    for mark in losses:
        journal.step(STEP, loss=1.0 if mark == "f" else None)
    shown = stepscope.json("show", journal.save())
    assert shown["verdict_lead"] == lead
    assert shown["verdict"].startswith("The loss stopped being finite") == (lead == "divergence")
    assert ("holds it back" in shown["verdict"]) == (lead == "healthy")
    assert ("finite" in compare(stepscope, job("other").repeat(20, STEP), journal)["summary"]) == (lead == "divergence")


@pytest.mark.parametrize(("steps", "opening"), [(12, "failed after 12 steps"), (0, "failed before its first step")])
def test_a_failure_comes_first(stepscope, job, steps, opening):
    crashed = job("crashed").repeat(steps, scaled(2)).save("failed")
    verdict = stepscope.json("show", crashed)["verdict"]
    assert verdict.startswith(f"The run {opening}")
    assert "holds it back" not in verdict
    pair = stepscope.json("compare", job().repeat(20, STEP).save(), crashed)["runs"][0]
    assert (pair["comparable"], pair["not_comparable_because"], pair["parts"]) == (False, "run_failed", [])
    assert pair["summary"].startswith(f"crashed {opening}")


@pytest.mark.parametrize(("data", "lead"), [(1, "unexplained"), (20, "unexplained"), (900, "finding")])
def test_a_small_cause_is_not_blamed_for_a_large_gap(stepscope, job, data, lead):
    journal = job().facts(window_flops_per_step=1e8, **{"matmul_flops.fp32": 1e11})
    journal.repeat(20, {"data": data, "forward": 90, "backward": 5})
    journal.write("site", phase="forward", file="train.py", line=7, function="my_loss", ns=1_500_000_000)
    shown = stepscope.json("show", journal.save())
    assert (shown["expected"]["pace"], shown["verdict_lead"]) == ("slower", lead)
    assert ("train.py:7 in my_loss()" in shown["verdict"]) == (lead == "unexplained")


def test_checkpointing_is_not_charged_for_a_slow_loss_function(stepscope, job):
    config = {"model_type": "gpt2", "n_layer": 2, "n_embd": 64, "n_head": 2, "vocab_size": 1000}
    journal = job(grad_checkpointing=True).facts(model_config=json.dumps(config), memory_bytes=16 * GIB)
    journal.facts(recomputed_activation_bytes=1 << 20, **{"matmul_flops.fp32": 1e11})
    journal.repeat(20, {"forward": 400, "backward": 800}, samples=8, padded_tokens=512, memory_bytes=GIB)
    shown = stepscope.json("show", journal.save())
    assert (shown["verdict_lead"], warnings_of(shown)) == ("unexplained", [])
    assert finding_of(shown, "grad_checkpointing")["saving_s_per_step"][1] < 0.05


@pytest.mark.parametrize(
    ("other", "comparable"),
    [
        ({"parameters": 3e8}, False),
        ({"parameters": 1.02e8}, True),
        ({"parameters": 1.2e8, "trainable_parameters": 2e7}, True),
        ({"parameters": 1e8, "device": "cuda:0", "precision": "bf16", "padded_length": 512}, True),
    ],
    ids=["another model", "another head", "adapters", "other settings"],
)
def test_the_same_model_stays_comparable(stepscope, job, other, comparable):
    base = job("base", parameters=1e8, padded_length=128).repeat(20, STEP)
    pair = compare(stepscope, base, job("other", **other).repeat(20, scaled(3)))
    assert (pair["comparable"], pair["speedup"]) == (comparable, pytest.approx(1 / 3))
    assert pair["summary"].startswith("other and base are not comparable, because their work differs") != comparable
    assert comparable or pair["parts"] == []


@pytest.mark.parametrize(("flops", "batch", "comparable"), [(4e9, 32, True), (4e9, 8, False), (1.3e9, 8, True)])
def test_without_parameters_the_arithmetic_tells_models_apart(stepscope, job, flops, batch, comparable):
    base = job("base").facts(window_flops_per_step=1e9).repeat(20, STEP)
    other = job("other", batch_size=batch).facts(window_flops_per_step=flops).repeat(20, scaled(3))
    assert compare(stepscope, base, other)["comparable"] == comparable


@pytest.mark.parametrize(("factor", "comparable"), [(1.27, False), (1, False), (85, True)])
def test_a_busy_machine_voids_only_a_gap_that_it_could_explain(stepscope, job, factor, comparable):
    loaded = under_load(job("loaded").repeat(30, scaled(factor)), 0.45)
    pair = compare(stepscope, job("quiet").repeat(30, STEP), loaded)
    assert pair["not_comparable_because"] == (None if comparable else "busy_machine")
    assert "machine was busy during loaded" in pair["summary"]
    assert ("Repeat it on a quiet machine" in pair["summary"]) != comparable


def test_a_phase_that_a_trace_does_not_mark_is_not_zero(stepscope, tmp_path):
    for name, wait in (("marked", 40), ("unmarked", 5)):
        trace = Trace()
        for number in range(8):
            start = number * (wait + 60)
            trace.step(number, start, wait + 60)
            if name == "marked":
                trace.mark(DATA, start, wait)
            trace.operator("aten::mm", start + wait, 50)
            trace.kernel(GEMM, start + wait + 1, 50, launched=start + wait + 0.5)
        trace.save(tmp_path / f"{name}.json")
    assert "data" in stepscope.json("show", "unmarked.json")["unmeasured_phases"]
    pair = stepscope.json("compare", "marked.json", "unmarked.json")["runs"][0]
    assert pair["phase_delta_s"]["data"] is None
    assert "for data" not in pair["summary"]
    assert re.search(r"Data +40.0 ms +not measured", stepscope.run("compare", "marked.json", "unmarked.json").stdout)


def test_a_phase_that_changed_within_a_noisy_total(stepscope, job):
    journals = [job("before"), job("after")]
    for journal, data in zip(journals, (8, 2)):
        for step in range(30):
            journal.step({**STEP, "data": data, "backward": 50 + 10 * (step // 4 % 4)})
    pair = compare(stepscope, *journals)
    assert (pair["verdict"], pair["changed_phases"]) == ("no_clear_difference", ["data"])
    assert "the data phase clearly fell, from 8.00 ms a step to 2.00 ms" in pair["summary"]


def test_one_shift_of_level_does_not_hide_a_large_change(stepscope, job):
    old, new = (
        job(name).repeat(19, scaled(by)).repeat(16, scaled(1.3 * by)) for name, by in (("old", 1.66), ("new", 1))
    )
    low, high = compare(stepscope, old, new)["speedup_ci95"]
    assert 1.2 < low < 1.66 < high < 2.3


@pytest.mark.parametrize(("stalls", "verdict"), [(range(5, 43, 5), "slower"), ([20], "no_clear_difference")])
def test_stalls_count_where_they_recur(stepscope, job, stalls, verdict):
    stalling = job("stalling")
    for step in range(43):
        stalling.step({**STEP, "checkpoint": 200} if step in stalls else STEP)
    assert compare(stepscope, job("even").repeat(43, STEP), stalling)["verdict"] == verdict


def test_the_estimate_gives_a_total_for_any_stated_number_of_steps(stepscope):
    flags = ["estimate", "--model", "bert", "--gpu", "T4"]
    assert "30 steps take" in stepscope.json(*flags, "--steps", 30)["summary"]
    assert "steps take" not in stepscope.json(*flags)["summary"]
