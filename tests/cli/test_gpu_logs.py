"""Logs of nvidia-smi, in the forms that it, scripts and spreadsheets leave."""

import random
import sqlite3
from datetime import datetime, timedelta, timezone

import pytest
from constructed import GIB, UNIX_MS, Journal, notes_of, warnings_of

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
            time=time,
            native=time.strftime("%Y/%m/%d %H:%M:%S.%f")[:-3],
            unix=time.timestamp(),
            elapsed=(time - START).total_seconds(),
            days=time.timestamp() / 86400 + 25569,
            gpu=gpu,
            level=level,
            share=level / 100,
        )
        + "\n"
        for time, gpu, level in readings()
    )


# The two lines of a GPU, as drivers 340, 470 and 550 print them, and 550 on Windows.
SCREEN_ROWS = {
    "340": "|   {gpu}  Tesla K40m          Off  | 0000:0{gpu}:00.0     Off |                    0 |\n"
    "| N/A   32C    P0   117W / 235W |   9000MiB / 11519MiB |    {level:3}%      Default |\n",
    "470": "|   {gpu}  NVIDIA GeForce ...  On   | 00000000:0{gpu}:00.0  On |                  N/A |\n"
    "|ERR!   61C    P2   ERR! / 350W |   9000MiB / 24268MiB |    {level:3}%   E. Process |\n"
    "|                               |                      |                  N/A |\n",
    "550": "|   {gpu}  NVIDIA L4                      On  |   00000000:A{gpu}:03.0 Off |                    0 |\n"
    "| 30%   55C    P0             60W /   72W |    9000MiB /  23034MiB |    {level:3}%      Default |\n"
    "|                                         |                        |             Disabled |\n",
    "windows": "|   {gpu}  NVIDIA RTX A2000 Laptop GPU  WDDM  |   00000000:0{gpu}:00.0 Off |                  N/A |\r\n"
    "| N/A   55C    P0              N/A /  N/A |    9000MiB /  12288MiB |    {level:3}%      Default |\r\n",
}
SCREEN_TOP = """\
+-----------------------------------------------------------------------------+
| NVIDIA-SMI 550.54.15    Driver Version: 550.54.15    CUDA Version: 12.4     |
|-------------------------------+----------------------+----------------------+
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |
|===============================+======================+======================|
"""
SCREEN_BOTTOM = """\
+-------------------------------+----------------------+----------------------+

| Processes:                                                                  |
|    0   N/A  N/A      4242      C   python                           8990MiB |
+-----------------------------------------------------------------------------+
"""


def samples(row, before="", after=""):
    """`before` and `after` surround the two rows of each sample."""
    return "".join(
        ((before + row) if gpu == 0 else (row + after)).format(time=time, date=time.ctime(), gpu=gpu, level=level)
        for time, gpu, level in readings()
    )


def screens(driver, before="{date}       \n"):
    return samples(SCREEN_ROWS[driver], before + SCREEN_TOP, SCREEN_BOTTOM)


