"""Memory on a CPU, and snapshots as data."""

import os
import pickle
import sys

import pytest
from constructed import GIB, Journal

MIB = 1 << 20
LOOP = """
import sys, torch
from torch import nn

torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(512, 512, bias=False), nn.Tanh(), nn.Linear(512, 512, bias=False), nn.Tanh())
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
kept = []
for step in range(40):
    model(torch.randn(1024, 512)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    if sys.argv[1] == "leak":
        kept.append(torch.ones(8 << 20, dtype=torch.uint8))
    if sys.argv[1] == "huge" and step == 2:
        torch.empty(1 << 50, dtype=torch.uint8)
"""


def shown_after(stepscope, mode, status=0):
    (stepscope.folder / "train.py").write_text(LOOP)
    stepscope.run("record", "--name", "run", "--", sys.executable, "train.py", mode, status=status)
    return stepscope.json("show", "run")


def test_the_peak_of_a_cpu_run_is_split_by_role(stepscope):
    shown = shown_after(stepscope, "")
    parts = shown["memory"]["at_peak_bytes"]
    assert parts["parameters"] == 2 * MIB
    assert parts["optimizer"] == pytest.approx(4 * MIB, rel=0.001)
    # The input, a kept output, and two gradients on their way back, of 2 MiB each.
    assert parts["activations"] == pytest.approx(8 * MIB, abs=2.1 * MIB)
    assert shown["memory"]["largest_batch"] > 1024
    assert "memory_leak" not in {finding["id"] for finding in shown["findings"]}


def test_a_leak_on_a_cpu_names_its_line(stepscope):
    (finding,) = (each for each in shown_after(stepscope, "leak")["findings"] if each["id"] == "memory_leak")
    assert finding["where"][0]["line"] == 14
    assert "8.00 MiB a step" in finding["summary"]


def test_a_refused_allocation_on_the_host_leads_the_verdict(stepscope):
    finding = shown_after(stepscope, "huge", status=1)["findings"][0]
    assert finding["id"] == "out_of_memory"
    assert finding["where"][0]["line"] == 16


@pytest.mark.parametrize(
    ("in_workers", "changes"), [(24, {"loader_workers": 4}), (2, {"batch_size": 4, "grad_accum": 2})]
)
def test_the_systems_kill_is_laid_on_whoever_held_the_memory(stepscope, tmp_path, in_workers, changes):
    journal = Journal(tmp_path / "job", loader_workers=8).repeat(5, {"forward": 30, "backward": 60}, samples=8)
    journal.facts(out_of_memory=True, memory_bytes=32 * GIB, other_processes_bytes=in_workers * GIB)
    journal.write("cpu_sample", time=journal.time(400), run_cores=1, other_cores=0, memory_bytes=31 * GIB)
    journal.write("end", time=journal.time(450), status="failed", message="The system killed a process.")
    finding = stepscope.json("show", journal.save(None))["findings"][0]
    assert (finding["id"], finding["changes"]) == ("out_of_memory", changes)
    assert f"{31 - in_workers}.0" in finding["evidence"]


def snapshot():
    def event(action, address, mebibytes, file="train.py", name="main"):
        frames = [{"filename": file, "line": 7, "name": name}]
        return {"action": action, "addr": address, "size": mebibytes * MIB, "frames": frames}

    old = {"state": "active_allocated", "size": 5 * MIB, "requested_size": 5 * MIB, "frames": []}
    trace = [
        event("alloc", 1 << 45, 30, "mod\u00e8le.py", "forward"),
        event("alloc", 2 << 45, 10, "/lib/torch/optim/adam.py", "step"),
        event("free_completed", 1 << 45, 30),
        event("alloc", 1 << 45, 20),
    ]
    segment = {"device": 0, "address": 4096, "total_size": 64 * MIB, "blocks": [old]}
    return {"segments": [segment], "device_traces": [trace, []]}


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_snapshot_reads_alike_in_every_protocol(stepscope, protocol):
    (stepscope.folder / "memory.pickle").write_bytes(pickle.dumps(snapshot(), protocol))
    stepscope.run("import", "memory.pickle")
    (run,) = stepscope.json("list")
    memory = stepscope.json("show", run["name"])["memory"]
    expected = {"parameters": 0, "gradients": 0, "optimizer": 10 * MIB, "activations": 30 * MIB, "other": 5 * MIB}
    assert memory["at_peak_bytes"] == expected
    assert (memory["holders"][0]["file"], memory["reserved_bytes"]) == ("mod\u00e8le.py", 64 * MIB)


def test_a_snapshot_in_which_all_is_freed_has_its_peak(stepscope):
    allocation = snapshot()["device_traces"][0][0]
    content = {"segments": [], "device_traces": [[allocation, {**allocation, "action": "free_completed"}]]}
    (stepscope.folder / "memory.pickle").write_bytes(pickle.dumps(content))
    assert stepscope.json("show", "memory.pickle")["memory"]["peak_bytes"] == 30 * MIB


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("executed",)


@pytest.mark.parametrize(
    "content",
    [pickle.dumps({**snapshot(), "extra": MakesFolder()}), pickle.dumps(snapshot())[:-40]],
    ids=["code", "cut"],
)
def test_a_pickle_that_is_not_plain_data_is_refused_by_name(stepscope, content):
    (stepscope.folder / "memory.pickle").write_bytes(content)
    assert "memory.pickle" in stepscope.run("show", "memory.pickle", status=1).stderr
    assert not (stepscope.folder / "executed").exists()
