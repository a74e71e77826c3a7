"""A plain PyTorch training loop."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from ..prepare.job import Job
from .batches import make_loader
from .model import make_optimizer
from .process import Process

AUTOCAST_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
MAX_GRADIENT_NORM = 1.0


def with_ddp_and_compile(model: Any, spec: dict[str, Any], process: Process) -> Any:
    if process.world_size > 1:
        on_gpu = process.device.type == "cuda"
        torch.distributed.init_process_group("nccl" if on_gpu else "gloo")
        model = torch.nn.parallel.DistributedDataParallel(model, device_ids=[process.device] if on_gpu else None)
    return torch.compile(model) if spec["compile"] else model


def train(job: Job, model: Any, process: Process) -> None:
    spec, device = job["spec"], process.device
    runner = with_ddp_and_compile(model, spec, process)
    optimizer = make_optimizer(job, model)
    scaler = torch.amp.GradScaler(device.type, enabled=spec["precision"] == "fp16")
    autocast_type = AUTOCAST_TYPES.get(spec["precision"])

    def loss_of(module: Any, batch: dict[str, Any]) -> Any:
        inputs = {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}
        with torch.autocast(device.type, autocast_type, enabled=autocast_type is not None):
            return module(**inputs).loss

    eval_loader = make_loader(job, model, process, training=False) if spec["eval-every"] else []
    for done, batch in enumerate(make_loader(job, model, process, training=True), 1):
        step, accumulated = divmod(done, spec["grad-accum"])
        with runner.no_sync() if accumulated and process.world_size > 1 else nullcontext():
            scaler.scale(loss_of(runner, batch) / spec["grad-accum"]).backward()
        if accumulated:
            continue
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], MAX_GRADIENT_NORM)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        if spec["eval-every"] and step % spec["eval-every"] == 0:
            model.eval()
            with torch.no_grad():
                print("eval_loss", torch.stack([loss_of(model, batch) for batch in eval_loader]).mean().item())
            model.train()
        if spec["save-every"] and step % spec["save-every"] == 0 and process.rank == 0:
            model.save_pretrained(Path(job["folder"]) / "checkpoint")
