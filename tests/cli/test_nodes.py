"""A recorder on each node of one job, with a shared folder."""

import sqlite3
import statistics
import sys
from pathlib import Path

SCRIPTS = Path(__file__).parent / "scripts"
TRAINER = (sys.executable, "-I", SCRIPTS / "journalling_trainer.py")
SRUN = {"SLURM_JOB_ID": "41", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}


def test_two_nodes_with_skewed_clocks_give_one_aligned_run(stepscope, tmp_path):
    script = (sys.executable, SCRIPTS / "skewed_node.py")
    nodes = [
        stepscope.start("record", "-o", "out/job.stepscope", "--", *script, rank, ahead, tmp_path / "store", env=SRUN)
        for rank, ahead in ((0, 0), (1, -3600.5))
    ]
    errors = [node.communicate()[1] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0], errors
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["job.stepscope"]
    run = stepscope.json("show", "out/job.stepscope")
    assert (run["status"], run["ranks"], run["steps"]["count"]) == ("complete", 2, 20)
    assert "straggler_rank" in [finding["id"] for finding in run["findings"]]
    query = "SELECT max(start_ns + duration_ns) - min(start_ns + duration_ns) FROM steps GROUP BY step"
    apart = [row[0] for row in sqlite3.connect(tmp_path / "out/job.stepscope").execute(query)]
    assert statistics.median(apart) < 0.5e9 * run["steps"]["mean_s"]


def test_unrelated_tasks_of_one_srun_keep_their_own_runs(stepscope):
    tasks = [stepscope.start("record", "--", *TRAINER, steps, env=SRUN) for steps in (4, 6)]
    assert [task.wait() for task in tasks] == [0, 0]
    assert sorted(stepscope.json("show", path)["steps"]["count"] for path in stepscope.library.iterdir()) == [4, 6]


def test_a_node_whose_folder_is_not_shared_saves_its_own_part(stepscope):
    stepscope.run("record", "-o", "part.stepscope", "--", "sh", "-c", "exit 3", "--nnodes=2", status=3)
    assert stepscope.json("show", "part.stepscope")["status"] == "failed"
    assert not list(stepscope.folder.glob("*.nodes-*"))
