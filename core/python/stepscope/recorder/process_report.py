"""Describes the process that trains: its rank, devices, switches and libraries."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import settings
from .observations import Observations
from .probe import Probe

_LIBRARIES = (
    *("torch", "transformers", "accelerate", "trl", "peft", "lightning", "pytorch_lightning", "deepspeed"),
    *("torch_xla", "datasets", "tokenizers", "torchvision", "diffusers", "bitsandbytes", "flash_attn", "numpy"),
)


def report_versions(observations: Observations) -> None:
    observations.fact("version.python", ".".join(map(str, sys.version_info[:3])))
    for name in _LIBRARIES:
        version = getattr(sys.modules.get(name), "__version__", None)
        observations.fact(f"version.{name}", version and str(version))
    observations.fact("version.cuda", getattr(sys.modules.get("torch.version"), "cuda", None))


def rank_and_world_size(torch: Any) -> tuple[int | None, int]:
    distributed = torch.distributed
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    rank, world_size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    if rank.isdecimal() and world_size.isdecimal() and int(world_size) > 1:
        return int(rank), int(world_size)
    return None, 1


def report_switches(torch: Any, probe: Probe, anomaly_source: str, observations: Observations) -> None:
    observations.observe(settings.THREADS, torch.get_num_threads())
    observations.observe(settings.ANOMALY_DETECTION, probe.detects_anomalies, anomaly_source * probe.detects_anomalies)
    observations.observe(settings.GRAD_CLIPPING, probe.clips_gradients)
    for key, value in probe.training_loader.items():
        observations.observe(key, value)
    optimizers = list(probe.optimizers.values())
    if optimizers:
        observations.observe(settings.OPTIMIZER, "+".join(dict.fromkeys(type(item).__name__ for item in optimizers)))
        groups = [group for item in optimizers for group in item.param_groups]
        observations.observe(settings.FUSED_OPTIMIZER, any(group.get("fused") for group in groups))
    if probe.gradient_reductions:
        observations.fact("gradient_reductions_per_step", probe.gradient_reductions)


def report_devices(torch: Any, devices: list[Any], observations: Observations) -> None:
    main = devices[0]
    observations.observe(settings.DEVICE, str(main) if main.type == "cuda" else main.type)
    if main.type == "xla":
        return
    # This asks NVML where it can, and so leaves CUDA uninitialised in a script that does not use it.
    observations.fact("accelerators_visible", torch.cuda.device_count())
    observations.fact("visible_gpus", _visible_gpus(torch))
    if main.type != "cuda":
        observations.add_if_new(main.type, {"type": "device", "kind": main.type, "used": True})
        return
    is_blocking = os.environ.get("CUDA_LAUNCH_BLOCKING") == "1"
    observations.observe(settings.LAUNCH_BLOCKING, is_blocking, "CUDA_LAUNCH_BLOCKING=1" * is_blocking)
    observations.observe(settings.CUDNN_BENCHMARK, bool(torch.backends.cudnn.benchmark))
    for device in devices:
        properties = torch.cuda.get_device_properties(device)
        record = {"type": "device", "kind": "cuda", "name": properties.name, "index": device.index, "used": True}
        record.update(memory_bytes=properties.total_memory, uuid=_uuid(torch, device, properties))
        observations.add_if_new(str(device), record)


def _visible_gpus(torch: Any) -> str | None:
    """NVML ignores CUDA_VISIBLE_DEVICES. Its indexes are resolved to UUIDs only if CUDA is already initialised."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or not torch.cuda.is_initialized():
        return chosen
    uuids = [getattr(torch.cuda.get_device_properties(i), "uuid", None) for i in range(torch.cuda.device_count())]
    return chosen if None in uuids or "MIG-" in chosen else ",".join(f"GPU-{uuid}" for uuid in uuids)


def _uuid(torch: Any, device: Any, properties: Any) -> str | None:
    """The UUID in NVML's format. PyTorch reports it from 2.5 on; before that its own NVML helpers know."""
    if hasattr(properties, "uuid"):
        return f"GPU-{properties.uuid}"
    try:
        return str(torch.cuda._raw_device_uuid_nvml()[torch.cuda._get_nvml_device_index(device)])
    except Exception:
        return None
