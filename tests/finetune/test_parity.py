"""The worker's loss and gradients against transformers', on the same weights and batch."""

from __future__ import annotations

import json
import subprocess
from itertools import accumulate
from pathlib import Path
from typing import Any

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn.utils.rnn import pad_sequence

from . import models

LENGTHS = [20, 7, 13, 20]
TARGET_LENGTHS = [4, 15, 9, 2]
CLASSES = [1, 0, 0, 1]


def rows(lengths: list[int]) -> list[torch.Tensor]:
    generator = torch.Generator().manual_seed(sum(lengths))
    return [torch.randint(3, models.VOCABULARY, (length,), generator=generator) for length in lengths]


class Worker:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.job = folder / "job"
        self.job.mkdir()
        examples = {"labels": torch.tensor(CLASSES)}
        for name, lengths in [("inputs", LENGTHS), ("targets", TARGET_LENGTHS)]:
            examples[name] = torch.cat(rows(lengths)).int()
            examples[f"{name}_ends"] = torch.tensor(list(accumulate(lengths)))
        save_file(examples, self.job / "examples")
        save_file({"training": torch.arange(len(LENGTHS))}, self.job / "order")

    def run(self, model: Path, *flags: str) -> subprocess.CompletedProcess[str]:
        files = {"model_folder": model, "examples": self.job / "examples", "order": self.job / "order"}
        (self.job / "job.json").write_text(json.dumps(files, default=str))
        usual = ["--weights", "pretrained", "--batch", "4", "--seq-len", "24", "--device", "cpu"]
        return subprocess.run([self.program, "gradients", self.job, *usual, *flags], capture_output=True, text=True)

    def gradients(self, model: Path, *flags: str) -> dict[str, torch.Tensor]:
        result = self.run(model, *flags)
        assert result.returncode == 0, result.stderr
        return {name: value.clone() for name, value in load_file(self.job / "gradients.safetensors").items()}


@pytest.fixture
def ours(worker: Path, tmp_path: Path) -> Worker:
    return Worker(worker, tmp_path)


def reference(model: Any) -> dict[str, torch.Tensor]:
    inputs = pad_sequence(rows(LENGTHS), batch_first=True)
    if "Classification" in type(model).__name__:
        labels = torch.tensor(CLASSES)
    else:
        labels = pad_sequence(rows(TARGET_LENGTHS if model.config.is_encoder_decoder else LENGTHS), True, -100)
    loss = model.eval()(input_ids=inputs, attention_mask=inputs > 0, labels=labels).loss
    loss.backward()
    return {"loss": loss.detach(), **{name: parameter.grad for name, parameter in model.named_parameters()}}


def assert_same(actual: dict[str, torch.Tensor], expected: dict[str, torch.Tensor], tolerance: float = 1e-4) -> None:
    assert actual.keys() == expected.keys()
    # Some gradients, such as a key bias's, are zero but for rounding.
    noise = 1e-3 * max(value.norm() for value in expected.values())
    for name, value in expected.items():
        assert (actual[name] - value).norm() <= tolerance * (value.norm() + noise), name


@pytest.mark.parametrize("attention", ["fused", "plain"])
@pytest.mark.parametrize("name", models.TINY)
def test_tiny_models_match(ours: Worker, tmp_path: Path, name: str, attention: str) -> None:
    folder = models.save_tiny(name, tmp_path / "model")
    assert_same(ours.gradients(folder, "--attention", attention), reference(models.load(folder)))


