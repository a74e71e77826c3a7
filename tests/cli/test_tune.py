"""`stepscope tune` on unchanged scripts."""

import json
import shlex
import signal
import socket
import sys
from pathlib import Path

import pytest

COMMAND = ("--", sys.executable, Path(__file__).parent / "scripts" / "tunable.py")

SLOW_ROWS = """
import time, torch

class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 20000

    def __getitem__(self, index):
        time.sleep(0.01)
        return dict.fromkeys(("input_ids", "labels"), (torch.arange(8) * index + index // 50) % 50)

torch.set_num_threads(1)
"""
LOOPS = {
    "trainer": """
from transformers import BertConfig, BertForMaskedLM, Trainer, TrainingArguments
sizes = dict(vocab_size=50, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16)
arguments = TrainingArguments("out", save_steps=10, use_cpu=True)
Trainer(BertForMaskedLM(BertConfig(**sizes)), arguments, train_dataset=Rows()).train()
""",
    "lightning": """
import lightning

class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = torch.nn.Embedding(50, 8)

    def training_step(self, batch):
        return self.network(batch["input_ids"]).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

lightning.Trainer(max_epochs=1).fit(Task(), torch.utils.data.DataLoader(Rows(), 8, shuffle=True))
""",
    "torchrun": """
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(50, 8))
optimizer = torch.optim.Adam(model.parameters())
for batch in torch.utils.data.DataLoader(Rows(), 8, sampler=torch.utils.data.DistributedSampler(Rows())):
    model(batch["input_ids"]).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
""",
}
WIDE = """
import sys, torch
from torch import nn

class Model(nn.Sequential):
    def forward(self, inputs):
        if sys.argv[1] == "low_rate" and torch.is_autocast_enabled("cpu"):
            optimizer.param_groups[0]["lr"] = 9e-5
        return super().forward(inputs)

model = Model(nn.Linear(512, 1024), nn.GELU(), nn.Dropout(0.1), *(nn.Linear(1024, 1024) for _ in range(3)))
optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
while True:
    inputs = torch.randn(1024, 512)
    nn.functional.cross_entropy(model(inputs), inputs.argmax(1)).backward()
    optimizer.step()
    optimizer.zero_grad()
"""


def tune(stepscope, *flags, **variables):
    return json.loads(stepscope.run("tune", "--json", *flags, *COMMAND, env=variables).stdout)


def tune_source(stepscope, source, *arguments, launcher=(), budget=200, **variables):
    (stepscope.folder / "train.py").write_text(source)
    command = [sys.executable, *launcher, "train.py", *arguments]
    return json.loads(stepscope.run("tune", "--json", "--budget", budget, "--", *command, env=variables).stdout)


def trial_of_workers(result):
    return next(trial for trial in result["trials"] if "loader_workers" in trial["changes"])


@pytest.mark.full
def test_a_slow_loader_is_fixed_proven_and_saved(stepscope):
    result = tune(stepscope, "--budget", 200, "--name", "job")
    best = result["best"]
    assert best["changes"]["loader_workers"] >= 2
    assert best["confirmed"]
    assert trial_of_workers(result)["learning"] == "identical"
    assert 1 < best["speedup_ci95"][0] <= best["speedup"] <= best["speedup_ci95"][1]
    assert result["best_exact"]["learning"] in ("identical", "rounding")
    assert f"DataLoader(..., num_workers={best['changes']['loader_workers']})" in result["paste"]
    assert [run["name"] for run in result["saved"]] == ["job-before", "job-after"]
    assert stepscope.json("show", "job-after")["settings"]["loader_workers"]["observed"] >= 2

    _, record, *rest = shlex.split(result["command"])
    stepscope.run(record, "--steps", 6, "--kernels", "off", *rest)


@pytest.mark.full
@pytest.mark.parametrize(
    ("loop", "line"),
    [("trainer", "dataloader_num_workers="), ("lightning", "num_workers="), ("torchrun", "num_workers=")],
)
def test_a_framework_is_tuned_and_leaves_no_files(stepscope, loop, line):
    launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"] * (loop == "torchrun")
    result = tune_source(stepscope, SLOW_ROWS + LOOPS[loop], launcher=launcher)
    assert (trial_of_workers(result)["learning"], trial_of_workers(result)["learning_proven"]) == ("identical", True)
    assert line in " ".join(result["paste"])
    assert not {"out", "lightning_logs"} & {path.name for path in stepscope.folder.iterdir()}


