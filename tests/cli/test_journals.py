import contextlib
import shutil
import sqlite3

import pytest
from constructed import GEMM, Journal, Trace, notes_of, seconds_in, warnings_of

STEP = {"data": 10, "forward": 30, "backward": 50, "optimizer": 5, "gc": 2, "other": 3}


def busy_gpu(trace, start):
    trace.kernel(GEMM, start + 10, 80, launched=start + 10)


def test_warm_up_and_the_window_stay_out_of_the_headline(stepscope, tmp_path):
    journal = Journal(tmp_path / "job", device="cuda:0").gpus()
    journal.step({"compile": 9000}).repeat(11, STEP, samples=8, tokens=100, padded_tokens=128)
    shown = stepscope.json("show", journal.window(3, {**STEP, "other": 103}, busy_gpu).save())
    assert (shown["steps"]["count"], shown["steps"]["mean_s"]) == (15, pytest.approx(0.1))
    assert seconds_in(shown["phases_s"]) == {"data": 10, "forward": 30, "backward": 50, "optimizer": 5, "other": 5}
    assert shown["throughput"] == pytest.approx({"samples_per_s": 80, "tokens_per_s": 1000})
    assert shown["settings"]["padded_length"]["observed"] == 16
    assert (shown["kernels"][0]["count"], shown["kernels"][0]["time_s_per_step"]) == (3, pytest.approx(0.08))
    assert seconds_in(shown["device_phases_s"]) == {"forward": 80}


@pytest.mark.parametrize(("growth", "left_out"), [(0, True), (2, False)])
def test_a_jump_at_a_gpu_window_is_left_out_but_a_trend_is_not(stepscope, tmp_path, growth, left_out):
    journal = Journal(tmp_path / "job", device="cuda:0").gpus()
    for index in range(40):
        if index == 15:
            journal.window(3, STEP, busy_gpu)
        journal.step({"forward": 100 + growth * index + (20 if index >= 15 else 0)})
    shown = stepscope.json("show", journal.save())
    assert ("slowed_by_window" in notes_of(shown)) == left_out
    assert (shown["steps"]["mean_s"] == pytest.approx(0.1)) == left_out


@pytest.mark.parametrize(("growth", "left_out"), [(0, True), (0.5, False)])
def test_a_changed_heap_hides_no_trend(stepscope, tmp_path, growth, left_out):
    journal = Journal(tmp_path / "job").write("note", code="window_changed_heap", text="It changed.")
    for index in range(160):
        journal.step({"forward": 100 + growth * index + (8 if index >= 15 else 0)}, profiled=15 <= index < 18)
    shown = stepscope.json("show", journal.save())
    assert (shown["steps"]["mean_s"] == pytest.approx(0.1)) == left_out
    assert warnings_of(shown) == ([] if left_out else ["slowdown_over_time"])


@pytest.mark.parametrize(
    ("growing", "is_the_machine"),
    [("backward", False), ("forward backward optimizer", False), ("data forward backward optimizer", True)],
)
def test_a_machine_that_slows_down_is_not_blamed_on_the_script(stepscope, tmp_path, growing, is_the_machine):
    journal = Journal(tmp_path / "job")
    for index in range(60):
        phases = {"data": 1, "forward": 30, "backward": 60, "optimizer": 5}
        journal.step({phase: time * (1 + index / 50 * (phase in growing)) for phase, time in phases.items()})
    (finding,) = (each for each in stepscope.json("show", journal.save())["findings"] if "slowdown" in each["id"])
    assert (finding["severity"] == "hint") == is_the_machine
    assert ("points to the machine" in finding["evidence"]) == is_the_machine
    assert ("something that grows" in finding["fix"]) != is_the_machine
    assert (finding["saving_s_per_step"] == [0, 0]) == is_the_machine


