"""Real frameworks, each run alone and recorded. docs/frameworks.md has the resulting table."""

from statistics import mean

import pytest
from gpu_support import IS_SIMULATED

# What the simulated GPU leaves in a tensor is stale memory, which differs from run to run.
NO_VALUES = "not run: the simulated GPU computes no losses or weights"


def test_output_and_file_names_are_unchanged(cell):
    assert cell.recorded.text("output") == cell.alone.text("output")
    assert "20 steps" in cell.alone.text("output")
    assert cell.recorded.text("errors") == cell.alone.text("errors")
    assert cell.recorded.files().keys() == cell.alone.files().keys()


def test_losses_and_files_are_the_same_bit_for_bit(cell):
    if cell.place.has_gpu and IS_SIMULATED:
        pytest.skip(NO_VALUES)
    alone, recorded = (
        [[step["loss"].hex() for step in truth["steps"]] for truth in outcome.truths()]
        for outcome in (cell.alone, cell.recorded)
    )
    assert recorded == alone
    assert len(set(alone[0])) > 1
    assert cell.recorded.files() == cell.alone.files()


def test_each_ranks_steps_are_the_scripts(cell):
    truths = cell.recorded.truths()
    assert cell.shown["ranks"] == len(truths) == cell.case.ranks
    assert cell.shown["steps"]["count"] == len(truths[0]["steps"])
    for rank, truth in enumerate(truths):
        steps = cell.rows("SELECT * FROM steps WHERE rank = ? ORDER BY step", rank)
        for column in ("micro_batches", "samples", "tokens", "padded_tokens"):
            assert [step[column] for step in steps] == [step.get(column) for step in truth["steps"]], column
        if not (cell.place.has_gpu and IS_SIMULATED):
            expected = [step["loss"] for step in truth["steps"]]
            assert [step["loss"] for step in steps] == pytest.approx(expected, rel=1e-5, abs=1e-6)
        assert [bool(step["eval_ns"]) for step in steps] == ["eval" in step for step in truth["steps"]]
        if rank == 0:  # The others may have nothing to write.
            assert [bool(step["checkpoint_ns"]) for step in steps] == ["checkpoint" in step for step in truth["steps"]]
        assert all(step["forward_ns"] and step["backward_ns"] and step["optimizer_ns"] for step in steps)


def test_settings_are_the_scripts(cell):
    truth = cell.recorded.truths()[0]
    for side, expected in (("observed", truth["settings"]), ("requested", truth["requested"])):
        assert {key: cell.shown["settings"][key][side] for key in expected} == expected
    facts = {fact["key"]: fact["value"] for fact in cell.rows("SELECT * FROM facts")}
    assert {key: facts.get(key) for key in truth["facts"]} == truth["facts"]
    assert not [finding for finding in cell.shown["findings"] if finding["id"] == "setting_not_applied"]
    faults = {"recorder_stopped", "not_observed", "not_hooked", "steps_inferred", "no_kernel_window"}
    assert not [note for note in cell.rows("SELECT * FROM notes") if note["code"] in faults]
    assert cell.shown["kernels"]


@pytest.mark.full
def test_speed_is_within_3_percent_of_the_scripts_clock(cell, record_property):
    ends = [step["end"] for step in cell.recorded.truths()[0]["steps"]]
    roles = [step["role"] for step in cell.rows("SELECT role FROM steps WHERE rank = 0 ORDER BY step")]
    durations = cell.shown["steps"]["durations_s"]
    headline = [index for index, role in enumerate(roles) if role == "clean"]
    assert cell.shown["steps"]["mean_s"] == pytest.approx(mean(durations[index] for index in headline))
    # The script reads its clock after the update, so the step before the window holds the profiler's start.
    steps = [index for index in headline if index + 1 < roles.index("profiled")]
    ratio = mean(durations[index] for index in steps) / mean((ends[index] - ends[index - 1]) / 1e9 for index in steps)
    record_property("ratio", ratio)
    assert len(steps) >= 8
    assert ratio == pytest.approx(1, abs=0.03)