@pytest.mark.full
@pytest.mark.skipif("_bf16" not in Path("/proc/cpuinfo").read_text(), reason="This CPU has no bf16")
@pytest.mark.parametrize(("fault", "learning"), [("", "precision"), ("low_rate", "differs")])
def test_bf16_is_lower_precision_and_hides_no_fault(stepscope, fault, learning):
    trial = next(each for each in tune_source(stepscope, WIDE, fault)["trials"] if "precision" in each["changes"])
    assert (trial["learning"], trial["learning_proven"]) == (learning, True)


def test_what_cannot_be_changed_from_outside_is_not_tried(stepscope):
    """Python starts these collections itself, and the attention is written out by hand."""
    source = """
import torch
torch.set_num_threads(1)
layer = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(layer.parameters(), 0.1)
while True:
    cycles = [[[]] for _ in range(50_000)]
    rows = layer(torch.randn(8, 512, 8))
    ((rows @ rows.mT).softmax(-1) @ rows).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
    result = tune_source(stepscope, source, budget=1)
    offered = [*result["untried"], *(key for trial in result["trials"] for key in trial["changes"])]
    assert stepscope.json("show", result["saved"][0]["name"])["other_parts_s"]["gc"] > 0.02 * result["baseline_s"]
    assert not [change for change in offered if change.startswith(("gc_collect", "attention"))]


def test_a_trial_uploads_nothing_to_the_hub(stepscope):
    source = f"""
import runpy, torch
from huggingface_hub import HfApi, create_repo
HfApi().upload_file(path_or_fileobj=b"weights", path_in_repo="model.bin", repo_id=create_repo("mine").repo_id)
runpy.run_path({str(COMMAND[2])!r}, run_name="__main__")
"""
    with socket.create_server(("127.0.0.1", 0)) as hub:
        endpoint = f"http://127.0.0.1:{hub.getsockname()[1]}"
        assert tune_source(stepscope, source, budget=1, HF_ENDPOINT=endpoint, HF_HUB_OFFLINE="0")["baseline_s"] > 0
        hub.setblocking(False)
        with pytest.raises(BlockingIOError):
            hub.accept()


@pytest.mark.parametrize("fault", ["no_zero_grad", "no_dropout", "low_rate", "mean_of_means", "repeated_stream"])
def test_a_planted_fault_is_rejected_under_the_loosest_class(stepscope, fault):
    result = tune(stepscope, "--allow", "draws", "--budget", 100, FAULT=fault)
    trial = trial_of_workers(result)
    assert (trial["learning"], trial["learning_proven"], trial["kept"]) == ("differs", True, False)
    assert result["best"] is None


def test_random_augmentation_in_workers_is_other_draws_and_needs_allowing(stepscope):
    done = stepscope.run("tune", "--budget", 100, *COMMAND, env={"FAULT": "augmentation"})
    text = " ".join(done.stdout.split())
    assert "draws not kept" in text
    assert "--allow draws" in text
    assert "Nothing to gain" not in text


@pytest.mark.full
def test_other_draws_are_kept_where_allowed(stepscope):
    best = tune(stepscope, "--allow", "draws", "--budget", 200, FAULT="augmentation")["best"]
    assert (best["learning"], best["learning_proven"]) == ("draws", True)


@pytest.mark.parametrize(("fault", "problem"), [("crash", "cannot be shared"), ("memory", "ran out of memory")])
def test_a_trial_that_dies_is_a_result(stepscope, fault, problem):
    result = tune(stepscope, "--budget", 100, FAULT=fault)
    assert problem in trial_of_workers(result)["problem"]
    assert trial_of_workers(result)["speedup"] is None
    assert result["best"] is None


def test_an_interrupt_keeps_the_trials_so_far(stepscope):
    process = stepscope.start("tune", "--json", "--budget", 80, *COMMAND)
    next(line for line in process.stderr if line.startswith("Confirming"))
    process.send_signal(signal.SIGINT)
    result = json.loads(process.stdout.read())
    assert process.wait() == 130
    assert result["cancelled"]
    assert trial_of_workers(result)["learning"] == "identical"
    assert not (result["best"] or {}).get("confirmed")
    assert Path(result["saved"][0]["path"]).exists()


def test_a_script_that_fails_unchanged_is_an_error(stepscope):
    done = stepscope.run("tune", "--", sys.executable, "-c", "raise SystemExit('no data here')", status=1)
    assert "no data here" in done.stderr
    assert stepscope.json("list") == []


@pytest.mark.parametrize("flags", [[], ["--budget", "0", "--", "true"], ["--allow", "differs", "--", "true"]])
def test_bad_arguments_start_nothing(stepscope, flags):
    assert "Recording" not in stepscope.run("tune", *flags, status=2).stderr
