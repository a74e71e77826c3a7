"""Finds a model's files, in a folder or on the Hugging Face hub."""

from __future__ import annotations

import shutil
from pathlib import Path

from .job import Job, PrepareError, cache_entry, first_line

SAFETENSORS = ["model.safetensors", "model.safetensors.index.json", "model-*.safetensors"]
PICKLES = ["pytorch_model.bin", "pytorch_model.bin.index.json", "pytorch_model-*.bin"]
TOKENIZER_FILES = ["token*.json", "*_tokens*.json", "vocab.*", "merges.txt", "*.model", "chat_template.*"]


def fetch(job: Job, patterns: list[str]) -> list[Path]:
    """The model's files that match, downloaded first if it is on the hub."""
    if job.get("hub_id"):
        from huggingface_hub import snapshot_download

        try:
            job["model_folder"] = snapshot_download(job["hub_id"], allow_patterns=patterns, ignore_patterns=["*/*"])
        except Exception as error:
            raise PrepareError(
                f"--model {job['hub_id']}: this is no preset or folder, and it cannot be had from the "
                f"Hugging Face hub ({first_line(error)})."
            ) from error
    return sorted({path for pattern in patterns for path in Path(job["model_folder"]).glob(pattern) if path.is_file()})


def fetch_config(job: Job) -> None:
    if not fetch(job, ["config.json"]):
        raise PrepareError(f"--model {job['spec']['model']}: it has no config.json.")


def describe_model(job: Job) -> None:
    """Asks transformers about an architecture that the launcher does not know."""
    from transformers import AutoConfig
    from transformers.models.auto import modeling_auto as auto

    try:
        config = AutoConfig.from_pretrained(job["model_folder"], trust_remote_code=False)
    except Exception as error:
        raise PrepareError(f"--model {job['spec']['model']}: {first_line(error)}.") from error
    kind = config.model_type
    causal_class = auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(kind)
    is_encoder = kind in auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES and causal_class not in (config.architectures or [])
    if kind in auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
        job["task"] = "seq2seq"
    elif causal_class and not is_encoder:
        job["task"] = "causal"
    elif kind in auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES:
        job["task"] = "classification"
    else:
        raise PrepareError(
            f"--model {job['spec']['model']}: '{kind}' is no text classifier or language model. "
            "Run your own script under `stepscope record`."
        )
    text = config.get_text_config()
    job["vocabulary"] = text.vocab_size
    job["classes"] = config.num_labels
    job["positions"] = max(getattr(text, "max_position_embeddings", None) or 0, 0)


def fetch_weights(job: Job) -> None:
    if fetch(job, SAFETENSORS):
        return
    pickles = [path for path in fetch(job, PICKLES) if path.suffix == ".bin"]
    if not pickles:
        raise PrepareError(
            f"--model {job['spec']['model']}: it has no model.safetensors or pytorch_model.bin. "
            "--weights random needs only config.json."
        )
    if job["spec"]["engine"] == "libtorch":
        job["model_folder"] = str(converted(pickles, Path(job["model_folder"]) / "config.json"))


def converted(pickles: list[Path], config: Path) -> Path:
    """A cached copy of the model as safetensors, which is all that the worker reads."""
    folder = cache_entry("weights", [config, *pickles])
    weights = folder / "model.safetensors"
    if weights.exists():
        return folder
    import torch
    from safetensors.torch import save_file

    tensors = {}
    for path in pickles:
        try:
            stored = torch.load(path, map_location="cpu", weights_only=True)
            tensors.update({name: tensor.contiguous().clone() for name, tensor in stored.items()})
        except Exception as error:
            raise PrepareError(f"{path}: it does not hold plain weights ({first_line(error)}).") from error
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(config, folder / "config.json")
    save_file(tensors, weights.with_suffix(".partial"))
    weights.with_suffix(".partial").replace(weights)
    return folder
