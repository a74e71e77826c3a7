"""Tiny models of each family, saved by transformers, and the real ones where they download."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pytest
import torch
import transformers

VOCABULARY = 96
BERT = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 48}
GPT2 = {"n_embd": 32, "n_layer": 3, "n_head": 4, "n_positions": 64, "bos_token_id": 1, "eos_token_id": 2}
T5 = {
    "d_model": 32,
    "d_kv": 12,
    "d_ff": 48,
    "num_layers": 3,
    "num_decoder_layers": 2,
    "num_heads": 4,
    "relative_attention_num_buckets": 8,
    "relative_attention_max_distance": 12,
    "decoder_start_token_id": 0,
}
LLAMA = {**BERT, "num_key_value_heads": 2}
LLAMA3_ROTARY = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}
TINY: dict[str, dict[str, Any]] = {
    "distilbert": {"dim": 32, "n_layers": 3, "n_heads": 4, "hidden_dim": 48, "num_labels": 3},
    "bert": {**BERT, "num_labels": 3},
    "gpt2": GPT2,
    "gpt2-untied": {**GPT2, "tie_word_embeddings": False, "scale_attn_by_inverse_layer_idx": True, "n_inner": 40},
    "t5": T5,
    "t5-gated": {**T5, "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
    "llama": {**LLAMA, "attention_bias": True, "mlp_bias": True, "pad_token_id": 7},
    "llama-3": {**LLAMA, "rope_parameters": LLAMA3_ROTARY, "tie_word_embeddings": True},
    "llama-linear": {**LLAMA, "rope_parameters": {"rope_type": "linear", "rope_theta": 100.0, "factor": 2.0}},
    "mistral": {**LLAMA, "sliding_window": 5},
    "qwen2": LLAMA,
    "qwen3": {**LLAMA, "head_dim": 16, "tie_word_embeddings": True},
}
FAMILIES = ["distilbert", "bert", "gpt2", "t5", "qwen3"]
NO_DROPOUT = dict.fromkeys(
    [
        *("dropout", "attention_dropout", "seq_classif_dropout", "hidden_dropout_prob", "dropout_rate"),
        *("attention_probs_dropout_prob", "resid_pdrop", "embd_pdrop", "attn_pdrop"),
    ],
    0.0,
)


def auto_class(model_type: str) -> Any:
    if "bert" in model_type:
        return transformers.AutoModelForSequenceClassification
    return transformers.AutoModelForSeq2SeqLM if model_type == "t5" else transformers.AutoModelForCausalLM


def tiny_model(name: str, dropout: bool = False, **options: Any) -> Any:
    kind = name.split("-")[0]
    settings = {**TINY[name], **({} if dropout else NO_DROPOUT)}
    config = transformers.AutoConfig.for_model(kind, vocab_size=VOCABULARY, **json.loads(json.dumps(settings)))
    torch.manual_seed(0)
    model = auto_class(kind).from_config(config, **options)
    # New biases are 0 and new norms 1, which would hide a mix-up between them.
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def save_tiny(name: str, folder: Path, dropout: bool = False) -> Path:
    tiny_model(name, dropout).save_pretrained(folder)
    return folder


def load(folder: Path, **options: Any) -> Any:
    kind = transformers.AutoConfig.from_pretrained(folder).model_type
    return auto_class(kind).from_pretrained(folder, dtype=torch.float32, **options)


def download(hub_id: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        patterns = ["*.json", "model.safetensors", "*.txt", "*.model"]
        return Path(snapshot_download(hub_id, allow_patterns=patterns, ignore_patterns=["*/*"]))
    except Exception as error:
        pytest.skip(f"{hub_id} does not download here: {error}")
