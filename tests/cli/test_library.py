import os
import re
import shutil
import sqlite3
from pathlib import Path

import pytest
from constructed import DATA, GEMM, Journal, Trace

DOCS = Path(__file__).resolve().parents[2] / "docs"
FIXTURES = DOCS.parent / "tests/fixtures"
PHASE_TABLES = ("steps", "step_device_phases", "step_exposed_phases")


@pytest.fixture
def trace(tmp_path):
    made = Trace()
    made.step(1, 0, 10)
    made.kernel(GEMM, 1, 5, launched=0.5)
    return made.save(tmp_path / "my.pt.trace.json")


def test_default_names_are_made_unique_and_nothing_is_overwritten(stepscope, trace, tmp_path):
    paths = stepscope.run("import", trace, trace).stdout.split()
    assert [Path(path).name for path in paths] == ["my.stepscope", "my-2.stepscope"]
    assert "already" in stepscope.run("import", trace, "--name", "my", status=1).stderr
    (tmp_path / "precious").write_text("keep me")
    assert "precious: exists already" in stepscope.run("import", trace, "-o", "precious", status=1).stderr
    assert (tmp_path / "precious").read_text() == "keep me"
    assert sorted(run["name"] for run in stepscope.json("list")) == ["my", "my-2"]


@pytest.mark.parametrize(
    "name",
    ["../up", ".hidden", "a'); DROP TABLE run;--?#%41", '<b>"=1+1"</b> $(x)', "実験 №1", "x" * 400],
    ids=range(6),
)
def test_any_name_stays_text_and_inside_the_library(stepscope, trace, library, name):
    stepscope.run("import", trace, "--name", name)
    assert stepscope.json("show", name)["name"] == name
    assert [(run["name"], Path(run["path"]).parent) for run in stepscope.json("list")] == [(name, library)]


def test_what_a_killed_write_left_is_cleared_after_a_day(stepscope, trace, library):
    stepscope.run("import", trace)
    for name in (".stepscope-partial-1", ".stepscope-partial-2", ".notes"):
        (library / name).write_text("half")
    for name in (".stepscope-partial-1", ".notes", "my.stepscope"):
        os.utime(library / name, (0, 0))
    assert len(stepscope.json("list")) == 1
    assert sorted(os.listdir(library)) == [".notes", ".stepscope-partial-2", "my.stepscope"]


def test_names_cannot_drive_the_terminal(stepscope, trace):
    trace.write_text(trace.read_text().replace(GEMM, "k\\u001b[2J\\u009b2J"))
    assert not re.search("[\x1b\x9b]", stepscope.run("show", trace).stdout)


def test_a_runs_name_wins_over_a_folder_of_that_name(stepscope, trace, tmp_path):
    stepscope.run("import", trace, "--name", "out")
    (tmp_path / "out").mkdir()
    assert stepscope.json("show", "out")["steps"]["count"] == 1


def test_results_do_not_depend_on_the_locale(stepscope, trace):
    german = {"LC_ALL": "de_DE.UTF-8", "LANG": "de_DE.UTF-8"}
    shown = stepscope.run("show", trace, env=german).stdout
    assert shown == stepscope.run("show", trace, env={"LC_ALL": "C"}).stdout
    assert "0.0100 s/it" in shown


def change(path, script):
    connection = sqlite3.connect(path)
    connection.executescript(script)
    connection.close()


DAMAGE = {
    "is damaged": lambda path: path.write_bytes(path.read_bytes()[:3000]),
    "not a Stepscope run file": lambda path: path.write_bytes(b"\xff" * 100 + path.read_bytes()[100:]),
    "SQLite file, but n": lambda path: change(path, "PRAGMA application_id = 7; PRAGMA journal_mode = WAL"),
    "newer format version 99": lambda path: change(path, "PRAGMA user_version = 99"),
    "no such table": lambda path: change(
        path,
        "ALTER TABLE run RENAME TO old; CREATE VIEW run AS "
        "WITH RECURSIVE endless(n) AS (SELECT 1 UNION SELECT n + 1 FROM endless) "
        "SELECT old.* FROM old, endless WHERE n < 0",
    ),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_bad_run_file_is_refused_by_name_and_left_alone(stepscope, trace, library, cause):
    stepscope.run("import", trace, trace)
    bad = library / "my.stepscope"
    DAMAGE[cause](bad)
    before = {path: path.read_bytes() for path in library.iterdir()}
    errors = stepscope.run("show", bad, status=1, timeout=60).stderr
    assert str(bad) in errors
    assert cause in errors
    assert {run["name"]: run["problem"] is None for run in stepscope.json("list")} == {"my": False, "my-2": True}
    assert {path: path.read_bytes() for path in library.iterdir()} == before


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE kernel_totals SET kernel_id = 99",
        "UPDATE kernel_totals SET step = 99",
        "UPDATE steps SET duration_ns = -1",
        "UPDATE steps SET step = 5",
        "UPDATE steps SET role = 'other'",
        "UPDATE gpu_activity SET bins = x'00'",
        "INSERT INTO gpu_samples (time_ns, device_id) VALUES (0, 99)",
        "DROP TABLE facts",
        "DROP TABLE step_gpu",
        "ALTER TABLE steps DROP COLUMN duration_ns",
        "ALTER TABLE steps DROP COLUMN other_ns",
        "ALTER TABLE steps ADD COLUMN later_ns INTEGER DEFAULT -1000000000",
    ],
)
def test_impossible_contents_are_refused(stepscope, trace, tmp_path, script):
    stepscope.run("import", trace, "-o", "run.stepscope")
    change(tmp_path / "run.stepscope", script)
    assert "run.stepscope: is damaged" in stepscope.run("show", "run.stepscope", status=1).stderr


