"""Shared file systems whose locks are absent or local to a node, and many jobs at once."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from constructed import GEMM, Trace
from test_record import TRAINER, alive, status_and_steps, wait_until


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    """The environment of a process on a node of that name."""
    shim = tmp_path_factory.mktemp("shim") / "cluster_node.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, Path(__file__).parent / "scripts/cluster_node.c"], check=True)
    return lambda name, locks="local": {"LD_PRELOAD": str(shim), "NODE": name, "LOCKS": locks}


def start_paused(stepscope, env, *options):
    """Five steps, then four more once it reads a line."""
    script = '"$@" 5; echo; read go; "$@" 4'
    launcher = stepscope.start("record", "--name", "run", *options, "--", "sh", "-c", script, "sh", *TRAINER, env=env)
    launcher.stdout.readline()
    return launcher


def listed(stepscope, env):
    return [(run["name"], run["status"]) for run in stepscope.json("list", env=env)]


def age(folder, seconds):
    for path in (folder, *folder.iterdir()):
        os.utime(path, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("locks", ["none", "local"])
@pytest.mark.parametrize("viewer", ["compute", "login"])
def test_looking_at_a_live_recording_leaves_it_whole(stepscope, library, node, locks, viewer):
    launcher = start_paused(stepscope, node("compute", locks))
    assert listed(stepscope, node(viewer, locks)) == [("run", "running")]
    assert stepscope.json("show", "run", env=node(viewer, locks))["steps"]["count"] == 5
    launcher.communicate("\n", 60)
    run = stepscope.json("show", "run", env=node(viewer, locks))
    assert (run["status"], run["steps"]["count"]) == ("complete", 9)
    assert os.listdir(library) == ["run.stepscope"]


@pytest.mark.parametrize("silence_s", [600, 200_000])
def test_a_suspended_job_keeps_its_journals(stepscope, library, node, silence_s):
    launcher = start_paused(stepscope, node("compute"))
    launcher.send_signal(signal.SIGSTOP)
    os.waitpid(launcher.pid, os.WUNTRACED)
    age(library / ".run.stepscope.journals", silence_s)
    assert listed(stepscope, node("login")) == [("run", "interrupted")]
    launcher.send_signal(signal.SIGCONT)
    launcher.communicate("\n", 60)
    assert status_and_steps(stepscope) == ("complete", 9)


def kill(launcher):
    processes = psutil.Process(launcher.pid).children(recursive=True)
    launcher.kill()
    launcher.wait(60)
    wait_until(lambda: not alive(processes))


def test_only_its_own_node_knows_at_once_that_a_recorder_died(stepscope, library, node):
    kill(start_paused(stepscope, node("compute", "none")))
    assert listed(stepscope, node("login", "none")) == [("run", "running")]
    assert listed(stepscope, node("compute", "none")) == [("run", "interrupted")]
    assert os.listdir(library) == ["run.stepscope"]
    assert status_and_steps(stepscope) == ("interrupted", 5)


def test_a_live_recording_of_the_last_release_is_left_alone(stepscope, library, node):
    kill(start_paused(stepscope, node("compute")))
    (library / ".run.stepscope.journals/lock").write_text("")
    assert listed(stepscope, node("login")) == [("run", "running")]
    assert listed(stepscope, node("compute")) == [("run", "interrupted")]


def test_a_journal_that_could_not_be_read_is_not_deleted(stepscope, library):
    header = '{"type":"stepscope_journal","version":99}'
    stepscope.run("record", "--name", "run", "--", "sh", "-c", 'echo "$0" >"$STEPSCOPE_JOURNAL_DIR/x.journal"', header)
    assert (library / ".run.stepscope.journals/x.journal").exists()


def test_journals_whose_file_was_deleted_are_set_aside(stepscope, library):
    kill(start_paused(stepscope, {}))
    (library / "run.stepscope").unlink()
    stepscope.run("record", "--name", "run", "--", *TRAINER, 2)
    assert status_and_steps(stepscope) == ("complete", 2)
    (aside,) = library.glob(".run.stepscope.journals-*")
    assert status_and_steps(stepscope, aside) == ("interrupted", 5)


@pytest.mark.parametrize("lost", ["nothing", "library", "output"])
def test_a_killed_run_outside_the_library_survives_the_loss_of_either(stepscope, library, tmp_path, lost):
    launcher = start_paused(stepscope, {}, "-o", "out/run.stepscope")
    mirror = tmp_path / "out/.run.stepscope.journals"
    wait_until(lambda: sum(path.read_text().count('"step"') for path in mirror.glob("recorder-*")) == 5)
    kill(launcher)
    if lost != "nothing":
        shutil.rmtree(library if lost == "library" else tmp_path / "out")
    assert listed(stepscope, {}) == [("run", "interrupted")] * (lost == "output")
    assert status_and_steps(stepscope, "run" if lost == "output" else "out/run.stepscope") == ("interrupted", 5)
    assert [path.name for path in tmp_path.glob("*/*")] == ["run.stepscope"]


@pytest.mark.parametrize("name", ["", "same", "long" * 30], ids=["default", "named", "long"])
@pytest.mark.parametrize("command", ["record", "import"])
@pytest.mark.parametrize("count", [8, pytest.param(50, marks=pytest.mark.full)])
def test_jobs_that_start_at_once_get_a_name_each(stepscope, library, tmp_path, node, count, command, name):
    trace = Trace()
    trace.kernel(GEMM, 1, 5, launched=0.5)
    work = ["--", "true"] if command == "record" else [trace.save(tmp_path / "trace.json")]
    arguments = [command, *(["--name", name] if name else []), *work]
    program, stepscope.program = stepscope.program, Path("sh")
    gate = ["-c", 'read go; exec "$@"', "sh", program]
    jobs = [stepscope.start(*gate, *arguments, env=node(f"node{number}", "none")) for number in range(count)]
    time.sleep(0.05)
    for job in jobs:
        job.stdin.close()
    assert [job.stderr.read() for job in jobs if job.wait(300)] == []
    stepscope.program = program
    runs = stepscope.json("list")
    assert len({run["name"] for run in runs}) == len(runs) == len(os.listdir(library)) == count
    assert {run["status"] for run in runs} == {"complete"}
    if name:
        assert "already" in stepscope.run(*arguments, status=1).stderr
