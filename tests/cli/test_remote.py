"""`record --on`, against an sshd of the test's own on loopback."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

SSHD = Path("/usr/sbin/sshd")
TRAINER = (sys.executable, "-I", Path(__file__).parent / "scripts" / "journalling_trainer.py")
TUNABLE = Path(__file__).parent / "scripts" / "tunable.py"
# Five steps, and five more once the file `go` exists.
PAUSING = f"""
import os, runpy, sys, time
sys.argv = ["", "5"]
script = runpy.run_path({str(TRAINER[2])!r})
print("paused", flush=True)
while not os.path.exists("go"):
    time.sleep(0.02)
for index in range(5, 10):
    script["write"]("step", index=index, start=time.monotonic_ns(), end=time.monotonic_ns() + 1000, spans=[])
    time.sleep(0.002)
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def host_cache(tmp_path, monkeypatch):
    """Starts the host `box`, and gives its cache folder."""
    if not SSHD.exists():
        pytest.skip("openssh-server is not installed")
    folder = tmp_path / "ssh"
    folder.mkdir()
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\n"
        f"StrictModes no\nUsePAM yes\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        f"SetEnv XDG_CACHE_HOME={folder}/cache\nForceCommand echo Welcome; sh\n"
    )
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        f"Host locked\n IdentityFile {folder}/host\nHost box\n IdentityFile {folder}/user\n"
        f"Host *\n HostName 127.0.0.1\n Port {port}\n User {getpass.getuser()}\n IdentitiesOnly yes\n BatchMode yes\n"
        f" UserKnownHostsFile {folder}/known\n"
    )
    (folder / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/config "$@"\n')
    (folder / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    with subprocess.Popen(
        [SSHD, "-D", "-e", "-f", folder / "sshd_config"], stderr=subprocess.PIPE, text=True
    ) as server:
        assert "listening" in server.stderr.readline()
        yield folder / "cache/stepscope/remote"
        server.terminate()


def start_pausing(stepscope, tmp_path):
    process = stepscope.start("record", "--on", f"box:{tmp_path}", "--name", "far", "--", *TRAINER[:2], "-c", PAUSING)
    assert process.stdout.readline() == "paused\n"
    wait_until(lambda: stepscope.json("show", "far")["steps"]["count"] == 5)
    assert stepscope.json("show", "far")["status"] == "running"
    return process


def test_a_script_is_recorded_there_and_its_words_stay_text(stepscope, host_cache, tmp_path):
    folder = tmp_path / "a $(folder)"
    folder.mkdir()
    (folder / "train.py").write_text(
        "import sys, torch\nprint(sys.argv[1:])\n"
        "optimizer = torch.optim.SGD([weight := torch.ones(4, requires_grad=True)])\n"
        "for _ in range(20):\n    weight.sum().backward()\n    optimizer.step()\nsys.exit(7)\n"
    )
    words = ["$(touch made); 'a' \"b\"\n", "", "--password", "madeUpSecret"]
    done = stepscope.run("record", "--on", f"box:{folder}", "--", sys.executable, "train.py", *words, status=7)
    assert done.stdout == f"{words}\n"
    run = stepscope.json("show", "train")
    assert (run["status"], run["steps"]["count"]) == ("failed", 20)
    assert run["kernels"]
    assert b"madeUpSecret" not in (stepscope.library / "train.stepscope").read_bytes()
    assert [path.name for path in folder.iterdir()] == ["train.py"]
    wait_until(lambda: not list((host_cache / "runs").iterdir()))

    [agent] = (path for path in host_cache.iterdir() if path.name != "runs")
    (agent / "kept").touch()
    stepscope.run("record", "--on", "box", "--", *TRAINER, 3)
    assert sorted(host_cache.iterdir()) == sorted([agent, host_cache / "runs"])
    assert (agent / "kept").exists()


def test_training_outlives_the_connection_and_is_fetched(stepscope, host_cache, tmp_path):
    process = start_pausing(stepscope, tmp_path)
    [ssh] = psutil.Process(process.pid).children()
    ssh.kill()
    assert "stepscope fetch" in process.communicate()[1]
    assert stepscope.json("show", "far")["status"] == "interrupted"
    (tmp_path / "go").touch()
    stepscope.run("fetch", "far")
    run = stepscope.json("show", "far")
    assert (run["status"], run["steps"]["count"]) == ("complete", 10)
    assert "whole already" in stepscope.run("fetch", "far", status=1).stderr


def test_ctrl_c_reaches_the_script_there(stepscope, host_cache, tmp_path):
    process = start_pausing(stepscope, tmp_path)
    os.killpg(process.pid, signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate()[1]
    run = stepscope.json("show", "far")
    assert (process.returncode, run["status"], run["steps"]["count"]) == (130, "cancelled", 5)


@pytest.mark.parametrize(
    ("place", "command", "status", "cause"),
    [
        ("-oProxyCommand=true", "true", 2, "is not a host"),
        ("box;true", "true", 2, "is not a host"),
        ("locked", "true", 1, "Permission denied"),
        ("box:/no/such/folder", "true", 1, "/no/such/folder"),
        ("box", "no-such-python", 1, "cannot run no-such-python"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_run(stepscope, host_cache, place, command, status, cause):
    assert cause in stepscope.run("record", f"--on={place}", "--", command, status=status).stderr
    assert not list(stepscope.library.glob("*"))


def test_changes_are_applied_there(stepscope, host_cache):
    flags = ["--name", "far", "--steps", 6, "--kernels", "off", "--apply", "loader_workers=1"]
    stepscope.run("record", "--on", "box", *flags, "--", sys.executable, TUNABLE)
    assert stepscope.json("show", "far")["settings"]["loader_workers"]["observed"] == 1


@pytest.mark.full
def test_a_script_is_tuned_there_and_its_folder_is_left_alone(stepscope, host_cache, tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "train.py").write_text("open('written', 'w')\n" + TUNABLE.read_text())
    done = stepscope.run("tune", "--json", "--budget", 120, "--on", f"box:{folder}", "--", sys.executable, "train.py")
    result = json.loads(done.stdout)
    assert result["best"], done.stderr
    assert result["trials"][0]["learning"] == "identical"
    assert f"--on box:{folder}" in result["command"]
    assert [path.name for path in folder.iterdir()] == ["train.py"]
    wait_until(lambda: not list((host_cache / "runs").iterdir()))
