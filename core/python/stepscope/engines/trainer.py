"""Hugging Face's Trainer, with its defaults wherever the specification is silent."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from accelerate import PartialState
from transformers import Trainer, TrainingArguments

from ..prepare.job import Job, PrepareError
from .batches import make_loader
from .model import make_optimizer
from .process import Process


class ArgumentsForChosenGpu(TrainingArguments):  # type: ignore[misc]
    """Takes the GPU in ACCELERATE_TORCH_DEVICE, where Trainer would always open the first."""

    @cached_property
    def _setup_devices(self) -> Any:
        self.distributed_state = PartialState()
        self._n_gpu = 1
        return self.distributed_state.device


def training_arguments(job: Job, process: Process) -> Any:
    spec = job["spec"]
    if process.device.type == "cpu" and spec["precision"] == "fp16":
        raise PrepareError("Trainer has no fp16 on a CPU. Use --precision bf16, or another --engine.")
    kind = TrainingArguments
    if process.world_size == 1 and process.device.index:
        os.environ["ACCELERATE_TORCH_DEVICE"] = str(process.device)
        kind = ArgumentsForChosenGpu
    arguments = kind(
        output_dir=str(Path(job["folder"]) / "trainer"),
        max_steps=spec["steps"],
        per_device_train_batch_size=spec["batch"],
        per_device_eval_batch_size=spec["batch"],
        gradient_accumulation_steps=spec["grad-accum"],
        learning_rate=spec["learning-rate"],
        lr_scheduler_type="constant",
        fp16=spec["precision"] == "fp16",
        bf16=spec["precision"] == "bf16",
        tf32=True if spec["precision"] == "tf32" and process.device.type == "cuda" else None,
        use_cpu=process.device.type == "cpu",
        torch_compile=spec["compile"],
        dataloader_num_workers=spec["loader-workers"],
        dataloader_pin_memory=process.device.type == "cuda",
        eval_strategy="steps" if spec["eval-every"] else "no",
        eval_steps=spec["eval-every"] or None,
        prediction_loss_only=True,
        label_names=["labels"],
        save_strategy="steps" if spec["save-every"] else "no",
        save_steps=spec["save-every"] or 1,
        save_only_model=True,
        save_total_limit=1,
        ddp_find_unused_parameters=False,
        seed=spec["seed"],
        report_to="none",
        disable_tqdm=True,
    )
    # With several GPUs in sight, Trainer would otherwise spread each batch over them all.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


def train(job: Job, model: Any, process: Process) -> None:
    training = make_loader(job, model, process, training=True)
    eval_loader = make_loader(job, model, process, training=False) if job["spec"]["eval-every"] else None
    trainer = Trainer(
        model=model,
        args=training_arguments(job, process),
        train_dataset=training.dataset,
        eval_dataset=None if eval_loader is None else eval_loader.dataset,
        optimizers=(make_optimizer(job, model), None),
    )
    trainer.get_train_dataloader = lambda: training
    trainer.get_eval_dataloader = lambda _=None: eval_loader
    # As in the other engines, a step's loss is the mean of its micro-batches' means.
    trainer.model_accepts_loss_kwargs = False
    trainer.train()
