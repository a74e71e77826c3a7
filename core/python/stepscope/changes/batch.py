"""Sets Trainer's batch or its accumulation. Only a framework knows how to weigh micro-batches."""

from __future__ import annotations

from typing import Any

from .outside import Confirmation, Outside


def apply(outside: Outside, key: str, value: int) -> Confirmation:
    name = "per_device_train_batch_size" if key == "batch_size" else "gradient_accumulation_steps"
    set_trainer_arguments(outside, {name: value})
    outside.recorder.observations.expected[key] = value
    return outside.observes(key, value)


def set_trainer_arguments(outside: Outside, values: dict[str, object]) -> None:
    """Before TrainingArguments derives anything from them."""

    def change(arguments: dict[str, Any]) -> None:
        vars(arguments["self"]).update(values)

    def hook(module: Any) -> None:
        outside.change_arguments(module.TrainingArguments, "__post_init__", change)

    outside.on_import("transformers.training_args", hook)
