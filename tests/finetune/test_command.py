"""`stepscope finetune` on the LibTorch engine: what it records, and that each option takes effect."""

from __future__ import annotations

import json
from pathlib import Path
from statistics import mean
from typing import Any

import pytest
import torch
import transformers
from safetensors.torch import load_file

from . import models
from .runs import finetune, write_reviews


def test_a_run_has_its_steps_settings_and_operators(stepscope: Any) -> None:
    run = finetune(stepscope, "--steps", 12, "--grad-accum", 2)
    shown = stepscope.json("show", run.path)
    assert (shown["status"], shown["steps"]["count"], shown["gpu"]) == ("complete", 12, None)
    assert sum(shown["phases_s"].values()) == pytest.approx(shown["steps"]["mean_s"])
    assert all(shown["phases_s"][phase] > 0 for phase in ("data", "forward", "backward", "optimizer"))
    for key, value in {"device": "cpu", "precision": "fp32", "batch_size": 4, "grad_accum": 2, "threads": 1}.items():
        assert shown["settings"][key] == {**shown["settings"][key], "requested": value, "observed": value}
    assert run.steps("samples") == [8] * 12
    assert run.steps("tokens") == run.steps("padded_tokens") == [128] * 12
    assert min(run.steps("memory_bytes")) > 0
    held = shown["memory"]["at_peak_bytes"]
    assert held["parameters"] == 4 * shown["settings"]["parameters"]["observed"]
    assert held["optimizer"] == pytest.approx(2 * held["parameters"], rel=0.01)
    assert run.steps("role")[-4:] == ["clean", "profiled", "profiled", "profiled"]
    assert {"aten::addmm", "aten::_fused_adamw_"} <= run.operators
    assert run.facts["window_flops_per_step"] == pytest.approx(
        stepscope.json("estimate", "--model", "distilbert-tiny", "--gpu", "T4", "--seq-len", 16)["flops_per_step"], 0.02
    )
    assert not list(stepscope.folder.glob(".*"))


def test_the_real_distilbert_trains_on_a_text_file(stepscope: Any, tmp_path: Path) -> None:
    hub_id = "distilbert/distilbert-base-uncased"
    models.download(hub_id)
    (tmp_path / "two.jsonl").write_text('{"text": "Unbelievably good!", "label": 1}\n{"text": "No", "label": 0}\n')
    run = finetune(stepscope, "--model", hub_id, "--data", "two.jsonl", "--batch", 2, "--steps", 2)
    tokenizer = transformers.AutoTokenizer.from_pretrained(models.download(hub_id))
    assert run.steps("tokens") == [sum(map(len, tokenizer(["Unbelievably good!", "No"])["input_ids"]))] * 2
    assert run.observed["parameters"] == 66_955_010


def test_the_tuned_model_has_learnt_and_loads_in_transformers(stepscope: Any, tmp_path: Path) -> None:
    data = write_reviews(tmp_path / "reviews.csv")
    run = finetune(stepscope, "--data", data, "--steps", 80, "--learning-rate", 2e-3, "--save-to", "tuned")
    assert mean(run.steps("loss")[-10:]) < 0.2
    model = models.load(tmp_path / "tuned")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(tmp_path / "tuned/tokenizer.json"))
    for text, label in {"lovely warm superb": "good", "dull awful cold": "bad"}.items():
        assert (
            model.config.id2label[model(tokenizer(text, return_tensors="pt").input_ids).logits.argmax().item()] == label
        )


def test_padding_changes_the_padded_tokens_only(stepscope: Any, tmp_path: Path) -> None:
    flags = ["--data", write_reviews(tmp_path / "reviews.csv"), "--seq-len", 32, "--steps", 16]
    runs = [finetune(stepscope, *flags, "--padding", padding) for padding in ("max", "longest", "bucket")]
    assert len({sum(run.steps("tokens")) for run in runs}) == 1
    padded = [sum(run.steps("padded_tokens")) for run in runs]
    assert 16 * 4 * 32 == padded[0] > padded[1] > padded[2]


