"""One specification gives the same training on every engine."""

from __future__ import annotations

import json
import socket
from pathlib import Path
from typing import Any

import pytest

from . import models
from .runs import RunFile, finetune, quick_flags, write_reviews

full = pytest.mark.full
SETTINGS = [
    *("device", "precision", "batch_size", "grad_accum", "padded_length", "parameters", "trainable_parameters"),
    *("grad_checkpointing", "loader_workers", "threads", "optimizer", "attention", "model", "world_size"),
]


def model_and_data(stepscope: Any, name: str) -> list[object]:
    """A model folder with a tokenizer, and texts of several lengths."""
    flags = ["--data", write_reviews(stepscope.folder / "reviews.csv"), "--padding", "longest"]
    untrained = models.save_tiny(name, stepscope.folder / "untrained")
    finetune(stepscope, "--model", untrained / "config.json", *flags, "--steps", 1, "--save-to", "model")
    (stepscope.folder / "model/tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    return ["--model", "model", *flags, "--learning-rate", 0.003, "--steps", 8]


@pytest.mark.parametrize(
    ("engine", "name", "options"),
    [
        ("trainer", "distilbert", "--grad-accum 2 --freeze-layers 1 --eval-every 4 --save-every 4"),
        ("loop", "gpt2", "--grad-accum 2 --grad-checkpointing --loader-workers 1 --eval-every 4 --save-every 4"),
        pytest.param("trainer", "t5", "--grad-accum 2 --grad-checkpointing", marks=full),
        pytest.param("trainer", "qwen3", "--grad-accum 2 --optimizer sgd --attention plain", marks=full),
        pytest.param("trainer", "bert", "--precision bf16 --loader-workers 1", marks=full),
        pytest.param("loop", "bert", "--precision fp16", marks=full),
        pytest.param("loop", "t5", "--freeze-layers 2 --optimizer sgd", marks=full),
    ],
)
def test_losses_and_settings_match_the_worker(stepscope: Any, engine: str, name: str, options: str) -> None:
    flags = [*model_and_data(stepscope, name), *options.split()]
    ours, theirs = finetune(stepscope, *flags), finetune(stepscope, *flags, "--engine", engine)
    assert theirs.steps("loss") == pytest.approx(ours.steps("loss"), rel=0.05 if "--precision" in options else 1e-3)
    for column in ("samples", "tokens", "padded_tokens"):
        assert theirs.steps(column) == ours.steps(column)
    assert {key: theirs.observed[key] for key in SETTINGS} == pytest.approx(
        {key: ours.observed[key] for key in SETTINGS}
    )
    assert theirs.facts["framework"] == engine
    assert "aten::mm" in theirs.operators
    for phase in ("eval", "checkpoint"):
        assert any(theirs.steps(f"{phase}_ns")) == ("--eval-every" in options)


@full
@pytest.mark.parametrize(("engine", "name"), [("trainer", "bert"), ("loop", "gpt2"), ("loop", "t5")])
def test_adapters_match_the_workers_and_are_merged_when_saved(
    stepscope: Any, tmp_path: Path, engine: str, name: str
) -> None:
    flags = ["--model", models.save_tiny(name, tmp_path / "model"), "--lora-rank", 2]
    ours, theirs = finetune(stepscope, *flags), finetune(stepscope, *flags, "--engine", engine, "--save-to", "tuned")
    assert theirs.observed["trainable_parameters"] == ours.observed["trainable_parameters"]
    assert theirs.steps("loss")[0] == pytest.approx(ours.steps("loss")[0], rel=1e-4)
    assert models.load(tmp_path / "tuned").num_parameters() == models.load(tmp_path / "model").num_parameters()


@full
@pytest.mark.parametrize(("kind", "head"), [("gpt_neox", "ForCausalLM"), ("electra", "ForSequenceClassification")])
def test_python_engines_take_other_architectures(stepscope: Any, tmp_path: Path, kind: str, head: str) -> None:
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind, "vocab_size": 99, **models.BERT}))
    run = finetune(stepscope, "--model", "config.json", "--engine", "loop")
    assert run.observed["model"].endswith(head)
    assert len(run.steps("loss")) == 4


@full
@pytest.mark.parametrize("engine", ["loop", "trainer"])
def test_two_processes_train_like_two_micro_batches(stepscope: Any, tmp_path: Path, engine: str) -> None:
    flags = ["--model", models.save_tiny("bert", tmp_path / "model"), "--learning-rate", 0.003]
    run = finetune(stepscope, *flags, "--engine", engine, "--processes", 2)
    assert run.observed["world_size"] == stepscope.json("show", run.path)["ranks"] == 2
    losses = [loss for (loss,) in run.query("SELECT avg(loss) FROM steps GROUP BY step ORDER BY step")]
    assert losses == pytest.approx(finetune(stepscope, *flags, "--grad-accum", 2).steps("loss"), rel=1e-3)


@full
def test_two_machines_join_at_the_rendezvous(stepscope: Any, tmp_path: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    flags = ["--engine", "loop", "--machines", 2, "--rendezvous", address]
    other = stepscope.start("finetune", *quick_flags(*flags), "--machine-rank", 1, "-o", "other.run")
    assert finetune(stepscope, *flags).observed["world_size"] == 2
    assert other.wait(120) == 0
    assert RunFile(tmp_path / "other.run").query("SELECT DISTINCT rank FROM steps") == [(1,)]


@full
def test_compile_takes_effect(stepscope: Any) -> None:
    run = finetune(stepscope, "--engine", "loop", "--compile")
    assert run.observed["compiled"]
    assert run.steps("compiles")[0] > 0


@full
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--engine loop --device cuda", "CUDA is not available, because"),
        ("--engine trainer --precision fp16", "no fp16 on a CPU"),
        ("--engine loop --batch 4000 --seq-len 512 --memory-limit 0.5", "Out of memory"),
    ],
)
def test_failures_are_worded_as_the_workers(stepscope: Any, flags: str, message: str) -> None:
    assert message in finetune(stepscope, *flags.split(), status=1, env={"CUDA_VISIBLE_DEVICES": ""}).errors