def timed_as(cell, column="timestamp"):
    return f"{column},index,utilization.gpu [%]\n" + rows(cell + ",{gpu},{level}")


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
    **{f"table of driver {driver}": screens(driver) for driver in SCREEN_ROWS},
    "table under watch": screens("550", "Every 1.0s: nvidia-smi      box: {date}\n\n{date}\n"),
    "table after clear": screens("550", "\x1b[H\x1b[2J\x1b[3J{date}\n"),
    "table through grep": samples(SCREEN_ROWS["550"].splitlines(keepends=True)[1], "{date}\n"),
    "date's output": timed_as("{time:%a %b %e %H:%M:%S} UTC {time:%Y}"),
    "date's output with PM": timed_as("{time:%a %d %b %Y %I:%M:%S %p} EST"),
    "date -R": timed_as("{time:%a, %d %b %Y %H:%M:%S} +0100"),
    "date with nanoseconds": timed_as("{time:%Y-%m-%dT%H:%M:%S,%f}000+00:00"),
    "date without colons": timed_as("{time:%Y%m%d-%H%M%S}"),
    "date on a line of its own": samples("{level} %, 9000 MiB\n", "=== {date} ===\n", "-----\n"),
    "elapsed seconds": timed_as("{elapsed}", "time"),
    "elapsed milliseconds": timed_as("{elapsed:.0f}000", "elapsed_ms"),
    "a spreadsheet's days": timed_as("{days:.9f}"),
    "by bus id": "timestamp, pci.bus_id, utilization.gpu [%]\n" + rows("{time:%T}, 00000000:0{gpu}:00.0, {level} %"),
    "by uuid": "timestamp, uuid, utilization.gpu [%]\n" + rows("{time:%T}, GPU-a{gpu}, {level} %"),
    "by name": "timestamp, name, utilization.gpu [%]\n" + rows("{time:%T}, Tesla T{gpu}, {level} %"),
    "by host": "timestamp, host, index, utilization.gpu [%]\n" + rows("{time:%T}, node{gpu}, 0, {level} %"),
    "by label": "time,device,gpu_util\n" + rows("{time:%T},cuda:{gpu},{level}"),
    "by memory": "time,gpu_util,memory.used\n" + rows("{time:%T},{level},900{gpu}"),
    "columns for each GPU": "time,gpu0_util,gpu1_util\n"
    + "".join(f"{time:%T},{level},{level}\n" for time, gpu, level in readings() if gpu == 0),
    "an index of rows": "index,time,gpu,util\n"
    + "".join(f"{row},{time:%T},{gpu},{level}\n" for row, (time, gpu, level) in enumerate(readings())),
    "the host's figures first": "time,cpu_util,gpu,gpu_util\n" + rows("{time:%T},50,{gpu},{level}"),
    "shares of one": "time,gpu,gpu_util\n" + rows("{time:%T},{gpu},{share}"),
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
    assert (sawtooth["period_s"], sawtooth["depth"], sawtooth["dips"]) == pytest.approx((10, 0.9, 9), rel=1e-4)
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


@pytest.fixture
def stored(stepscope, tmp_path):
    def query(content, sql):
        (tmp_path / "log").write_text(content)
        stepscope.run("import", "log", "-o", "run.stepscope")
        return sqlite3.connect(tmp_path / "run.stepscope").execute(sql).fetchall()

    return query


def log_of(levels, start=START, every=1.0, clock="%Y/%m/%d %H:%M:%S.%f"):
    return "timestamp, index, utilization.gpu [%]\n" + "".join(
        f"{start + timedelta(seconds=every * row):{clock}}, 0, {level} %\n" for row, level in enumerate(levels)
    )


def test_the_table_gives_names_memory_and_power(stored):
    assert stored(
        screens("550"),
        "SELECT DISTINCT name, device_index, devices.memory_bytes, gpu_samples.memory_bytes, power_watts "
        "FROM gpu_samples JOIN devices ON devices.id = device_id",
    ) == [("NVIDIA L4", gpu, 23034 << 20, 9000 << 20, 60) for gpu in range(2)]


def test_a_gpu_under_mig_is_unmeasured_and_not_idle(show):
    mig = """\
|   1  NVIDIA H100          On  | 00000000:BC:00.0 Off |                   On |
| N/A   26C    P0   144W / 700W |                  N/A |     N/A      Default |
|                               |                      |              Enabled |
| MIG devices:                                                                |
|  1    8   0   0  |     15MiB / 11008MiB | 16      0 |  1   0    1    0    1 |
"""
    row = SCREEN_ROWS["550"].format(gpu=0, level=90)
    shown = show("".join(f"{(START + timedelta(seconds=at)).ctime()}\n{SCREEN_TOP}{row}{mig}" for at in range(5)))
    assert [device["sampled_share"] for device in shown["per_device"]] == [pytest.approx(0.9), None]
    assert "no_utilisation" in notes_of(shown)
    assert warnings_of(shown) == []


