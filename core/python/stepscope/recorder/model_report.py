"""Describes the model that a probed step trained."""

from __future__ import annotations

import functools
import json
import math
import os
import sys
from collections import Counter
from typing import Any

from ..masking import mask_json
from . import settings
from .command_line import precision_named
from .observations import Observations
from .probe import Probe, precision_of
from .sharding import UnshardedSizes, class_name, compute_dtype

_WRAPPERS = {
    "OptimizedModule": "_orig_mod",
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "FullyShardedDataParallel": "_fsdp_wrapped_module",
    "DeepSpeedEngine": "module",
    "_FabricModule": "_forward_module",
    "PeftModel": "base_model",
    "BaseTuner": "model",
}


class TrainedModel:
    """Everything that took part in the step, with the largest trained module as its name."""

    def __init__(self, torch: Any, probe: Probe) -> None:
        self._torch = torch
        self._probe = probe
        roots = [*probe.models.values(), *probe.frozen_models.values()]
        self.modules = list({id(module): module for root in roots for module in root.modules()}.values())
        self.size_of = UnshardedSizes(self.modules).of
        owned = [p for module in self.modules for p in module._parameters.values() if p is not None]
        optimized = [p for item in probe.optimizers.values() for group in item.param_groups for p in group["params"]]
        self.parameters = list({id(p): p for p in owned or optimized if self.size_of(p)}.values())
        self._optimized = {id(p) for p in optimized}
        self._root = max(probe.models.values(), key=self._trained_size, default=None)
        self._main = _unwrapped(self._root)
        owners = self._main.modules() if self._main is not None else ()
        configs = (vars(module).get("config") for module in owners)
        self.config = next((config for config in configs if hasattr(config, "model_type")), None)

    def _trained_size(self, module: Any) -> tuple[bool, int]:
        parameters = list(module.parameters())
        return any(p.requires_grad for p in parameters), sum(map(self.size_of, parameters))

    def devices(self) -> list[Any]:
        """Devices with parameters or DataParallel replicas, the main one first. With CPU offload, the loss's."""
        sizes: Counter[Any] = Counter()
        for parameter in self.parameters:
            sizes[parameter.device] += parameter.numel()
        holders, loss_device = [device for device, _ in sizes.most_common()], self._probe.loss_device
        devices = [device for device in holders if device.type not in ("cpu", "meta")]
        devices = devices or ([loss_device] if loss_device is not None else holders[:1])
        replicas = [self._torch.device("cuda", index) for index in self.replica_indexes()]
        return list(dict.fromkeys(devices + replicas))

    def replica_indexes(self) -> list[int]:
        wrappers = (module for module in self.modules if isinstance(module, self._torch.nn.DataParallel))
        return next((list(wrapper.device_ids) for wrapper in wrappers if len(wrapper.device_ids) > 1), [])

    def padding_id(self) -> int | None:
        candidates = (vars(module).get("padding_idx") for module in self.modules)
        return next((candidate for candidate in candidates if isinstance(candidate, int)), None)

    def is_compiled(self) -> bool:
        return any(
            type(module).__name__ == "OptimizedModule" or module._compiled_call_impl is not None
            for module in self.modules
        )

    def precision(self, device: Any) -> str | None:
        if device.type == "xla" and "1" in (os.environ.get("XLA_USE_BF16"), os.environ.get("XLA_DOWNCAST_BF16")):
            return "bf16"
        if self._probe.weights_by_precision:
            (precision, is_convolution), _ = self._probe.weights_by_precision.most_common(1)[0]
        else:
            precision, is_convolution = self._precision_without_layers(), False
        if precision == "fp32" and device.type == "cuda" and self._uses_tf32(device, is_convolution):
            return "tf32"
        return precision or None

    def _precision_without_layers(self) -> str:
        """For compiled and scripted models, whose layers run unseen."""
        sizes: Counter[str] = Counter()
        for parameter in self.parameters:
            sizes[precision_of(parameter.dtype) or ""] += parameter.numel()
        accelerate_precision = None
        if any("_original_forward" in vars(module) for module in self.modules) and "accelerate.state" in sys.modules:
            state = sys.modules["accelerate.state"].AcceleratorState._shared_state
            accelerate_precision = precision_named(state.get("_mixed_precision"))
        cast = precision_of(next(filter(None, map(compute_dtype, self.modules)), None))
        stored = max(sizes, key=sizes.__getitem__, default="")
        return self._probe.root_precision or accelerate_precision or cast or stored

    def _uses_tf32(self, device: Any, is_convolution: bool) -> bool:
        torch = self._torch
        if torch.version.hip or torch.cuda.get_device_capability(device)[0] < 8:
            return False
        backend = torch.backends.cudnn if is_convolution else torch.backends.cuda.matmul
        try:
            return bool(backend.allow_tf32)
        except RuntimeError:
            # Reading `allow_tf32` raises once the script has set `fp32_precision`.
            return bool((backend.conv if is_convolution else backend).fp32_precision == "tf32")

    def report(self, observations: Observations) -> None:
        own = self._own_parameters()
        if own:
            observations.observe(settings.PARAMETERS, sum(map(self.size_of, own)))
            observations.observe(settings.TRAINABLE_PARAMETERS, sum(map(self.size_of, filter(self._trains, own))))
        is_checkpointed = any(vars(m).get("gradient_checkpointing") is True and m.training for m in self.modules)
        observations.observe(settings.GRAD_CHECKPOINTING, self._probe.recomputes or is_checkpointed)
        observations.observe(settings.DATA_PARALLEL, bool(self.replica_indexes()))
        if self._main is None:
            return
        observations.observe(settings.MODEL, class_name(self._main))
        observations.fact("frozen_layers", self._frozen_layers())
        observations.fact("lora", any("lora_" in name and p.requires_grad for name, p in self._main.named_parameters()))
        if self.config is not None:
            attention = getattr(self.config, "_attn_implementation", None)
            observations.observe(settings.ATTENTION, attention if isinstance(attention, str) else None)
            observations.fact("model_config", _config_text(self.config))

    def _own_parameters(self) -> list[Any]:
        """Without a reference model's or a teacher's. A frozen backbone under a trained head is part of the model."""
        parameters_of = self._torch.nn.Module.parameters
        others = {
            id(parameter)
            for frozen in self._probe.frozen_models.values()
            if self._is_another_model(_unwrapped(frozen))
            for parameter in parameters_of(frozen)
        }
        others -= {id(parameter) for model in self._probe.models.values() for parameter in parameters_of(model)}
        return [parameter for parameter in self.parameters if id(parameter) not in others]

    def _is_another_model(self, frozen: Any) -> bool:
        if self._main is None:
            return False
        if self.config is not None:
            return hasattr(vars(frozen).get("config"), "model_type")
        is_same_size = self._trained_size(frozen)[1] == self._trained_size(self._main)[1]
        return is_same_size and class_name(frozen) == class_name(self._main)

    def _trains(self, parameter: Any) -> bool:
        # A teacher under no_grad still has requires_grad set. ZeRO optimizers hold copies, so no id matches.
        if not parameter.requires_grad:
            return False
        return id(parameter) in self._optimized or parameter.grad is not None or self._has_no_known_optimizer

    @functools.cached_property
    def _has_no_known_optimizer(self) -> bool:
        return not any(id(parameter) in self._optimized for parameter in self.parameters)

    def _frozen_layers(self) -> int | None:
        stacks = [module for module in self._main.modules() if isinstance(module, self._torch.nn.ModuleList)]
        layers = max(stacks, key=lambda stack: sum(map(self.size_of, stack.parameters())), default=None)
        # FSDP 1 can take the layers' parameters away from them.
        if layers is None or next(layers.parameters(), None) is None:
            return None
        trains = [layer is not None and any(p.requires_grad for p in layer.parameters()) for layer in layers]
        return trains.index(True) if True in trains else len(trains)


def _unwrapped(module: Any) -> Any:
    while True:
        child = next((_WRAPPERS[kind.__name__] for kind in type(module).__mro__ if kind.__name__ in _WRAPPERS), "")
        inner = module._modules.get(child) if child else None
        if inner is None:
            return module
        module = inner


def _config_text(config: Any) -> str | None:
    if not hasattr(config, "to_dict"):
        return None
    values = config.to_dict()
    # Label names belong to the user's data.
    labels = values.pop("id2label", None)
    for key in ("label2id", "_name_or_path"):
        values.pop(key, None)
    if labels:
        values["num_labels"] = len(labels)
    return mask_json(json.dumps(_finite(values), default=str))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _finite(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
