import json

import pytest
from constructed import Journal


@pytest.fixture
def show(stepscope, tmp_path):
    def shown(content):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return stepscope.json("show", "log")

    return shown


def trainer_state(runtime=500.0):
    history = [
        {"step": 50, "loss": 1.0, "grad_norm": float("nan")},
        {"step": 50, "eval_runtime": 60.0},
        {"step": 100, "eval_runtime": 65.0},
        {"step": 100, "train_runtime": runtime, "train_samples_per_second": 6.4, "train_steps_per_second": 0.2},
    ]
    return json.dumps({"global_step": 100, "log_history": history, "max_steps": 100})


def test_a_trainer_state_gives_its_speed_and_its_evaluation_share(show):
    shown = show(trainer_state())
    assert (shown["steps"]["count"], shown["steps"]["mean_s"], shown["steps"]["median_s"]) == (100, 5, None)
    assert shown["throughput"]["samples_per_s"] == pytest.approx(6.4)
    assert shown["phases_s"] is None
    assert shown["findings"][0]["id"] == "eval_stall"
    # Some evaluation remains after the fix.
    assert 0.2 < shown["findings"][0]["saving_s_per_step"][1] / shown["steps"]["mean_s"] <= 0.25


BAR = "\r{percent:3}%|███   | {done}/500 [{elapsed}<02:33,  {rate}]"
CONSOLE_LOGS = {
    "finished": (
        "Map: 100%|███| 9000/9000 [09:00<00:00, 16.67 examples/s]\n"
        + BAR.format(percent=100, done=500, elapsed="02:50", rate="3.10it/s")
        + "\n{'train_runtime': 170.5, 'train_samples_per_second': 23.46, 'train_steps_per_second': 2.933}\n"
        + "***** train metrics *****\n  train_runtime            = 0:02:50.50\n",
        500,
        0.341,
    ),
    "only the last line": ("{'train_runtime': '170.5', 'train_steps_per_second': '2.933'}", 500, 0.341),
    "only the table": ("  train_runtime = 1:00:00.00\n  train_steps_per_second = 0.05\n", 180, 20),
    "unfinished": (
        BAR.format(percent=1, done=1, elapsed="01:10", rate="70.00s/it")
        + "\n 90%|███| 27/30 [00:03<00:00, 9.00it/s]\x1b[A"
        + BAR.format(percent=26, done=130, elapsed="1:02:50", rate="28.10s/it"),
        130,
        29,
    ),
    "just begun": (BAR.format(percent=1, done=7, elapsed="00:02", rate="2.50it/s"), 7, 0.4),
    "notebook": (" [ 100/500 01:00 < 04:00, 1.65 it/s, Epoch 0.20/1]", 100, 0.6),
}


@pytest.mark.parametrize("kind", CONSOLE_LOGS)
def test_console_logs(stepscope, kind):
    text, steps, mean = CONSOLE_LOGS[kind]
    stepscope.run("import", "-", stdin=text)
    shown = stepscope.json("show", "pasted")["steps"]
    assert (shown["count"], shown["mean_s"]) == (steps, pytest.approx(mean))


def test_logs_compare_with_other_runs_on_what_both_have(stepscope, tmp_path):
    (tmp_path / "state.json").write_text(trainer_state())
    (tmp_path / "gpu.csv").write_text("".join(f"2027/01/15 08:00:0{n}.000, 0, 90 %, 9000 MiB\n" for n in range(9)))
    Journal(tmp_path / "job").repeat(20, {"forward": 1000}, samples=32).save()
    job, log = stepscope.json("compare", "state.json", "job", "gpu.csv")["runs"]
    assert (job["basis"], job["verdict"], job["speedup"], job["phase_delta_s"]) == (
        "sample",
        "faster",
        pytest.approx(5),
        None,
    )
    assert (log["speedup"], log["verdict"]) == (None, "no_clear_difference")
    assert "cannot judge" in stepscope.run("compare", "job", "gpu.csv", "--fail-if-slower", 5, status=1).stderr
