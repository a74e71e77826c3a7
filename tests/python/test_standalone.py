"""Recording without the native launcher."""

import json
import os
import re
import signal
import subprocess
import time

import pytest
from support.results import read_journals
from support.runners import PACKAGE_PARENT, PYTHON, TIMEOUT_S, environment, write_script

from stepscope.standalone.machine import core_quota, out_of_memory_kills

WITHOUT_PROGRAM = f'sys.path.insert(0, "{PACKAGE_PARENT}"); os.environ["STEPSCOPE_PROGRAM"] = ""; import stepscope'


def start_command(folder, *arguments, **variables):
    return subprocess.Popen(
        [PYTHON, "-m", "stepscope", "record", *map(str, arguments)],
        cwd=folder,
        env=environment(search_path=[PACKAGE_PARENT], **{"STEPSCOPE_PROGRAM": "", **variables}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def run_command(folder, *arguments, **variables):
    process = start_command(folder, *arguments, **variables)
    output, errors = process.communicate(timeout=TIMEOUT_S)
    return process.returncode, output, errors


def test_the_command_leaves_one_zip_and_a_line(tmp_path):
    script = write_script(tmp_path, "print(sys.argv[1:]); train(1000)")
    status, output, errors = run_command(script.parent, "--steps=12", "--", PYTHON, script, "--", "--token", "abc")
    assert (status, output) == (0, "['--', '--token', 'abc']\n")
    assert re.search(r"12 steps, [\d.e-]+ s/it", errors)
    assert sorted(path.name for path in script.parent.iterdir()) == ["train.py", "train.stepscope.zip"]
    archive = script.parent / "train.stepscope.zip"
    (launcher,), (sampler,), (recorder,) = (
        read_journals(archive, name) for name in ("launcher", "sampler", "recorder")
    )
    assert launcher.of_type("run")[0]["source"].endswith("train.py -- --token '***'")
    assert (len(recorder.steps), len(recorder.of_type("trace"))) == (12, 1)
    assert 1 <= sampler.facts["usable_cores"] <= os.cpu_count()
    assert max(sample["run_cores"] for sample in sampler.of_type("cpu_sample")) > 0


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ([PYTHON, "-I", "-c", "pass"], 0, "`python -I`"),
        ([PYTHON, "-c", "raise SystemExit(5)"], 5, "No training step was seen"),
        (["no-such-program"], 127, "cannot run no-such-program"),
        ([], 2, "give the command"),
    ],
)
def test_the_command_explains_itself(tmp_path, command, status, message):
    result = run_command(tmp_path, "--", *command)
    assert result[0] == status
    assert message in result[2]
    assert [path.suffix for path in tmp_path.iterdir()] == [".zip"] * (status in (0, 5))


def test_a_cancelled_command_keeps_its_recording(tmp_path):
    process = start_command(
        tmp_path, "-o", "run.zip", "--", PYTHON, "-c", "import time; print(flush=True); time.sleep(600)"
    )
    process.stdout.readline()
    time.sleep(0.5)
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=TIMEOUT_S)
    assert process.returncode == 128 + signal.SIGTERM
    assert read_journals(tmp_path / "run.zip", "launcher")[0].records[-1]["status"] == "cancelled"


def test_a_native_program_that_fails_loses_nothing(tmp_path):
    run_command(tmp_path, "--name", "a/b", "--", PYTHON, "-c", "pass", STEPSCOPE_PROGRAM="false")
    assert [path.name for path in tmp_path.iterdir()] == ["a-b.stepscope.zip"]


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "150000 100000\n"}, 1.5),
        (
            "3:cpu,cpuacct:/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"},
            2,
        ),
        ("0::/", {}, float("inf")),
    ],
)
def test_control_groups_limit_the_cores(tmp_path, membership, files, cores):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert core_quota(tmp_path, membership) == cores


