"""TensorBoard's and W&B's files, and the kinds of file that are named instead of read."""

import io
import json
import lzma
import pickle
import struct
import zipfile

import pytest
from constructed import notes_of
from metric_files import START, event_file, wandb_file


def losses(first=10, last=200, every=10, pace=0.5, start=0, tag="train/loss"):
    return [(start + (step - first + every) * pace, step, tag, 1.5) for step in range(first, last + 1, every)]


@pytest.fixture
def save(tmp_path):
    def saved(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
        return name

    return saved


def speed_of(shown):
    return shown["steps"]["count"], pytest.approx(shown["steps"]["mean_s"], rel=0.002)


EVENTS = {
    "plain": event_file(losses()),
    "as tensors": event_file(losses(), tensors=True),
    "a slow start": event_file(losses(start=300)),
    "counted from zero": event_file(losses(49, 199, 50)),
    "every step from zero": event_file(losses(0, 199, 1)),
    "denser evaluation": event_file(losses() + losses(1, 400, 1, 0.01, 101, "Loss/val")),
    "also against samples": event_file(losses() + losses(80, 1600, 80, 0.5 / 8, tag="train/loss by samples")),
    "counted anew each epoch": event_file(losses(last=100) + losses(last=100, start=70)),
    "resumed in one file": event_file(losses(last=150) + losses(110, start=9000)),
    "a night's pause": event_file(losses(last=100) + losses(110, start=40000)),
    "written in bursts": event_file([(5 * ((step + 9) // 10), step, "loss", 1) for step in range(1, 201)]),
}


@pytest.mark.parametrize("kind", EVENTS)
def test_events_give_the_speed(stepscope, save, kind):
    shown = stepscope.json("show", save("events", EVENTS[kind]))
    assert speed_of(shown) == (200, 0.5)
    assert shown["steps"]["inferred"]
    assert shown["findings"] == []


def test_events_give_the_speed_over_time(stepscope, save):
    save("events", event_file([(step + step**2 / 200, step, "loss", 1) for step in range(10, 401, 10)]))
    stepscope.run("import", "events", "--name", "slowing")
    shown = stepscope.json("show", "slowing")
    assert shown["steps"]["durations_s"][10::380] == pytest.approx([1.15, 4.95])
    assert [finding["id"] for finding in shown["findings"]] == ["slowdown_over_time"]


def test_a_loss_that_is_no_longer_finite_is_said(stepscope, save):
    scalars = [(time, step, tag, loss if step <= 150 else float("nan")) for time, step, tag, loss in losses()]
    assert "last 50 of 200 steps" in stepscope.json("show", save("events", event_file(scalars)))["verdict"]


def test_trainers_events_give_evaluation_samples_and_the_end(stepscope, save):
    scalars = [(0, 0, "model_config/text_summary", "{}"), *losses(last=100), *losses(110, start=145)]
    scalars.append((145, 100, "eval/runtime", 95))
    assert stepscope.json("show", save("killed", event_file(scalars)))["status"] == "interrupted"
    rates = {"runtime": 195, "samples_per_second": 8.205, "steps_per_second": 1.026}
    scalars += [(196, 200, f"train/train_{name}", value) for name, value in rates.items()]
    shown = stepscope.json("show", save("whole", event_file([*scalars, (400, 200, "eval/runtime", 95)])))
    assert (shown["status"], *speed_of(shown)) == ("complete", 200, 1)
    assert shown["throughput"]["samples_per_s"] == pytest.approx(8, rel=0.001)
    assert shown["findings"][0]["summary"] == "Evaluation takes 50% of the run."


def test_a_folder_joins_restarts_and_leaves_out_the_rest(stepscope, save):
    save("out/runs/monday/events.0", event_file(losses(last=150)))
    save("out/runs/monday/events.1", event_file(losses(last=150, start=0.1)))
    save("out/runs/failed/events.0", event_file([]))
    save("out/runs/tuesday/events.0", event_file(losses(110, start=90000), opened=89000))
    save("out/runs/validation/events.0", event_file(losses(pace=9)))
    save("out/checkpoint-100/trainer_state.json", b'{"global_step": 100, "log_history": []}')
    shown = stepscope.json("show", "out")
    assert speed_of(shown) == (200, 0.5)
    assert {"resumed", "parallel_files"} <= notes_of(shown).keys()


def test_separate_runs_are_not_mixed(stepscope, save):
    for folder in ("logs/version_0/a", "same/a"):
        save(folder, event_file(losses(pace=2)))
    for folder in ("logs/version_1/b", "same/b"):
        save(folder, event_file(losses(start=5000), opened=5000))
    assert "version_1: is another run than logs/version_0" in stepscope.run("show", "logs", status=1).stderr
    shown = stepscope.json("show", "same")
    assert speed_of(shown) == (200, 0.5)
    assert "several_runs" in notes_of(shown)


@pytest.mark.parametrize("ending", [b"", b"\xff" * 500], ids=["cut", "damaged"])
def test_what_precedes_damage_is_read(stepscope, save, ending):
    shown = stepscope.json("show", save("events", EVENTS["plain"][:-9] + ending))
    assert speed_of(shown) == (190, 0.5)
    assert "cut_short" in notes_of(shown)


def test_sparse_entries_give_only_the_mean(stepscope, save):
    shown = stepscope.json("show", save("events", event_file(losses(10**6, 10**7, 10**6))))
    assert (*speed_of(shown), shown["steps"]["durations_s"]) == (10**7, 0.5, [])


@pytest.mark.parametrize(
    ("scalars", "cause"),
    [
        (losses(pace=1e-5), "all written at once"),
        (losses(tag="eval/loss"), "no training metric"),
        (losses(last=10), "no training metric"),
    ],
    ids=["afterwards", "evaluation", "one entry"],
)
def test_events_without_a_speed_are_refused(stepscope, save, scalars, cause):
    assert cause in stepscope.run("show", save("events", event_file(scalars)), status=1).stderr


def history(step_key):
    return [
        {"_step": call, "_timestamp": START + step / 2, "_runtime": step / 2, "loss": 1.5, step_key: step}
        for call, step in enumerate(range(10, 201, 10))
    ]


@pytest.mark.parametrize("step_key", ["train/global_step", "_step"])
def test_a_wandb_file_is_read_by_its_history(stepscope, save, step_key):
    output = b"\r100%|###| 50/50 [01:50<00:00,  2.20s/it]" * 2000
    content = wandb_file(history(step_key), output)
    assert speed_of(stepscope.json("show", save("run.wandb", content))) == (200, 0.5)
    assert speed_of(stepscope.json("show", save("cut.wandb", content[:-9]))) == (190, 0.5)


def test_calls_of_log_are_not_taken_for_steps(stepscope, save):
    save("run.wandb", wandb_file(history("other")))
    assert "need not be steps" in stepscope.run("show", "run.wandb", status=1).stderr


def checkpoint():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return content.getvalue()


UNREAD = {
    "memory snapshot": pickle.dumps({"segments": [], "device_traces": []}),
    "Python pickle": pickle.dumps("100%|###| 50/50 [01:50<00:00,  2.20s/it]"),
    "checkpoint": checkpoint(),
    "weights": struct.pack("<Q", 16) + b'{"a":{"b":"F32"}}',
    "Lightning's CSV log, which holds no times": b"epoch,step,train_loss\n0,49,0.9\n",
    "downloaded from TensorBoard": b"Wall time,Step,Value\n1.8e9,1,0.9\n",
    "stepscope estimate": json.dumps({"architectures": ["A"], "model_type": "a"}).encode(),
    "a notebook with no training bar": json.dumps({"cells": [{"cell_type": "code"}]}).encode(),
    "Unpack it": lzma.compress(b"text"),
    "export_chrome_trace": b"Name    Self CPU %    Self CPU\n",
}


@pytest.mark.parametrize("kind", UNREAD)
def test_a_known_kind_is_named(stepscope, save, kind):
    assert kind in stepscope.run("import", save("file", UNREAD[kind]), status=1).stderr
