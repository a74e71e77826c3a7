"""What is observed and what was requested, for models that a library wraps or moves."""

import sys
from pathlib import Path

import pytest

WITH_PACKAGE = {"PYTHONPATH": Path(__file__).resolve().parents[2] / "core" / "python"}
# One process records each case in turn, since importing the libraries takes most of the time.
PREAMBLE = """
import stepscope, torch
from torch import nn

def network():
    return nn.Sequential(*[nn.Linear(256, 256) for _ in range(4)])

def train(model, inputs=None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        model(torch.empty(8, 256, device="cuda") if inputs is None else inputs).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

def case(name):
    return stepscope.record(output=f"{name}.zip", kernels="off")
"""
SHARDED = """
import os
from torch.distributed import fsdp

rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
torch.distributed.init_process_group("nccl")
for original in (False, True):
    with case(f"fsdp1-{original}-{rank}"):
        policy = fsdp.MixedPrecision(param_dtype=torch.bfloat16)
        options = {"mixed_precision": policy, "use_orig_params": original, "device_id": rank}
        train(fsdp.FullyShardedDataParallel(network().cpu(), **options))
with case(f"fsdp2-{rank}"):
    train(fsdp.fully_shard(network(), mp_policy=fsdp.MixedPrecisionPolicy(param_dtype=torch.bfloat16)))
"""
MOVED = """
import accelerate, lightning, transformers

class Lit(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = network()
    def training_step(self, batch):
        return self.layers(batch).mean()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

def fit(model, **arguments):
    trainer = lightning.Trainer(max_steps=3, logger=False, enable_checkpointing=False, **arguments)
    trainer.fit(model, torch.utils.data.DataLoader(torch.zeros(24, 256), batch_size=8))

config = transformers.BertConfig(num_hidden_layers=1, vocab_size=10, hidden_size=24, intermediate_size=8)
transformers.BertForSequenceClassification(config).save_pretrained("saved")
with case("device_map"):
    model = transformers.AutoModelForSequenceClassification.from_pretrained("saved", device_map="cpu")
    rows = [{"input_ids": torch.ones(8, dtype=torch.long), "labels": 0}] * 24
    arguments = transformers.TrainingArguments("out", max_steps=3, save_strategy="no")
    transformers.Trainer(model, arguments, train_dataset=rows).train()
with case("lightning"):
    fit(Lit().cpu())
with case("lightning_told"):
    fit(Lit().cpu(), accelerator="gpu")
with case("accelerate"):
    train(accelerate.Accelerator().prepare(network().to(torch.device("cpu"))))
with case("moved_again"):
    train(accelerate.Accelerator().prepare(network().to("cpu").cuda()))
with case("moved_by_parts"):
    model = network().cpu()
    for layer in model:
        layer.to("cuda")
    train(model)
with case("moved_by_wrapper"):
    train(nn.DataParallel(network().cpu()))
with case("convolution"):
    train(nn.Conv2d(64, 64, 3).cuda(), torch.empty(8, 64, 32, 32, device="cuda"))
assert not torch.backends.cuda.matmul.allow_tf32
"""


@pytest.fixture(scope="module")
def moved(gpu):
    return gpu.python(PREAMBLE + MOVED, name="Unlisted card", env=WITH_PACKAGE).folder


@pytest.mark.parametrize(
    ("name", "source", "fix"),
    [
        ("device_map", 'device_map="cpu"', "TrainingArguments(use_cpu=True)"),
        ("lightning", ".cpu()", 'Trainer(accelerator="cpu")'),
        ("accelerate", '.to("cpu")', "Accelerator(cpu=True)"),
    ],
)
def test_a_framework_undoes_the_scripts_move(gpu, moved, name, source, fix):
    finding = gpu.json("show", moved / f"{name}.zip")["findings"][0]
    assert finding["id"] == "setting_not_applied"
    assert f"requested cpu by {source} at script_" in finding["evidence"]
    assert fix in finding["fix"]


@pytest.mark.parametrize("name", ["lightning_told", "moved_again", "moved_by_parts", "moved_by_wrapper"])
def test_a_model_that_the_script_sends_to_the_gpu_is_no_alarm(gpu, moved, name):
    device = gpu.json("show", moved / f"{name}.zip")["settings"]["device"]
    assert device["observed"] == "cuda:0"
    assert device["requested"] in (None, "cuda")


def test_a_convolutional_models_speed_is_measured_in_tf32(gpu, moved):
    run = gpu.run(gpu.program, "import", moved / "convolution.zip", "-o", "run.stepscope")
    ((flops,),) = run.query("SELECT value FROM facts WHERE key = 'matmul_flops.tf32'")
    assert flops > 19.5e12, "that is the card's fp32 peak"


def test_fsdp_gives_its_precision_and_the_whole_model(gpu):
    launch = sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node", 2
    folder = gpu.run(*launch, gpu.script(PREAMBLE + SHARDED), count=2, env=WITH_PACKAGE).folder
    for name in ("fsdp1-False", "fsdp1-True", "fsdp2"):
        settings = gpu.json("show", folder / f"{name}-0.zip")["settings"]
        observed = [settings[key]["observed"] for key in ("precision", "parameters", "trainable_parameters", "model")]
        assert observed == ["bf16", 4 * 257 * 256, 4 * 257 * 256, "Sequential"], name
        assert settings["device"]["requested"] is None, name