@pytest.mark.parametrize("printout", [SCREEN_TOP + SCREEN_ROWS["550"].format(gpu=0, level=0), HEADER + NATIVE[:200]])
def test_a_job_log_that_prints_nvidia_smi_is_still_a_console_log(show, printout):
    shown = show(f"{printout}\n100%|###| 500/500 [16:40<00:00,  2.00s/it]\n{printout}\n")
    assert shown["steps"]["mean_s"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# gpu pid type sm mem command\n# Idx # C/G % % name\n 0 11 C 90 9 python\n 0 12 G 0 0 Xorg\n", "pmon"),
        ("timestamp,epoch,errors\n" + rows("{native},7,{level}"), "not in a format"),
    ],
    ids=["pmon", "another table"],
)
def test_tables_of_something_else_are_refused(stepscope, content, cause):
    assert cause in stepscope.run("import", "-", stdin=content, status=1).stderr


@pytest.mark.parametrize("apart", [0, 0.015, 0.12])
def test_unnamed_gpus_are_told_apart_by_their_times_even_where_a_row_is_lost(show, apart):
    lines = [
        f"{START + timedelta(seconds=2 * tick + apart * gpu):%T.%f}, {level} %\n"
        for tick in range(40)
        for gpu, level in enumerate([95, 0, 40, 0])
    ]
    del lines[83]
    shown = show("timestamp, utilization.gpu [%]\n" + "".join(lines[1:]))
    assert sorted(device["sampled_share"] for device in shown["per_device"]) == pytest.approx([0, 0, 0.4, 0.95])
    assert shown["sawtooth"]["dips"] == 0


def test_gpus_without_times_are_told_apart_by_memory_and_get_no_period(show):
    teeth = [95, 95, 95, 10] * 10
    shown = show("utilization.gpu [%], memory.used [MiB]\n" + "".join(f"{x} %, 30000 MiB\n0 %, 1 MiB\n" for x in teeth))
    assert [device["used"] for device in shown["per_device"]] == [True, False]
    assert [shown["sawtooth"][key] for key in ("dips", "period_s", "active_s")] == [10, None, None]


def test_rows_that_may_be_of_several_gpus_say_so(show):
    shown = show("utilization.gpu [%]\n" + "95 %\n95 %\n95 %\n10 %\n" * 10)
    assert len(shown["per_device"]) == 1
    assert "gpus_not_told_apart" in notes_of(shown)


def test_one_gpu_sampled_faster_than_the_clock_ticks_stays_one(show):
    levels = ([95] * 13 + [5] * 4) * 10
    shown = show(log_of(levels, every=0.2, clock="%T").replace(" index,", "").replace(" 0,", ""))
    assert (len(shown["per_device"]), shown["sawtooth"]["period_s"]) == (1, pytest.approx(3.4))


@pytest.mark.parametrize("clock", ["%d/%m/%Y %T", "%m/%d/%Y %T", "%d.%m.%y %T", "%y-%m-%d %T", "%b %d %T", "%T"])
def test_a_log_over_midnight_lasts_minutes_whatever_the_order_of_its_dates(show, clock):
    shown = show(log_of([90] * 121, datetime(2026, 3, 4, 23, 55), every=5, clock=clock))
    assert shown["sawtooth"]["active_s"] == 600
    assert "ambiguous_dates" not in notes_of(shown)


def test_the_end_of_summer_time_does_not_fold_two_hours_into_one(show):
    hour = datetime(2026, 10, 25, 2)
    shown = show(log_of([90] * 60, hour, every=60) + log_of([40] * 60, hour, every=60))
    assert (shown["sawtooth"]["active_s"], shown["sawtooth"]["dips"]) == (119 * 60, 1)


