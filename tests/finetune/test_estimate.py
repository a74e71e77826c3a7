"""`stepscope estimate` against PyTorch's FLOP counter and transformers' parameter counts."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pytest
import torch
import transformers
from torch.utils.checkpoint import set_checkpoint_early_stop
from torch.utils.flop_counter import FlopCounterMode

from stepscope.engines.model import build_model

from . import models

TASKS = {"distilbert": "classification", "bert": "classification", "t5": "seq2seq"}


def counted_by_pytorch(folder: Path, kind: str, options: dict[str, Any]) -> tuple[int, int]:
    spec = {"weights": "random", "attention": "plain", "freeze-layers": 0, "lora-rank": 0, "grad-checkpointing": False}
    task = TASKS.get(kind, "causal")
    model = build_model({"model_folder": folder, "task": task, "spec": {**spec, **options}})
    inputs = torch.full((3, 20), 5)
    labels = {"classification": inputs[:, 0] * 0, "seq2seq": inputs[:, :7].contiguous(), "causal": inputs}[task]
    with FlopCounterMode(display=False) as counter, set_checkpoint_early_stop(False):
        model(input_ids=inputs, labels=labels).loss.backward()
    # transformers makes the rotary angles with a matrix multiply, which is no work of the model's.
    rotary = sum(sum(flops.values()) for name, flops in counter.get_flop_counts().items() if "rotary" in name)
    return counter.get_total_flops() - rotary, sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"grad-checkpointing": True},
        {"freeze-layers": 2},
        {"lora-rank": 4},
        {"freeze-layers": 1, "grad-checkpointing": True},
    ],
    ids=lambda options: "+".join(options),
)
@pytest.mark.parametrize(
    "name", ["distilbert", "bert", "gpt2", "gpt2-untied", "t5", "t5-gated", "llama", "qwen2", "qwen3"]
)
def test_flops_and_parameters_are_exact(stepscope: Any, tmp_path: Path, name: str, options: dict[str, Any]) -> None:
    folder = models.save_tiny(name, tmp_path / "model")
    kind = name.split("-")[0]
    spec = {"model": str(folder), "batch": 3, "seq-len": 20, "target-len": 7 if kind == "t5" else 0, **options}
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    estimate = stepscope.json("estimate", "--spec", "spec.json", "--gpu", "H100")
    assert (estimate["flops_per_step"], estimate["parameters"]) == counted_by_pytorch(folder, kind, options)


@pytest.mark.parametrize("kind", ["distilbert", "bert", "gpt2", "t5", "llama", "mistral", "qwen2", "qwen3"])
def test_missing_keys_take_transformers_defaults(stepscope: Any, tmp_path: Path, kind: str) -> None:
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    with torch.device("meta"):
        model = models.auto_class(kind).from_config(transformers.AutoConfig.for_model(kind))
    assert stepscope.json("estimate", "--model", tmp_path, "--gpu", "T4")["parameters"] == model.num_parameters()


def test_this_machine_is_measured(stepscope: Any) -> None:
    estimate = stepscope.json("estimate", "--model", "bert", "--device", "cpu")
    assert 1e8 < estimate["peak_flops"] < 1e14
    assert estimate["floor_s"] == pytest.approx(estimate["flops_per_step"] / estimate["peak_flops"])
    assert "measured" in " ".join(estimate["arithmetic"])


def test_a_hub_model_needs_only_its_config(stepscope: Any) -> None:
    models.download("distilbert/distilbert-base-uncased")
    estimate = stepscope.json("estimate", "--model", "distilbert/distilbert-base-uncased", "--gpu", "T4")
    assert estimate["parameters"] == 66_955_010


def test_an_unknown_gpu_lists_the_known_ones(stepscope: Any) -> None:
    assert "A100-40GB" in stepscope.run("estimate", "--model", "bert", "--gpu", "Z9", status=2).stderr


def test_flags_outside_the_estimate_are_named(stepscope: Any) -> None:
    result = stepscope.run("estimate", "--model", "bert", "--gpu", "T4", "--loader-workers", 2)
    assert "leaves out --loader-workers" in result.stderr
    assert "Floor:" in result.stdout