@pytest.mark.parametrize("early", [0, 0.06, 3])
def test_kernels_stay_in_short_steps_when_the_profilers_clock_is_early(stepscope, tmp_path, early):
    journal = Journal(tmp_path / "job", device="cuda:0").gpus().repeat(10, {"other": 0.1})
    journal.write("trace", file="trace.json", first_step=10)
    trace = Trace()
    for number, length in enumerate([20, 0.1, 0.1]):
        trace.step(number, journal.now - early, length)
        trace.kernel(GEMM, journal.now - early + 0.04, 0.03, launched=journal.now - early + 0.02)
        journal.step({"other": length}, profiled=True)
    trace.save(journal.folder / "trace.json")
    stepscope.run("import", journal.save(), "-o", "run.stepscope")
    with contextlib.closing(sqlite3.connect(stepscope.folder / "run.stepscope")) as database:
        assert dict(database.execute("SELECT step, count FROM kernel_totals")) == {10: 1, 11: 1, 12: 1}


def test_a_cut_and_damaged_journal_gives_its_whole_steps(stepscope, tmp_path):
    journal = Journal(tmp_path / "job").repeat(10, STEP).write("trace", file="../gone.json", first_step=3)
    journal.write("of_a_later_version", key=1).save(status=None)
    lines = journal.path.read_text().splitlines(keepends=True)
    lines[9] = "garbage\n"
    journal.path.write_text("".join(lines) + '{"type":"step","ind')
    shown = stepscope.json("show", "job")
    assert (shown["status"], shown["steps"]["count"]) == ("interrupted", 9)
    assert notes_of(shown) == {"malformed_records": 1, "unreadable_trace": 1}


def test_a_newer_journal_is_refused_by_name(stepscope, tmp_path):
    journal = Journal(tmp_path / "job")
    journal.records[0]["version"] = 2
    errors = stepscope.run("show", journal.save(), status=1).stderr
    assert f"{journal.path.name}: has the newer journal version 2" in errors


@pytest.mark.parametrize("carried_as", ["folders", "zips", "run files"])
def test_several_machines_are_one_run(stepscope, tmp_path, carried_as):
    (tmp_path / "all").mkdir()
    for rank, host in enumerate(["one", "two"]):
        journal = Journal(tmp_path / host, rank, host, clock=1e9 * rank, world_size=2, device="cuda:0")
        journal.repeat(10, STEP, samples=8 + 8 * rank).window(2, STEP, busy_gpu).save()
        if carried_as == "folders":
            shutil.move(tmp_path / host, tmp_path / "all")
        elif carried_as == "zips":
            shutil.make_archive(tmp_path / "all" / host, "zip", tmp_path / host)
        else:
            stepscope.run("import", host, "-o", f"all/{host}.stepscope")
    stepscope.run("import", "all", "--name", "job")
    shown = stepscope.json("show", "job")
    assert (shown["ranks"], shown["steps"]["count"], shown["gpu"]["kernel_count"]) == (2, 12, 4)
    assert shown["gpu"]["span_s"] == pytest.approx(0.18)
    assert shown["throughput"]["samples_per_s"] == pytest.approx(240)


@pytest.mark.parametrize("uuid", ["1", None])
def test_samples_go_to_the_gpu_that_trained(stepscope, tmp_path, uuid):
    sampler = Journal(tmp_path / "job", rank=9).gpus(2, used=0)
    sampler.now = 1000
    sampler.sample_gpu(lambda _: {"utilisation_percent": 0}).sample_gpu(
        lambda _: {"utilisation_percent": 90}, gpu=1
    ).save()
    trainer = Journal(tmp_path / "job", device="cuda:0")
    trainer.write("device", kind="cuda", name="NVIDIA A100-SXM4-40GB", index=0, uuid=uuid, used=True)
    shown = stepscope.json("show", trainer.repeat(10, STEP).save())
    assert [(device["used"], device["sampled_share"]) for device in shown["per_device"]] == [
        (False, 0),
        (True, pytest.approx(0.9)),
    ]
