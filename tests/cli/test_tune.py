"""`stepscope tune` on unchanged scripts."""

import json
import shlex
import signal
import sys
from pathlib import Path

import pytest

COMMAND = ("--", sys.executable, Path(__file__).parent / "scripts" / "tunable.py")


def tune(stepscope, *flags, **variables):
    return json.loads(stepscope.run("tune", "--json", *flags, *COMMAND, env=variables).stdout)


def trial_of_workers(result):
    return next(trial for trial in result["trials"] if "loader_workers" in trial["changes"])


@pytest.mark.full
def test_a_slow_loader_is_fixed_proven_and_saved(stepscope):
    result = tune(stepscope, "--budget", 200, "--name", "job")
    best = result["best"]
    assert best["changes"]["loader_workers"] >= 2
    assert best["confirmed"]
    assert best["learning"] == "identical"
    assert 1 < best["speedup_ci95"][0] <= best["speedup"] <= best["speedup_ci95"][1]
    assert result["best_exact"] == best
    assert f"DataLoader(..., num_workers={best['changes']['loader_workers']})" in result["paste"]
    assert [run["name"] for run in result["saved"]] == ["job-before", "job-after"]
    assert stepscope.json("show", "job-after")["settings"]["loader_workers"]["observed"] >= 2

    _, record, *rest = shlex.split(result["command"])
    stepscope.run(record, "--steps", 6, "--kernels", "off", *rest)


@pytest.mark.parametrize("fault", ["no_zero_grad", "no_dropout", "low_rate", "mean_of_means", "repeated_stream"])
def test_a_planted_fault_is_rejected_under_the_loosest_class(stepscope, fault):
    result = tune(stepscope, "--allow", "draws", "--budget", 100, FAULT=fault)
    trial = trial_of_workers(result)
    assert (trial["learning"], trial["learning_proven"], trial["kept"]) == ("differs", True, False)
    assert result["best"] is None


def test_random_augmentation_in_workers_is_other_draws_and_needs_allowing(stepscope):
    done = stepscope.run("tune", "--budget", 100, *COMMAND, env={"FAULT": "augmentation"})
    text = " ".join(done.stdout.split())
    assert "draws not kept" in text
    assert "--allow draws" in text
    assert "Nothing to gain" not in text


@pytest.mark.full
def test_other_draws_are_kept_where_allowed(stepscope):
    best = tune(stepscope, "--allow", "draws", "--budget", 200, FAULT="augmentation")["best"]
    assert (best["learning"], best["learning_proven"]) == ("draws", True)


@pytest.mark.parametrize(("fault", "problem"), [("crash", "cannot be shared"), ("memory", "ran out of memory")])
def test_a_trial_that_dies_is_a_result(stepscope, fault, problem):
    result = tune(stepscope, "--budget", 100, FAULT=fault)
    assert problem in trial_of_workers(result)["problem"]
    assert trial_of_workers(result)["speedup"] is None
    assert result["best"] is None


def test_an_interrupt_keeps_the_trials_so_far(stepscope):
    process = stepscope.start("tune", "--json", "--budget", 200, *COMMAND)
    next(line for line in process.stderr if line.startswith("Confirming"))
    process.send_signal(signal.SIGINT)
    result = json.loads(process.stdout.read())
    assert process.wait() == 130
    assert result["cancelled"]
    assert trial_of_workers(result)["learning"] == "identical"
    assert not (result["best"] or {}).get("confirmed")
    assert Path(result["saved"][0]["path"]).exists()


def test_a_script_that_fails_unchanged_is_an_error(stepscope):
    done = stepscope.run("tune", "--", sys.executable, "-c", "raise SystemExit('no data here')", status=1)
    assert "no data here" in done.stderr
    assert stepscope.json("list") == []


@pytest.mark.parametrize("flags", [[], ["--budget", "0", "--", "true"], ["--allow", "differs", "--", "true"]])
def test_bad_arguments_start_nothing(stepscope, flags):
    assert "Recording" not in stepscope.run("tune", *flags, status=2).stderr
