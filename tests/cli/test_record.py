"""`stepscope record`: the command is left alone, and the run's status is true however things end."""

from __future__ import annotations

import json
import os
import pty
import random
import signal
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
import pytest

if TYPE_CHECKING:
    from conftest import Stepscope

TRAINER = (sys.executable, "-I", Path(__file__).parent / "scripts" / "journalling_trainer.py")
TORCH_LOOP = """
import torch
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(1000):
    model(torch.ones(2, 4)).sum().backward()
    optimizer.step()
"""


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def alive(processes: list[psutil.Process]) -> list[psutil.Process]:
    def runs(process: psutil.Process) -> bool:
        try:
            return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return False

    return list(filter(runs, processes))


def start_waiting(stepscope: Stepscope, manner: str = "wait") -> tuple[subprocess.Popen[str], list[psutil.Process]]:
    """The launcher, after five steps, and its guardian, trainer and helper."""
    launcher = stepscope.start("record", "--name", "run", "--", *TRAINER, 5, manner)
    assert launcher.stdout
    trainer, helper = (psutil.Process(int(word)) for word in launcher.stdout.readline().split())
    return launcher, [trainer.parent(), trainer, helper]


def status_and_steps(stepscope: Stepscope, name: str = "run") -> tuple[str, int]:
    run = stepscope.json("show", name)
    return run["status"], run["steps"]["count"]


def query(path: Path, sql: str) -> list[Any]:
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def test_streams_arguments_and_status_pass_through(stepscope: Stepscope) -> None:
    arguments = ["", "a b", "[x,y]", "--", "--name", "--help", "$HOME"]
    script = 'cat; printf "<%s>" "$@"; echo warning >&2; exit 7'
    done = stepscope.run("record", "--", "sh", "-c", script, "sh", *arguments, stdin="typed\n", status=7)
    assert done.stdout == "typed\n" + "".join(f"<{argument}>" for argument in arguments)
    assert done.stderr.startswith("warning\n")
    assert status_and_steps(stepscope, "sh") == ("failed", 0)


def test_the_recorder_is_configured_through_the_environment(stepscope: Stepscope) -> None:
    done = stepscope.run("record", "--steps", 4, "--kernels", "off", "--", "env", env={"PYTHONPATH": "/mine"})
    variables = dict(line.split("=", 1) for line in done.stdout.splitlines() if "=" in line)
    boot, mine = variables["PYTHONPATH"].split(":")
    assert (Path(boot) / "sitecustomize.py").exists()
    assert (mine, variables["STEPSCOPE_MAX_STEPS"], variables["STEPSCOPE_KERNELS"]) == ("/mine", "4", "off")
    assert Path(variables["STEPSCOPE_JOURNAL_DIR"]).is_absolute()


def test_a_real_loop_ends_after_the_steps_asked_for(stepscope: Stepscope) -> None:
    done = stepscope.run("record", "--name", "run", "--steps", 12, "--", sys.executable, "-c", TORCH_LOOP)
    assert done.stdout == ""
    assert status_and_steps(stepscope) == ("complete", 12)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [(["-I", "-c", "pass"], "python -I"), (["-c", "import torch"], "optimizer"), (["-c", "exit(3)"], "status 3")],
)
def test_says_why_no_step_was_seen(stepscope: Stepscope, arguments: list[str], reason: str) -> None:
    assert reason in stepscope.run("record", "--", sys.executable, *arguments, status=None).stderr


def test_a_missing_program_leaves_no_run(stepscope: Stepscope, library: Path) -> None:
    done = stepscope.run("record", "--", "no-such-program", status=127)
    assert done.stderr == "stepscope: Cannot run no-such-program: No such file or directory.\n"
    assert list(library.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["record"], "command"),
        (["record", "--steps", "0", "--", "true"], "--steps"),
        (["record", "--kernels", "all", "--", "true"], "--kernels"),
        (["record", "--stepz", "3", "--", "true"], "--stepz"),
        (["finetune", "--model", "distilbert-tiny", "--batch", "many"], "--batch"),
        (["doctor", "--jsno"], "--jsno"),
    ],
)
def test_a_bad_flag_is_named(stepscope: Stepscope, library: Path, arguments: list[str], cause: str) -> None:
    assert cause in stepscope.run(*arguments, status=2).stderr
    assert not list(library.glob("*"))


def test_an_existing_file_is_kept_and_the_command_not_run(stepscope: Stepscope, tmp_path: Path) -> None:
    (tmp_path / "taken.stepscope").write_text("mine")
    assert stepscope.run("record", "-o", "taken.stepscope", "--", "echo", "ran", status=1).stdout == ""
    assert (tmp_path / "taken.stepscope").read_text() == "mine"


def test_secrets_are_not_stored(stepscope: Stepscope, tmp_path: Path) -> None:
    arguments = ["--hub_token", "hunter2", "-t", "hunter2-env"]
    stepscope.run("record", "-o", "run.stepscope", "--", "true", *arguments, env={"HF_TOKEN": "hunter2-env"})
    stored = (tmp_path / "run.stepscope").read_bytes()
    assert b"--hub_token '***'" in stored
    assert b"hunter2" not in stored


