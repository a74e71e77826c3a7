"""Builds the model and optimizer that a specification asks for, from transformers."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import torch
import transformers

from ..prepare.job import Job, PrepareError

AUTO_CLASSES = {
    "classification": "AutoModelForSequenceClassification",
    "causal": "AutoModelForCausalLM",
    "seq2seq": "AutoModelForSeq2SeqLM",
}
ATTENTION = {"": None, "fused": "sdpa", "plain": "eager"}
HEAD_NAMES = ("classifier", "pre_classifier", "score", "classification_head")


def read_config(job: Job) -> Any:
    values = json.loads((Path(job["model_folder"]) / "config.json").read_text(encoding="utf-8-sig"))
    kind = values.pop("model_type", None) or job["model_type"]
    if job.get("labels"):
        values.pop("num_labels", None)
        values["id2label"] = dict(enumerate(job["labels"]))
        values["label2id"] = {name: number for number, name in enumerate(job["labels"])}
    values["problem_type"] = None
    config = transformers.AutoConfig.for_model(kind, **values)
    if job["task"] == "seq2seq" and getattr(config, "decoder_start_token_id", None) is None:
        config.decoder_start_token_id = config.pad_token_id
    return config


def layer_stack(model: Any) -> Any:
    """The layers that --freeze-layers counts: the encoder's, where there is a decoder too."""
    root = model.get_encoder() if model.config.is_encoder_decoder else model
    stacks = [module for module in root.modules() if isinstance(module, torch.nn.ModuleList)]
    return max(stacks, key=lambda stack: sum(parameter.numel() for parameter in stack.parameters()), default=[])


def freeze(model: Any, count: int) -> None:
    layers = layer_stack(model)
    if count > len(layers):
        raise PrepareError(f"--freeze-layers {count} is more than the model's {len(layers)} layers.")
    layers[:count].requires_grad_(False)
    for name, module in model.named_modules():
        is_in_layer = any(part.isdecimal() for part in name.split("."))
        if not is_in_layer and (isinstance(module, torch.nn.Embedding) or name.endswith("embeddings")):
            module.requires_grad_(False)


def with_lora(model: Any, rank: int, frozen_layers: int) -> Any:
    import peft

    usual = peft.utils.TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING.get(model.config.model_type)
    frozen = set(layer_stack(model)[:frozen_layers].modules())
    targets = [
        name
        for name, module in model.named_modules()
        if name.rpartition(".")[2] in (usual or ["q_proj", "v_proj", "q_lin", "v_lin"]) and module not in frozen
    ]
    if not targets:
        raise PrepareError(f"--lora-rank: no query or value projection is known for '{model.config.model_type}'.")
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=targets))
    for name, module in model.named_children():
        if name in HEAD_NAMES:
            module.requires_grad_(True)
    return adapted


def build_model(job: Job) -> Any:
    spec = job["spec"]
    transformers.logging.set_verbosity_error()
    auto_class = getattr(transformers, AUTO_CLASSES[job["task"]])
    config = read_config(job)
    options = {"dtype": torch.float32, "attn_implementation": ATTENTION[spec["attention"]]}
    if spec["weights"] == "random":
        model = auto_class.from_config(config, **options)
    else:
        model, report = auto_class.from_pretrained(
            job["model_folder"], config=config, ignore_mismatched_sizes=True, output_loading_info=True, **options
        )
        require_body_loaded(job, [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])])
    model.config.use_cache = False
    if spec["freeze-layers"]:
        freeze(model, spec["freeze-layers"])
    if spec["grad-checkpointing"]:
        model.gradient_checkpointing_enable({"use_reentrant": False})
        # That switch also makes the embeddings' output need a gradient, which would run frozen layers backwards.
        if hasattr(model, "_require_grads_hooks"):
            model.disable_input_require_grads()
    if spec["lora-rank"]:
        model = with_lora(model, spec["lora-rank"], spec["freeze-layers"])
    return model.train()


def require_body_loaded(job: Job, new_weights: list[str]) -> None:
    """transformers would quietly start these from random values."""
    for name in sorted(new_weights):
        if not {"pooler", *HEAD_NAMES} & set(name.split(".")):
            raise PrepareError(f"{job['model_folder']}: the weights do not match config.json at {name}.")


def make_optimizer(job: Job, model: Any) -> Any:
    kind = torch.optim.AdamW if job["spec"]["optimizer"] == "adamw" else torch.optim.SGD
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return kind(trainable, lr=job["spec"]["learning-rate"], weight_decay=0.0, fused=True)


def save_model(model: Any, folder: str) -> None:
    whole = model.merge_and_unload() if hasattr(model, "merge_and_unload") else model
    whole.config.use_cache = True
    whole.save_pretrained(folder)
