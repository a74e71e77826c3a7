"""The recorder together with the native program."""

import re
import subprocess
import sys
import zipfile

from cause_cases import PACKAGE_PARENT, SAVED_RUNS
from support.runners import environment, write_script


def test_a_block_leaves_a_run_file_and_prints_the_verdict(analyst, tmp_path):
    source = """
        import stepscope
        model = mlp(); optimizer = sgd(model)
        for _ in range(2):
            with stepscope.record("tuning") as run:
                for _ in range(20):
                    train_step(model, optimizer); pause()
            print(run.path)
    """
    script = write_script(tmp_path, source)
    variables = {"STEPSCOPE_PROGRAM": str(analyst.program), "STEPSCOPE_LIBRARY": str(tmp_path / "library")}
    variables = environment(search_path=[PACKAGE_PARENT], **variables)
    done = subprocess.run([sys.executable, script], cwd=script.parent, env=variables, capture_output=True, text=True)
    paths = done.stdout.splitlines()
    assert len(set(paths)) == 2, done.stderr
    assert done.stderr.count("[housekeeping]") == 2
    assert list(script.parent.iterdir()) == [script]
    for path in paths:
        run = analyst.show(path)
        assert (run["status"], run["steps"]["count"]) == ("complete", 20)
        assert "aten::addmm" in [kernel["name"] for kernel in run["kernels"]]


def test_journals_of_two_machines_make_one_run(analyst, tmp_path):
    """The second rank's journal is given another host, whose monotonic clock is an hour ahead."""
    folder = tmp_path / "gathered"
    zipfile.ZipFile(SAVED_RUNS / "uneven_ranks.zip").extractall(folder)
    second = next(path for path in folder.iterdir() if '"type":"rank","rank":1' in path.read_text())
    shifted = re.sub(r'"(time|start|end)":(\d+)', lambda m: f'"{m[1]}":{int(m[2]) + 3600 * 10**9}', second.read_text())
    second.write_text(shifted.replace('"host":"host"', '"host":"other"'))
    run, on_one_machine = analyst.show(folder), analyst.show(SAVED_RUNS / "uneven_ranks.zip")
    assert run["ranks"] == 2
    assert run["per_rank"] == on_one_machine["per_rank"]
    assert run["findings"][0]["id"] == "straggler_rank"
