import json
from datetime import datetime, timedelta, timezone

import pytest
from constructed import UNIX_MS, Journal, notes_of, warnings_of

START = datetime.fromtimestamp(UNIX_MS / 1000, timezone.utc)
HEADER = "timestamp, index, utilization.gpu [%], utilization.memory [%], memory.used [MiB], power.draw [W]\n"
DMON_HEADER = """\
# gpu   pwr gtemp mtemp    sm   mem   enc   dec  mclk  pclk
# Idx     W     C     C     %     %     %     %   MHz   MHz
"""


def readings():
    """Two GPUs: 20 s idle, ten teeth of 8 s at 95% and 2 s at 5%, then idle again."""
    for second in range(140):
        level = 0 if not 20 <= second < 120 else (95 if second % 10 < 8 else 5)
        for gpu in range(2):
            yield START + timedelta(seconds=second, milliseconds=3 * gpu + 1), gpu, level


def rows(template):
    return "".join(
        template.format(
            time=time, native=time.strftime("%Y/%m/%d %H:%M:%S.%f")[:-3], unix=time.timestamp(), gpu=gpu, level=level
        )
        + "\n"
        for time, gpu, level in readings()
    )


NATIVE = rows("{native}, {gpu}, {level} %, 30 %, 9000 MiB, 117.12 W")
DMON = rows("    {gpu}   117    40     -   {level:3}    30     0     0  1215  1410")
FORMS = {
    "native": HEADER + NATIVE,
    "no header": NATIVE,
    "no units": HEADER + rows("{native}, {gpu}, {level}, 30, 9000, 117.12"),
    "neither": rows("{native}, {gpu}, {level}, 30, 9000, 117.12"),
    "no index": rows("{native}, {level} %, 9000 MiB"),
    "repeated header": "".join(HEADER + line for line in NATIVE.splitlines(keepends=True)),
    "not available": HEADER + rows("{native}, {gpu}, {level} %, [N/A], [N/A], [Not Supported]"),
    "a script's header": "time,gpu_index,gpu_util_percent\n" + rows("{time:%Y-%m-%dT%H:%M:%S}+02:00,{gpu},{level}"),
    "unix time": "TIMESTAMP\tINDEX\tUTILIZATION.GPU [%]\n" + rows("{unix}\t{gpu}\t{level}"),
    "spreadsheet": "GPU log;;;\r\n;;;\r\nindex;timestamp;utilization.gpu [%];power.draw [W]\r\n"
    + rows('{gpu};{time:%d.%m.%Y %H:%M:%S};"{level},0%";117,12 W\r'),
    "times cut to minutes and seconds": HEADER + rows("{time:%M:%S}.0,{gpu},{level}%,30%,9000 MiB,117.12 W"),
    "utf-16": (HEADER + NATIVE).encode("utf-16"),
    "dmon": DMON_HEADER + DMON + DMON_HEADER,
    "dmon without header": DMON,
    "dmon with times": "#Date Time gpu pwr sm mem\n#YYYYMMDD HH:MM:SS Idx W % %\n"
    + rows(" {time:%Y%m%d   %H:%M:%S}  {gpu}  -  {level}  30"),
}


@pytest.fixture
def show(stepscope, tmp_path):
    def shown(content):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return stepscope.json("show", "log")

    return shown


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_gpu_log_gives_the_same_sawtooth(show, form):
    shown = show(FORMS[form])
    sawtooth = shown["sawtooth"]
    assert len(shown["per_device"]) == 2
    assert (sawtooth["period_s"], sawtooth["depth"], sawtooth["dips"]) == pytest.approx((10, 0.9, 9))
    assert sawtooth["mean"] == pytest.approx((80 * 0.95 + 18 * 0.05) / 98)
    assert "malformed_rows" not in notes_of(shown)
    assert shown["steps"]["mean_s"] is None


def test_bad_rows_are_counted_and_unknown_is_not_zero(show):
    lines = NATIVE.splitlines(keepends=True)
    lines[60] = lines[60].replace("95 %", "[N/A]")
    shown = show(HEADER + "".join(lines) + "Unable to reach GPU 1\n" + lines[0][:27])
    assert notes_of(shown)["malformed_rows"] == 2
    assert shown["per_device"][0]["sampled_share"] == pytest.approx((79 * 0.95 + 18 * 0.05) / 97)


def test_a_gpu_that_never_worked_is_found(show):
    shown = show(
        HEADER
        + "".join(
            f"{time:%Y/%m/%d %H:%M:%S}, {gpu}, {level * (1 - gpu)} %, 0 %, 0 MiB, 9 W\n"
            for time, gpu, level in readings()
        )
    )
    assert [device["used"] for device in shown["per_device"]] == [True, False]
    assert warnings_of(shown) == ["idle_accelerator"]


@pytest.mark.parametrize("hours", [0, -8, 5.5])
def test_a_log_attaches_in_any_time_zone(stepscope, tmp_path, hours):
    Journal(tmp_path / "job", device="cuda:0").gpus().repeat(120, {"forward": 1000}).save()
    stepscope.run("import", "job")
    shifted = "".join(
        f"{time + timedelta(hours=hours):%Y/%m/%d %H:%M:%S}, {gpu}, {level} %\n" for time, gpu, level in readings()
    )
    (tmp_path / "gpu.csv").write_text(shifted)
    stepscope.run("import", "gpu.csv", "--attach", "job")
    shown = stepscope.json("show", "job")
    assert (shown["steps"]["count"], shown["sawtooth"]["period_s"]) == (120, pytest.approx(10))
    assert "has GPU samples already" in stepscope.run("import", "gpu.csv", "--attach", "job", status=1).stderr


def test_a_log_of_another_day_is_not_attached(stepscope, tmp_path):
    Journal(tmp_path / "job", device="cuda:0").repeat(5, {"forward": 1000}).save()
    stepscope.run("import", "job")
    (tmp_path / "gpu.csv").write_text(NATIVE.replace("2027/", "2026/"))
    assert "does not overlap" in stepscope.run("import", "gpu.csv", "--attach", "job", status=1).stderr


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
    assert shown["findings"][0]["saving_s_per_step"][1] == pytest.approx(0.25 * shown["steps"]["mean_s"])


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
    (tmp_path / "gpu.csv").write_text(NATIVE)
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
