"""Hooks in libraries above torch. They only add labels and requested settings."""

from __future__ import annotations

import math
import sys
import weakref
from collections.abc import Callable
from typing import Any

from .. import settings
from ..command_line import precision_named
from ..marks import CHECKPOINT, EVAL, GENERATE
from ..recorder import Recorder
from ..requests import Requests
from .common import before, ignore_updates_in, time_as, time_as_clipping, training_of
from .requests import hook_device_map

Installer = Callable[[Recorder, Any], None]


def _timed(phase: str, class_name: str, *names: str) -> Installer:
    def install(recorder: Recorder, module: Any) -> None:
        time_as(recorder, phase, getattr(module, class_name, None) if class_name else module, *names)

    return install


def _hook_pretrained_models(recorder: Recorder, module: Any) -> None:
    time_as(recorder, CHECKPOINT, module.PreTrainedModel, "save_pretrained")
    hook_device_map(recorder, module.PreTrainedModel)


def _hook_fsdp(recorder: Recorder, module: Any) -> None:
    time_as_clipping(recorder, module.FullyShardedDataParallel, "clip_grad_norm_")


def _hook_state_dicts(recorder: Recorder, module: Any) -> None:
    ignore_updates_in(recorder, module, "_init_optim_state")


def _hook_trainer(recorder: Recorder, module: Any) -> None:
    training = training_of(recorder)

    def step_begins(*_: object) -> bool:
        training.is_in_training_step = True
        return True

    def step_ends(*_: object) -> None:
        training.is_in_training_step = False

    recorder.patches.wrap(module.Trainer, "training_step", recorder.guard.around(step_begins, step_ends))
    time_as(recorder, EVAL, module.Trainer, "evaluate", "predict")
    time_as(recorder, CHECKPOINT, module.Trainer, "_save_checkpoint", "save_model")
    before(recorder, module.Trainer, "train", lambda trainer: _read_trainer(trainer, recorder.requests))


def _read_trainer(trainer: Any, requests: Requests) -> None:
    arguments = trainer.args
    requests.uses_framework("trainer")

    def request(key: str, name: str, value: object = None) -> None:
        given = getattr(arguments, name, None)
        if given:
            requests.add(key, given if value is None else value, f"{type(arguments).__name__}.{name}")

    # Packing joins a batch into one row, and preference trainers feed the model several rows a sample.
    reshapes_batches = any(getattr(arguments, name, None) for name in ("packing", "padding_free", "beta"))
    generates_batches = hasattr(arguments, "num_generations")
    requests.fetches_micro_batches = not generates_batches
    if not reshapes_batches and not generates_batches:
        request(settings.BATCH_SIZE, "per_device_train_batch_size")
    request(settings.GRAD_ACCUM, "gradient_accumulation_steps")
    request(settings.LOADER_WORKERS, "dataloader_num_workers")
    request(settings.GRAD_CHECKPOINTING, "gradient_checkpointing", True)
    request(settings.COMPILED, "torch_compile", True)
    request(settings.DEVICE, "use_cpu", "cpu")
    for precision in ("tf32", "fp16", "bf16"):
        request(settings.PRECISION, precision, precision)
    _plan_from(trainer, requests, lambda alive: alive.state.max_steps)


def _plan_from(trainer: Any, requests: Requests, length_of: Callable[[Any], float]) -> None:
    reference = weakref.ref(trainer)

    def planned_steps() -> int | None:
        alive = reference()
        steps = length_of(alive) if alive is not None else 0
        return int(steps) if 0 < steps < math.inf else None

    requests.planned_steps = planned_steps


def _hook_accelerator(recorder: Recorder, module: Any) -> None:
    def read(accelerator: Any) -> None:
        requests = recorder.requests
        requests.uses_framework("accelerate")
        if requests.framework == "accelerate":
            requests.add(
                settings.PRECISION, precision_named(accelerator.mixed_precision), "Accelerator(mixed_precision)"
            )
            if accelerator.gradient_accumulation_steps > 1:
                steps = accelerator.gradient_accumulation_steps
                requests.add(settings.GRAD_ACCUM, steps, "Accelerator(gradient_accumulation_steps)")

    time_as(recorder, CHECKPOINT, module.Accelerator, "save_state", "save_model", "save")
    before(recorder, module.Accelerator, "prepare", read)


def _hook_lightning(recorder: Recorder, module: Any) -> None:
    # The trainer itself keeps only what "auto" came to.
    accelerators: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
    devices = {"cpu": "cpu", "cuda": "cuda", "gpu": "mps" if sys.platform == "darwin" else "cuda"}

    def remember_accelerator(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if isinstance(kwargs.get("accelerator"), str):
            accelerators[args[0]] = kwargs["accelerator"]

    def read(trainer: Any) -> None:
        requests = recorder.requests
        requests.uses_framework("lightning")
        requests.add(settings.DEVICE, devices.get(accelerators.get(trainer, "")), "Trainer(accelerator)")
        requests.add(settings.PRECISION, precision_named(trainer.precision), "Trainer(precision)")
        if trainer.accumulate_grad_batches > 1:
            requests.add(settings.GRAD_ACCUM, trainer.accumulate_grad_batches, "Trainer(accumulate_grad_batches)")
        _plan_from(trainer, requests, _lightning_length)

    time_as(recorder, CHECKPOINT, module.Trainer, "save_checkpoint")
    recorder.patches.wrap(module.Trainer, "__init__", recorder.guard.around(remember_accelerator))
    before(recorder, module.Trainer, "fit", read)


def _lightning_length(trainer: Any) -> float:
    # `estimated_stepping_batches` would set up the loader again.
    by_steps = trainer.max_steps if trainer.max_steps > 0 else math.inf
    if (trainer.max_epochs or 0) <= 0 or math.isinf(trainer.num_training_batches):
        return by_steps
    steps_per_epoch = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
    return float(min(by_steps, trainer.max_epochs * steps_per_epoch))


INSTALLERS: dict[str, Installer] = {
    "transformers.trainer": _hook_trainer,
    "transformers.modeling_utils": _hook_pretrained_models,
    "transformers.generation.utils": _timed(GENERATE, "GenerationMixin", "generate"),
    "peft.peft_model": _timed(CHECKPOINT, "PeftModel", "save_pretrained"),
    "safetensors.torch": _timed(CHECKPOINT, "", "save_file", "save_model"),
    "torch.distributed.checkpoint.state_dict_saver": _timed(CHECKPOINT, "", "save", "async_save"),
    "torch.distributed.checkpoint.state_dict": _hook_state_dicts,
    "torch.distributed.fsdp.fully_sharded_data_parallel": _hook_fsdp,
    "accelerate.accelerator": _hook_accelerator,
    "lightning.pytorch.trainer.trainer": _hook_lightning,
    "lightning.pytorch.loops.evaluation_loop": _timed(EVAL, "_EvaluationLoop", "run"),
    "pytorch_lightning.trainer.trainer": _hook_lightning,
    "pytorch_lightning.loops.evaluation_loop": _timed(EVAL, "_EvaluationLoop", "run"),
}