def test_tokens_are_cached_by_content(stepscope: Any, tmp_path: Path) -> None:
    def cached() -> dict[Path, int]:
        finetune(stepscope, "--data", "reviews.csv")
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/stepscope/tokens/*/examples.*")}

    write_reviews(tmp_path / "reviews.csv")
    assert len(first := cached()) == 1
    assert cached() == first
    write_reviews(tmp_path / "reviews.csv", rows=10)
    assert len(cached()) == 2


@pytest.mark.parametrize(
    ("flags", "key", "value", "operator"),
    [
        (["--precision", "bf16"], "precision", "bf16", "aten::_to_copy"),
        (["--precision", "fp16"], "precision", "fp16", "aten::_amp_update_scale_"),
        (["--optimizer", "sgd"], "optimizer", "SGD", "aten::_fused_sgd_"),
        (["--attention", "fused"], "attention", "sdpa", "aten::scaled_dot_product_attention"),
        (["--attention", "plain"], "attention", "eager", "aten::softmax"),
        (["--grad-checkpointing"], "grad_checkpointing", True, "aten::addmm"),
        (["--threads", 3], "threads", 3, "aten::addmm"),
        (["--loader-workers", 2, "--prefetch", 3], "loader_workers", 2, "aten::addmm"),
        (["--freeze-layers", 2], "trainable_parameters", 65 * 64 + 65 * 2, "aten::addmm"),
        (["--lora-rank", 4], "trainable_parameters", 65 * 64 + 65 * 2 + 2 * 2 * 4 * 128, "aten::addmm"),
    ],
)
def test_an_option_is_observed(stepscope: Any, flags: list[object], key: str, value: object, operator: str) -> None:
    run = finetune(stepscope, *flags)
    assert run.observed[key] == value
    assert operator in run.operators


def test_what_a_cpu_cannot_do_is_warned_of_and_shown_as_not_applied(stepscope: Any) -> None:
    run = finetune(stepscope, "--precision", "tf32", "--pin-memory")
    assert "Warning: tf32" in run.errors
    assert "Warning: --pin-memory" in run.errors
    assert (run.observed["precision"], run.observed["pin_memory"]) == ("fp32", False)
    assert stepscope.json("show", run.path)["findings"][0]["id"] == "setting_not_applied"


def test_emulated_precision_is_warned_of(stepscope: Any) -> None:
    run = finetune(stepscope, "--precision", "fp16")
    assert ("no fp16 instructions" in run.errors) == ("fp16" not in run.facts["cpu_fast_precisions"])


def test_only_the_seed_changes_the_losses(stepscope: Any) -> None:
    losses = finetune(stepscope).steps("loss")
    assert finetune(stepscope, "--loader-workers", 3, "--eval-every", 1, "--kernels", "off").steps("loss") == losses
    assert finetune(stepscope, "--seed", 1).steps("loss") != losses


def test_evaluation_and_saving_keep_their_intervals(stepscope: Any) -> None:
    run = finetune(
        stepscope, "--steps", 6, "--eval-every", 2, "--eval-batches", 2, "--save-every", 3, "--kernels", "off"
    )
    assert run.steps("eval_ns > 0") == [0, 1, 0, 1, 0, 1]
    assert run.steps("checkpoint_ns > 0") == [0, 0, 1, 0, 0, 1]
    assert run.facts["eval_loss"] > 0
    assert not run.operators


def test_adapters_change_only_queries_and_values(stepscope: Any, tmp_path: Path) -> None:
    before = load_file(models.save_tiny("qwen3", tmp_path / "model") / "model.safetensors")
    finetune(stepscope, "--model", "model", "--lora-rank", 2, "--freeze-layers", 1, "--save-to", "tuned")
    after = load_file(tmp_path / "tuned/model.safetensors")
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {f"model.layers.{layer}.self_attn.{part}_proj.weight" for layer in (1, 2) for part in "qv"}
    assert all(torch.linalg.matrix_rank(after[name] - before[name], atol=1e-6) == 2 for name in changed)


def test_random_weights_need_only_a_config(stepscope: Any, tmp_path: Path) -> None:
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "t5", **models.T5, "vocab_size": 50}))
    assert "--weights random" in finetune(stepscope, "--model", tmp_path, status=1).errors
    run = finetune(stepscope, "--model", tmp_path, "--weights", "random", "--target-len", 5)
    assert run.facts["decoder_length"] == 5
    assert run.steps("loss") == finetune(stepscope, "--model", "config.json", "--target-len", 5).steps("loss")


def test_pickled_weights_are_converted(stepscope: Any, tmp_path: Path) -> None:
    folder = models.save_tiny("gpt2", tmp_path / "model")
    losses = finetune(stepscope, "--model", folder).steps("loss")
    torch.save(models.tiny_model("gpt2").state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert finetune(stepscope, "--model", folder).steps("loss") == losses


def test_a_specification_file_repeats_the_run(stepscope: Any) -> None:
    first = finetune(stepscope, "--seed", 5, "--grad-accum", 2, "--save-spec", "run.json")
    assert finetune(stepscope, "--spec", "run.json").steps("loss") == first.steps("loss")
    assert finetune(stepscope, "--spec", "run.json", "--grad-accum", 3).observed["grad_accum"] == 3


def test_a_saved_specification_replaces_only_its_own_source(stepscope, tmp_path):
    saved = tmp_path / "run.json"
    saved.write_text('{"seed": 5}')
    refused = stepscope.run("finetune", "--model", "distilbert-tiny", "--save-spec", saved, status=1)
    assert "exists already" in refused.stderr
    assert saved.read_text() == '{"seed": 5}'
    finetune(stepscope, "--spec", saved, "--grad-accum", 3, "--save-spec", saved)
    assert json.loads(saved.read_text()).items() >= {"seed": 5, "grad-accum": 3}.items()


@pytest.mark.full
@pytest.mark.parametrize("preset", ["distilbert", "bert", "gpt2", "t5-small"])
def test_full_size_presets_train(stepscope: Any, preset: str) -> None:
    assert all(0 < loss < 20 for loss in finetune(stepscope, "--model", preset, "--steps", 2).steps("loss"))