@pytest.fixture
def released(tmp_path):
    return shutil.copyfile(FIXTURES / "v2/simulated-gpu.stepscope", tmp_path / "run.stepscope")


def test_a_file_from_before_a_phase_or_a_measurement_existed_opens(stepscope, released):
    before = stepscope.json("show", released)
    for table in PHASE_TABLES:
        change(released, f"ALTER TABLE {table} DROP COLUMN eval_ns")
    change(released, "ALTER TABLE step_gpu DROP COLUMN idle_eval_ns")
    assert stepscope.json("show", released) == before
    change(released, "ALTER TABLE steps DROP COLUMN samples; ALTER TABLE gpu_samples DROP COLUMN power_watts")
    derived = stepscope.json("show", released)["throughput"]["samples_per_s"]
    assert derived == pytest.approx(before["throughput"]["samples_per_s"])
    change(released, "DELETE FROM settings WHERE key = 'batch_size'")
    assert stepscope.json("show", released)["throughput"]["samples_per_s"] is None


def moved_to_other(times, key):
    assert times[key] > 0
    return pytest.approx({**times, key: 0, "other": times["other"] + times[key]})


def test_a_later_versions_phase_counts_as_other(stepscope, released):
    before = stepscope.json("show", released)
    for table in PHASE_TABLES:
        change(released, f"ALTER TABLE {table} RENAME COLUMN forward_ns TO later_ns")
    change(released, "ALTER TABLE steps ADD COLUMN later_count DEFAULT 1000000")
    change(released, "INSERT INTO sites VALUES (0, 'later', 'train.py', 1, 'main', '', 5)")
    after = stepscope.json("show", released)
    for key in ("phases_s", "device_phases_s", "exposed_phases_s"):
        assert after[key] == moved_to_other(before[key], "forward")


def test_a_later_versions_idle_cause_counts_as_other(stepscope, tmp_path):
    trace = Trace()
    trace.step(1, 0, 10)
    trace.mark(DATA, 0, 4)
    trace.kernel(GEMM, 5, 5, launched=4.5)
    run = tmp_path / "run.stepscope"
    stepscope.run("import", trace.save(tmp_path / "trace.json"), "-o", run)
    before = stepscope.json("show", run)["gpu"]["idle_s_per_step"]
    change(run, "ALTER TABLE step_gpu RENAME idle_data_ns TO idle_later_ns; UPDATE gpu_gaps SET cause = 'later'")
    assert stepscope.json("show", run)["gpu"]["idle_s_per_step"] == moved_to_other(before, "data")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["shwo"], 2, "Did you mean show?"),
        (["show"], 2, "RUN is required"),
        (["show", "x", "--jsno"], 2, "Did you mean --json?"),
        (["compare", "only-one"], 2, "RUN is required"),
        (["show", "nowhere"], 1, "nowhere: no such file or folder, and no run of that name"),
    ],
)
def test_wrong_usage(stepscope, arguments, status, message):
    done = stepscope.run(*arguments, status=status)
    assert message in done.stderr
    assert done.stdout == ""


def test_the_manuals_queries_run(stepscope, tmp_path):
    journal = Journal(tmp_path / "job", device="cuda:0").gpus().request("precision", "bf16", "--bf16")
    journal.repeat(10, {"data": 50, "forward": 50})
    journal.window(
        2, {"data": 50, "forward": 50}, lambda trace, start: trace.kernel(GEMM, start + 50, 40, launched=start + 50)
    )
    stepscope.run("import", journal.save(), "-o", "run.stepscope")
    queries = re.findall(r"```sql\n(.*?)```", (DOCS / "formats.md").read_text(), re.DOTALL)
    assert queries
    for query in queries:
        assert sqlite3.connect(tmp_path / "run.stepscope").execute(query).fetchall(), query
