"""`record --apply` changes an unchanged script. Each script reports for itself what it ran with."""

import json
import sys

import pytest

PLAIN = """
import gc, json, sys
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

seen = {"calls": 0}

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.head = nn.MultiheadAttention(8, 2, batch_first=True), nn.Linear(8, 1)

    def block(self, inputs):
        seen["calls"] += 1
        states, weights = self.attention(inputs, inputs, inputs)
        seen.update(has_weights=weights is not None, inner=str(states.dtype))
        return states

    def forward(self, inputs):
        return self.head(checkpoint(self.block, inputs, use_reentrant=False))

torch.set_num_threads(2)
torch.autograd.set_detect_anomaly(True)
model = Model()
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
loader = torch.utils.data.DataLoader(torch.randn(32, 4, 8), 4)
for batch in loader:
    output = model(batch)
    output.detach().numpy()
    output.sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    cycle = []
    cycle.append(cycle)
    del cycle
    seen["collected"] = gc.collect() > 0
seen.update(workers=loader.num_workers, prefetch=loader.prefetch_factor, persistent=loader.persistent_workers)
seen.update(threads=torch.get_num_threads(), anomaly=torch.is_anomaly_enabled(), fused=optimizer.defaults["fused"])
seen["loaded"] = any(name.startswith(("stepscope.changes", "stepscope.trial")) for name in sys.modules)
print(json.dumps(seen))
"""
TRAINER = """
import json
import torch
from transformers import BertConfig, BertForMaskedLM, Trainer, TrainingArguments

sizes = dict(vocab_size=50, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16)
model = BertForMaskedLM(BertConfig(**sizes, attn_implementation="eager"))
rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(50, (64, 8))]
arguments = TrainingArguments(
    "out", per_device_train_batch_size=2, gradient_accumulation_steps=4, gradient_checkpointing=True, max_steps=6,
    optim="adamw_torch", save_strategy="no", report_to="none", disable_tqdm=True, use_cpu=True,
)
Trainer(model, arguments, train_dataset=rows).train()
print(json.dumps({"attention": model.config._attn_implementation, "checkpointing": model.is_gradient_checkpointing}))
"""
LIGHTNING = """
import json
import lightning, torch

class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 1))

    def training_step(self, batch):
        return self.network(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

trainer = lightning.Trainer(max_steps=6, detect_anomaly=True, logger=False, enable_checkpointing=False)
trainer.fit(Task(), torch.utils.data.DataLoader(torch.randn(64, 8), 4))
print(json.dumps({"workers": trainer.train_dataloader.num_workers, "fused": trainer.optimizers[0].defaults["fused"]}))
"""
RANKS = """
import json
import torch
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

torch.distributed.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
reductions = []
model.register_comm_hook(None, lambda state, bucket: reductions.append(1) or allreduce_hook(state, bucket))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
torch.manual_seed(torch.distributed.get_rank())
for micro_batches in (3, 3, 3, 2, 3, 3):
    for _ in range(micro_batches):
        model(torch.randn(4, 8)).square().mean().backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    optimizer.zero_grad()
if torch.distributed.get_rank() == 0:
    print(json.dumps({"reductions": len(reductions), "weights": model.module.weight[0].tolist()}))
torch.distributed.destroy_process_group()
"""


def record(stepscope, source, changes, launcher=(), status=0):
    (stepscope.folder / "train.py").write_text(source)
    (stepscope.folder / "run.stepscope").unlink(missing_ok=True)
    flags = [word for change in changes.split() for word in ("--apply", change)]
    command = [sys.executable, *launcher, "train.py"]
    return stepscope.run("record", "--kernels", "off", "-o", "run.stepscope", *flags, "--", *command, status=status)


def report_of(done):
    return json.loads(next(line[line.index('{"') :] for line in done.stdout.splitlines() if '{"' in line))


def test_without_the_flag_nothing_is_changed_or_loaded(stepscope):
    assert report_of(record(stepscope, PLAIN, "")) == {
        "calls": 16,
        "has_weights": True,
        "inner": "torch.float32",
        "collected": True,
        "workers": 0,
        "prefetch": None,
        "persistent": False,
        "threads": 2,
        "anomaly": True,
        "fused": None,
        "loaded": False,
    }


def test_changes_combine_in_a_plain_loop(stepscope):
    changes = "prefetch_factor=3 loader_workers=1 persistent_workers=true threads=1 precision=bf16 attention=sdpa"
    changes += " fused_optimizer=on grad_checkpointing=false anomaly_detection=false gc_collect=false"
    assert report_of(record(stepscope, PLAIN, f"{changes} keep_freed_memory=true")) == {
        "calls": 8,
        "has_weights": False,
        "inner": "torch.bfloat16",
        "collected": False,
        "workers": 1,
        "prefetch": 3,
        "persistent": True,
        "threads": 1,
        "anomaly": False,
        "fused": True,
        "loaded": True,
    }
    precision = stepscope.json("show", "run.stepscope")["settings"]["precision"]
    assert (precision["requested"], precision["observed"]) == ("bf16", "bf16")


def test_a_change_without_effect_is_an_error_and_the_run_is_kept(stepscope):
    done = record(stepscope, PLAIN, "batch_size=8 no_sync=true foreach_optimizer=true", status=1)
    message = " ".join(done.stderr.split())
    assert "batch_size=8 did not take effect: the run had 4. It needs transformers' Trainer." in message
    assert "no_sync=true did not take effect" in message
    assert "foreach_optimizer" not in message
    assert stepscope.json("show", "run.stepscope")["steps"]["count"] == 8


@pytest.mark.parametrize("change", ["loader_worker=2", "threads=0", "precision=int4", "compiled", "model=gpt2"])
def test_a_bad_change_starts_nothing(stepscope, change):
    assert change.partition("=")[0] in record(stepscope, "open('ran', 'w')", change, status=2).stderr
    assert not (stepscope.folder / "ran").exists()


def test_trainer_trades_accumulation_for_batch(stepscope):
    changes = "batch_size=8 grad_accum=1 attention=sdpa grad_checkpointing=false fused_optimizer=true precision=bf16"
    assert report_of(record(stepscope, TRAINER, changes)) == {"attention": "sdpa", "checkpointing": False}
    settings = stepscope.json("show", "run.stepscope")["settings"]
    assert (settings["batch_size"]["observed"], settings["grad_accum"]["observed"]) == (8, 1)


def test_lightning_is_changed(stepscope):
    done = record(stepscope, LIGHTNING, "loader_workers=1 fused_optimizer=true anomaly_detection=false precision=bf16")
    assert report_of(done) == {"workers": 1, "fused": True}


def test_no_sync_reduces_once_a_step_and_learns_the_same_even_with_a_short_step(stepscope):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    before, after = (report_of(record(stepscope, RANKS, changes, torchrun)) for changes in ("", "no_sync=true"))
    assert (before["reductions"], after["reductions"]) == (17, 3 + 4)
    assert after["weights"] == pytest.approx(before["weights"], abs=1e-6)


@pytest.mark.full
def test_a_model_is_compiled_in_place(stepscope):
    source = """
import json, torch
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU(), torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(6):
    model(torch.randn(4, 8)).sum().backward()
    optimizer.step()
graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"]
print(json.dumps({"key": next(iter(model.state_dict())), "graphs": graphs}))
"""
    assert report_of(record(stepscope, source, "compiled=true")) == {"key": "0.weight", "graphs": 1}