def test_an_ambiguous_date_is_said_and_attaches_either_way(stepscope, tmp_path):
    journal = Journal(tmp_path / "job", device="cuda:0").gpus().repeat(20, {"forward": 1000})
    journal.records[0]["unix"] -= 10 * 86400 * 10**9  # From 15 January to the 5th.
    stepscope.run("import", journal.save())
    (tmp_path / "gpu.csv").write_text(log_of([90] * 20, START - timedelta(days=10), clock="%d/%m/%Y %T"))
    assert "ambiguous_dates" in notes_of(stepscope.json("show", "gpu.csv"))
    stepscope.run("import", "gpu.csv", "--attach", "job")
    assert stepscope.json("show", "job")["sawtooth"]["mean"] == pytest.approx(0.9)


def test_a_time_column_that_cannot_be_read_is_named(show):
    shown = show("time,gpu,util\n" + "".join(f"tick {row},0,90\n" for row in range(9)))
    assert any('time column holds "tick 0"' in note["text"] for note in shown["notes"])
    assert shown["sawtooth"]["active_s"] is None


@pytest.mark.parametrize(
    ("column", "cell", "size"),
    [
        ("memory_used_gb", "29.25", 29.25 * GIB),
        ("Memory (GiB)", "29,250", 29.25 * GIB),
        ("memory.used [MiB]", "29.25 GB", 29.25 * GIB),
        ("mem_bytes", "31457280000", 30_000 << 20),
        ("memory.used [MiB]", "30.000", 30_000 << 20),
        ("memory.used [MiB]", "30,000 MiB", 30_000 << 20),
        ("memory.used [MiB]", "30\u202f000", 30_000 << 20),
        ("memory.used [MiB]", "30.000,0", 30_000 << 20),
        ("memory.used [MiB]", "1024.500", 1024.5 * 2**20),
        ("mem", "29.25", None),
        ("mem", "31457280000", None),
        ("cpu_mem", "30000", None),
    ],
)
def test_memory_keeps_its_unit_or_is_unknown(stored, column, cell, size):
    log = f"time;gpu;util;{column}\n" + rows("{native};{gpu};{level};" + cell)
    assert stored(log, "SELECT DISTINCT memory_bytes FROM gpu_samples") == [(size,)]


def test_impossible_readings_are_left_out_and_counted(stored):
    log = "timestamp, utilization.gpu, memory.used, memory.total, power.draw\n"
    log += "08:00:00, 90, 9000, 16000, 250\n08:00:01, 90, 17000, 16000, 4294967.29\n08:00:02, 6553, 9000, 16000, 250\n"
    assert stored(
        log,
        "SELECT memory_bytes, power_watts FROM gpu_samples UNION ALL SELECT code, count FROM notes "
        "WHERE code IN ('impossible_values', 'malformed_rows')",
    ) == [(9000 << 20, 250), (None, None), ("impossible_values", 2), ("malformed_rows", 1)]


def teeth_of(lengths):
    return [level for length in lengths for level in [95] * (length - 1) + [5]]


DICE = random.Random(1)
PERIODS = {
    "three short teeth": (teeth_of([4] * 3), 4),
    "between two samples": (teeth_of([4, 5] * 10 + [4]), 4.5),
    "uneven steps": (teeth_of([20, 18, 22, 17, 23, 20, 19, 21]), 20),
    "one long pause": (teeth_of([10] * 8 + [70] + [10] * 8), 10),
    "two bursts and a stray reading": ([90] * 50 + [2] * 55 + [90] * 65 + [1] * 22 + [80] + [0] * 200, None),
    "three dips in an hour": (teeth_of([1800, 10, 10]) + [95] * 1800, None),
    "dips at random": (teeth_of([2 + int(DICE.expovariate(1 / 20)) for _ in range(40)]), None),
    "noise": ([DICE.choice([5, 95]) for _ in range(400)], None),
    "an idle GPU's flicker": ([3, 3, 0] * 30, None),
}


@pytest.mark.parametrize("case", PERIODS)
def test_a_period_is_claimed_only_where_there_is_one(show, case):
    levels, period = PERIODS[case]
    shown = show(log_of(levels))
    assert shown["sawtooth"]["period_s"] == (period and pytest.approx(period))
    assert ("about every" in shown["verdict"]) == (period is not None)
