"""On a bad day too, the script does under either launcher what it does alone."""

import contextlib
import os
import pty
import signal
import sys
from pathlib import Path

import psutil
import pytest
from test_record import TRAINER, alive, status_and_steps, wait_until

PACKAGE_PARENT = Path(__file__).resolve().parents[2] / "core" / "python"
COUNTS_INTERRUPTS = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
for count in range(5):
    print(count, flush=True)
    signal.sigwait([signal.SIGINT])
print("more" if signal.sigtimedwait([signal.SIGINT], 0.3) else "no more", flush=True)
"""


@pytest.fixture(params=["native", "standalone"])
def record(request, stepscope, program):
    """Starts a recording into out/run.stepscope."""

    def start(*command, **options):
        arguments = ["record", "-o", "out/run.stepscope", "--", *command]
        if request.param == "native":
            return stepscope.start(*arguments, **options)
        stepscope.program = Path(sys.executable)
        env = {"PYTHONPATH": str(PACKAGE_PARENT), "STEPSCOPE_PROGRAM": str(program)}
        process = stepscope.start("-m", "stepscope", *arguments, env=env, **options)
        stepscope.program = program
        return process

    return start


@pytest.mark.parametrize("sender", ["terminal", "kill", "killpg"])
def test_every_ctrl_c_arrives_once(stepscope, record, sender):
    keyboard, terminal = pty.openpty()
    on_terminal = {"stdin": terminal, "preexec_fn": lambda: os.close(os.open(os.ttyname(terminal), os.O_RDWR))}
    command = ["sh", "-c", 'trap : INT; "$1" -I -c "$0" && "$@" 6', COUNTS_INTERRUPTS, *TRAINER]
    if sender == "kill":
        command = [
            sys.executable,
            "-I",
            "-c",
            COUNTS_INTERRUPTS + "import os, sys; os.execv(sys.argv[1], sys.argv[1:])",
        ]
        command += [*TRAINER, 6]
    launcher = record(*command, **(on_terminal if sender == "terminal" else {}))
    for count in range(5):
        assert launcher.stdout.readline() == f"{count}\n"
        # As between two presses of a key, the launcher gets time to deal with the last.
        wait_until(lambda: is_waiting(launcher))
        os.write(keyboard, b"\x03") if sender == "terminal" else getattr(os, sender)(launcher.pid, signal.SIGINT)
    assert (launcher.communicate(timeout=60)[0], launcher.returncode) == ("no more\n", 0)
    os.close(keyboard)
    os.close(terminal)
    assert status_and_steps(stepscope, "out/run.stepscope") == ("complete", 6)


def is_waiting(launcher):
    process = psutil.Process(launcher.pid)
    with contextlib.suppress(psutil.NoSuchProcess):
        return all(each.status() == psutil.STATUS_SLEEPING for each in [process, *process.children()])
    return False


@pytest.mark.parametrize("ending", ["exit 1", "kill -9 $$", "kill -TERM 0"])
@pytest.mark.parametrize("detach", ["setsid", "nohup"])
def test_detached_children_live_on(record, detach, ending):
    if (detach, ending) == ("nohup", "kill -TERM 0"):
        ending = "kill -HUP 0"
    helper = f"{detach} sh -c 'echo $$ >pid; exec sleep 600' >/dev/null 2>&1 &"
    launcher = record("sh", "-c", f"{helper} until [ -s pid ]; do sleep 0.01; done; cat pid; {ending}")
    child = psutil.Process(int(launcher.communicate(timeout=60)[0]))
    assert launcher.returncode != 0
    assert alive([child])
    child.kill()


def test_a_cancel_ends_what_was_not_detached(stepscope):
    launcher = stepscope.start("record", "--", "sh", "-c", "trap '' INT; sleep 600 & trap - INT; echo $!; wait")
    child = psutil.Process(int(launcher.stdout.readline()))
    launcher.send_signal(signal.SIGINT)
    launcher.wait(60)
    assert not alive([child])


def test_a_script_may_clear_its_output_folder(stepscope, record, tmp_path):
    script = '"$@" 3; until rm -r out; do :; done; sleep 0.6; mkdir out; "$@" 4; ls -A out'
    launcher = record("sh", "-c", script, "sh", *TRAINER)
    assert (launcher.communicate(timeout=60)[0], launcher.returncode) == ("", 0)
    assert status_and_steps(stepscope, "out/run.stepscope") == ("complete", 7)
    left = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")}
    assert left - {"library"} == {"out", "out/run.stepscope"}


def test_a_cleared_library_is_named_as_the_cause(stepscope):
    errors = stepscope.run("record", "--", "sh", "-c", 'rm -r "$STEPSCOPE_LIBRARY"').stderr
    assert "was deleted while the command ran" in errors