@pytest.mark.parametrize(
    ("membership", "file"), [("0::/a", "a/memory.events"), ("4:memory:/a", "memory/memory.oom_control")]
)
def test_kills_for_memory_are_counted_in_the_control_group(tmp_path, membership, file):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("oom_kill_disable 0\noom 9\noom_kill 7\n")
    assert out_of_memory_kills(tmp_path, membership) == 7


def test_a_block_restores_everything_that_it_changed(bare):
    result = bare(f"""
        {WITHOUT_PROGRAM}
        import argparse, gc
        from torch.optim.optimizer import _global_optimizer_post_hooks as hooks
        def state():
            owners = [nn.Module, torch.optim.Optimizer, DataLoader, torch.autograd, os, argparse.ArgumentParser]
            lists = [list(each) for each in (sys.meta_path, gc.callbacks, hooks)]
            return [dict(vars(owner)) for owner in owners], torch.save, lists
        model = mlp(); optimizer = sgd(model); torch.optim.lr_scheduler.StepLR(optimizer, 1)
        train_step(model, optimizer)
        before = state()
        with stepscope.record("limited", steps=3) as run:
            with stepscope.record("inner"):
                while True: train_step(model, optimizer)
        print(run.path.name, state() == before)
        try:
            with stepscope.record("broken"):
                train_step(model, optimizer); 1 / 0
        except ZeroDivisionError:
            print(state() == before)
    """)
    assert result.output == "limited.stepscope.zip True\nTrue\n"
    folder = result.script.parent
    assert len(read_journals(folder / "limited.stepscope.zip")[0].steps) == 3
    assert read_journals(folder / "broken.stepscope.zip", "launcher")[0].records[-1]["status"] == "failed"


def test_a_block_does_not_make_a_compiled_model_compile_again(bare):
    result = bare(f"""
        {WITHOUT_PROGRAM}
        class Model(nn.Sequential):
            def forward(self, x): return self[0](x)
        graphs = []
        model = torch.compile(Model(*mlp()), backend=lambda graph, _: graphs.append(1) or graph.forward, fullgraph=True)
        optimizer = sgd(model)
        for _ in range(2):
            train_step(model, optimizer)
            with stepscope.record(output="run.zip"):
                for _ in range(2): train_step(model, optimizer)
        print(len(graphs))
    """)
    (journal,) = read_journals(result.script.parent / "run.zip")
    assert (result.output, len(journal.steps), journal.observed["compiled"]) == ("1\n", 2, True)


@pytest.mark.current_libraries
def test_a_notebook_cell_run_twice(tmp_path):
    from jupyter_client.manager import start_new_kernel

    cell = "%%stepscope tuning --steps 50\nfor i in range(20):\n    train_step(model, optimizer); pause()\ni"
    variables = environment(search_path=[PACKAGE_PARENT], STEPSCOPE_PROGRAM="", IPYTHONDIR=str(tmp_path / ".ipython"))
    manager, client = start_new_kernel(startup_timeout=TIMEOUT_S, cwd=str(tmp_path), env=variables)

    def execute(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=TIMEOUT_S)
        return reply["content"]["status"], json.dumps([message["content"] for message in messages[2:]])

    try:
        assert execute("from toys import *; model = mlp(); optimizer = sgd(model)\nimport stepscope")[0] == "ok"
        for _ in range(2):
            status, shown = execute(cell)
            assert status == "ok"
            assert "20 steps" in shown
            assert '"text/plain": "19"' in shown
        assert execute("with stepscope.record(steps=2): train(100)")[0] == "ok"
        assert "whole number" in execute("%%stepscope --steps 0\npass")[1]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    for name, steps in (("tuning", 20), ("tuning-2", 20), ("notebook", 2)):
        (journal,) = read_journals(tmp_path / f"{name}.stepscope.zip")
        journal.check_consistency()
        assert len(journal.steps) == steps
    assert read_journals(tmp_path / "tuning.stepscope.zip")[0].busiest_site("other")[0] == "pause"