@pytest.mark.parametrize("cancel", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_cancels(stepscope: Stepscope, cancel: int) -> None:
    launcher, processes = start_waiting(stepscope)
    assert status_and_steps(stepscope) == ("running", 5)
    launcher.send_signal(cancel)
    assert launcher.wait(60) == 128 + cancel
    assert alive(processes) == processes[2:]
    processes[2].kill()
    assert status_and_steps(stepscope) == ("cancelled", 5)


def test_a_signal_to_the_whole_group_arrives_once(stepscope: Stepscope) -> None:
    launcher, _ = start_waiting(stepscope, "tidy")
    os.killpg(launcher.pid, signal.SIGINT)
    assert launcher.communicate(timeout=60)[0] == "interrupts: 1\n"
    assert launcher.returncode == 0
    assert status_and_steps(stepscope) == ("cancelled", 5)


def test_the_script_reads_the_terminal_and_gets_ctrl_c_once(stepscope: Stepscope) -> None:
    keyboard, terminal = pty.openpty()
    launcher = stepscope.start(
        *("record", "--name", "run", "--", "sh", "-c", 'read steps; exec "$@" "$steps" tidy', "sh", *TRAINER),
        stdin=terminal,
        preexec_fn=lambda: os.close(os.open(os.ttyname(terminal), os.O_RDWR)),
    )
    os.write(keyboard, b"4\n")
    assert launcher.stdout
    launcher.stdout.readline()
    os.write(keyboard, b"\x03")
    assert launcher.communicate(timeout=60)[0] == "interrupts: 1\n"
    os.close(keyboard)
    os.close(terminal)
    assert status_and_steps(stepscope) == ("cancelled", 4)


def test_repeated_cancels_end_a_script_that_ignores_them(stepscope: Stepscope) -> None:
    launcher, processes = start_waiting(stepscope, "stubborn")
    wait_until(lambda: launcher.send_signal(signal.SIGTERM) or not alive(processes))
    launcher.wait(60)
    assert status_and_steps(stepscope) == ("cancelled", 5)


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_killing_the_launcher_interrupts_and_leaves_no_orphan(
    stepscope: Stepscope, library: Path, kill: Callable[[int, int], None]
) -> None:
    launcher, processes = start_waiting(stepscope)
    kill(launcher.pid, signal.SIGKILL)
    launcher.wait(60)
    wait_until(lambda: not alive(processes))
    assert status_and_steps(stepscope) == ("interrupted", 5)
    assert [path.name for path in library.iterdir()] == ["run.stepscope"]


@pytest.mark.parametrize("victim", [0, 1], ids=["guardian", "trainer"])
def test_killing_a_child_fails_the_run(stepscope: Stepscope, victim: int) -> None:
    launcher, processes = start_waiting(stepscope)
    processes[victim].kill()
    assert "killed" in launcher.communicate(timeout=60)[1]
    assert launcher.returncode == 137
    assert alive(processes) == (processes[2:] if victim == 1 else [])
    for detached in alive(processes):
        detached.kill()
    assert status_and_steps(stepscope) == ("failed", 5)


def test_running_out_of_memory_keeps_the_steps(stepscope: Stepscope) -> None:
    script = TORCH_LOOP.replace("1000", "4") + "torch.empty(2**60, dtype=torch.uint8)"
    stepscope.run("record", "--name", "run", "--", sys.executable, "-c", script, status=1)
    assert "can't allocate memory" in query(stepscope.library / "run.stepscope", "SELECT status_message FROM run")[0][0]
    assert status_and_steps(stepscope) == ("failed", 4)


@pytest.mark.parametrize(
    ("victim", "how", "exit_status", "status"),
    [
        ("launcher", signal.SIGINT, 130, "cancelled"),
        ("launcher", signal.SIGKILL, -9, "interrupted"),
        ("worker", signal.SIGKILL, 1, "failed"),
    ],
)
def test_a_stopped_finetune_keeps_its_steps(
    stepscope: Stepscope, victim: str, how: int, exit_status: int, status: str
) -> None:
    launcher = stepscope.start("finetune", "--model", "distilbert-tiny", "--steps", 1_000_000, "--name", "run")
    wait_until(lambda: (stepscope.library / "run.stepscope").exists() and status_and_steps(stepscope)[1] >= 2)
    guardian, worker = psutil.Process(launcher.pid).children(recursive=True)
    os.kill(worker.pid if victim == "worker" else launcher.pid, how)
    assert launcher.wait(60) == exit_status
    wait_until(lambda: not alive([guardian, worker]))
    found, steps = status_and_steps(stepscope)
    assert found == status
    assert steps >= 2


def test_the_cpu_is_sampled(stepscope: Stepscope, tmp_path: Path) -> None:
    stepscope.run("record", "-o", "run.stepscope", "--", "sh", "-c", '"$@"; true', "sh", *TRAINER, 3, "spin")
    run = tmp_path / "run.stepscope"
    [(cores, memory)] = query(run, "SELECT max(run_cores), max(memory_bytes) FROM cpu_samples")
    assert 0 < cores < 2
    assert 100e6 < memory < 200e6


def test_recordings_started_at_once_get_a_run_each(stepscope: Stepscope) -> None:
    launchers = [stepscope.start("record", "--", *TRAINER, steps) for steps in (30, 40, 50)]
    stepscope.run("list")
    assert [launcher.wait(60) for launcher in launchers] == [0, 0, 0]
    runs = sorted(status_and_steps(stepscope, str(path)) for path in stepscope.library.iterdir())
    assert runs == [("complete", 30), ("complete", 40), ("complete", 50)]


def with_library_on(stepscope: Stepscope, mount_options: str, script: str) -> subprocess.CompletedProcess[str]:
    """Runs a shell script in a mount namespace of its own, where the library is a small file system."""
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", stepscope.folder]).returncode != 0:
        pytest.skip("this system allows no mount namespace")
    stepscope.library.mkdir()
    script = f'mount -t tmpfs -o {mount_options} none "$STEPSCOPE_LIBRARY"; {script}'
    program, stepscope.program = stepscope.program, Path("unshare")
    return stepscope.run("-rm", "sh", "-c", script, program, *TRAINER, status=None)


def test_a_read_only_library_is_named_before_training_starts(stepscope: Stepscope) -> None:
    done = with_library_on(stepscope, "ro", '"$0" record -- echo trained')
    assert (done.returncode, done.stdout) == (1, "")
    assert str(stepscope.library) in done.stderr
    assert "Read-only file system" in done.stderr


def test_a_disk_that_fills_keeps_the_status_and_the_run_for_later(stepscope: Stepscope) -> None:
    script = """
        "$0" record --name run -- sh -c '"$@" 5; cat /dev/zero >"$STEPSCOPE_LIBRARY/filler"; exit 0' sh "$@" || exit
        rm "$STEPSCOPE_LIBRARY/filler"
        "$0" show run --json"""
    done = with_library_on(stepscope, "size=1m", script.strip())
    assert done.returncode == 0
    assert "not saved" in done.stderr
    run = json.loads(done.stdout)
    assert run["steps"]["count"] == 5
    assert run["status"] != "running"


def kill_one_of(launcher: subprocess.Popen[str], chance: random.Random) -> str:
    """Kills the launcher or a descendant, waits for all to go, and returns what they printed."""
    processes = [psutil.Process(launcher.pid)]
    with suppress(psutil.NoSuchProcess):
        processes += processes[0].children(recursive=True)
        chance.choice(processes).kill()
    output = launcher.communicate(timeout=60)[0]
    wait_until(lambda: not alive(processes))
    return output


@pytest.mark.full
def test_a_hundred_kills_at_random_moments_spoil_nothing(stepscope: Stepscope, library: Path, tmp_path: Path) -> None:
    chance = random.Random(1)
    kernel = {"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "dur": 5}
    (tmp_path / "trace.json").write_text(
        json.dumps({"traceEvents": [{**kernel, "ts": 10 * n} for n in range(200_000)]})
    )
    start = time.monotonic()
    stepscope.run("import", "trace.json", "--name", "import-whole")
    import_seconds = time.monotonic() - start
    for number in range(90):
        is_import = number % 3 == 0
        arguments = ["import", "trace.json"] if is_import else ["record"]
        command = [] if is_import else ["--", *TRAINER, 50]
        launcher = stepscope.start(*arguments, "--name", f"{arguments[0]}-{number}", *command)
        time.sleep(chance.uniform(0, import_seconds if is_import else 0.25))
        kill_one_of(launcher, chance)

    # The real recorder, which prints when each step ends.
    loop = TORCH_LOOP + "    import time; print(time.monotonic(), flush=True); time.sleep(0.05)"
    for number in range(10):
        launcher = stepscope.start(
            "record", "--name", f"torch-{number}", "--kernels", "off", "--", sys.executable, "-c", loop
        )
        assert launcher.stdout
        first = os.read(launcher.stdout.fileno(), 1).decode()
        time.sleep(chance.uniform(0, 3))
        killed_at = time.monotonic()
        old_steps = sum(float(end) < killed_at - 1 for end in (first + kill_one_of(launcher, chance)).split())
        assert status_and_steps(stepscope, f"torch-{number}")[1] >= old_steps

    stepscope.run("list")
    runs = list(library.glob("*.stepscope"))
    assert len(runs) > 40
    assert not [folder for folder in library.glob(".*.journals") if library / folder.stem[1:] in runs]
    for path in runs:
        assert query(path, "PRAGMA integrity_check") == [("ok",)]
        run = stepscope.json("show", path)
        assert run["status"] != "running"
        assert not path.name.startswith("import") or run["gpu"]["kernel_count"] == 200_000