@pytest.mark.parametrize(
    "hub_id",
    [
        "distilbert/distilbert-base-uncased",
        pytest.param("google-bert/bert-base-cased", marks=pytest.mark.full),
        pytest.param("distilbert/distilgpt2", marks=pytest.mark.full),
        pytest.param("google-t5/t5-small", marks=pytest.mark.full),
        pytest.param("google/flan-t5-small", marks=pytest.mark.full),
        pytest.param("HuggingFaceTB/SmolLM2-135M-Instruct", marks=pytest.mark.full),
    ],
)
def test_real_models_match(ours: Worker, tmp_path: Path, hub_id: str) -> None:
    source = models.download(hub_id)
    model = models.load(source)
    # The real file is read as it is. A classifier's new head goes beside it, as a second shard.
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "body.safetensors").symlink_to(source / "model.safetensors")
    save_file({name: value for name, value in model.state_dict().items() if "classifier" in name}, folder / "head")
    shards = {"weight_map": {"body": "body.safetensors", "head": "head"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(shards))
    config = json.loads((source / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, **models.NO_DROPOUT}))
    assert_same(ours.gradients(folder), reference(model), tolerance=2e-3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sharded_tied_half_precision_weights_load(ours: Worker, tmp_path: Path, dtype: torch.dtype) -> None:
    folder = tmp_path / "model"
    models.tiny_model("qwen3").to(dtype).save_pretrained(folder, max_shard_size="10KB")
    assert len(list(folder.glob("*.safetensors"))) > 2
    assert_same(ours.gradients(folder), reference(models.load(folder)))


@pytest.mark.parametrize("frozen", ["0", "1"])
@pytest.mark.parametrize("name", models.FAMILIES)
def test_checkpointing_gives_the_same_gradients_with_dropout(
    ours: Worker, tmp_path: Path, name: str, frozen: str
) -> None:
    folder = models.save_tiny(name, tmp_path / "model", dropout=True)
    flags = ["--batch", "2", "--grad-accum", "2", "--freeze-layers", frozen]
    plain = ours.gradients(folder, *flags)
    assert_same(ours.gradients(folder, *flags, "--grad-checkpointing"), plain, tolerance=1e-5)
    if name != "qwen3":
        assert ours.gradients(folder, *flags, "--seed", "1")["loss"] != plain["loss"], "dropout is not at work"


def test_dropout_keeps_its_rate_and_scale(ours: Worker, tmp_path: Path) -> None:
    folder = models.save_tiny("gpt2", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "embd_pdrop": 0.3}))
    # With one sample, the positions' gradient is zero exactly where the mask is.
    actual = ours.gradients(folder, "--batch", "1", "--padding", "longest")
    kept = actual["transformer.wpe.weight"][: LENGTHS[0]] != 0
    assert kept[:-1].float().mean() == pytest.approx(0.7, abs=0.06)
    model = models.load(folder).eval()
    model.transformer.drop.register_forward_hook(lambda _module, _inputs, output: output * kept / 0.7)
    tokens = rows(LENGTHS)[0][None]
    assert model(tokens, labels=tokens).loss.item() == pytest.approx(actual["loss"].item(), rel=1e-5)


def test_accumulation_gives_the_gradients_of_the_whole_batch(ours: Worker, tmp_path: Path) -> None:
    folder = models.save_tiny("bert", tmp_path / "model")
    parts = ours.gradients(folder, "--batch", "1", "--grad-accum", "4", "--padding", "longest")
    assert_same(parts, reference(models.load(folder)))


@pytest.mark.parametrize("name", models.FAMILIES)
def test_autocast_rounds_but_stays_close(ours: Worker, tmp_path: Path, name: str) -> None:
    folder = models.save_tiny(name, tmp_path / "model")
    exact = ours.gradients(folder)
    rounded = ours.gradients(folder, "--precision", "bf16", "--grad-checkpointing")
    assert rounded["loss"] != exact["loss"]
    assert_same(rounded, exact, tolerance=0.3)


def test_fp16_scales_the_loss(ours: Worker, tmp_path: Path) -> None:
    folder = models.save_tiny("gpt2", tmp_path / "model")
    scaled = ours.gradients(folder, "--precision", "fp16")
    unscaled = {name: value if name == "loss" else value / 65536 for name, value in scaled.items()}
    assert_same(unscaled, ours.gradients(folder), tolerance=0.05)


def test_frozen_layers_get_no_gradients(ours: Worker, tmp_path: Path) -> None:
    folder = models.save_tiny("bert", tmp_path / "model")
    frozen = ("bert.embeddings.", "bert.encoder.layer.0.", "bert.encoder.layer.1.")
    expected = {name: value for name, value in reference(models.load(folder)).items() if not name.startswith(frozen)}
    assert_same(ours.gradients(folder, "--freeze-layers", "2"), expected)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-100], "cut short"),
        (lambda data: b"version https://git-lfs.example/spec/v1\n", "not a safetensors file"),
        (lambda data: data.replace(b"wte.weight", b"xyz.weight"), "transformer.wte.weight is missing"),
        (lambda data: data.replace(b"[96,32]", b"[32,96]"), "has the shape [32, 96], not [96, 32]"),
        (lambda data: data.replace(b"[96,32]", b"[10,32]"), "does not match its shape"),
        (lambda data: data.replace(b'"F32"', b'"I32"'), "stored as I32"),
    ],
)
def test_damaged_weights_are_named(ours: Worker, tmp_path: Path, damage: Any, message: str) -> None:
    weights = models.save_tiny("gpt2", tmp_path / "model") / "model.safetensors"
    weights.write_bytes(damage(weights.read_bytes()))
    result = ours.run(weights.parent)
    assert result.returncode == 1
    assert message in result.stderr
    assert str(weights.parent) in result.stderr
