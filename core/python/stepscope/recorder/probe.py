"""Inspects an occasional step's modules, precision and loader, to observe the settings in effect."""

from __future__ import annotations

import math
import sys
from collections import Counter
from typing import Any

from . import settings
from .recomputation import Recomputation
from .sharding import unsharded_shape
from .stacks import outside_frames

_PRECISIONS = {"torch.float32": "fp32", "torch.float16": "fp16", "torch.bfloat16": "bf16", "torch.float64": "fp64"}
# Keeps a process that only infers, and so never ends a step, from being watched for ever.
_MAX_ROOT_CALLS = 256


def precision_of(dtype: object) -> str | None:
    return _PRECISIONS.get(str(dtype))


class Probe:
    """What one step showed. It holds the script's modules only until that step ends."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self.models: dict[int, Any] = {}
        self.frozen_models: dict[int, Any] = {}
        self.optimizers: dict[int, Any] = {}
        self.weights_by_precision: Counter[tuple[str, bool]] = Counter()  # The flag marks convolutions.
        self.root_precision: str | None = None
        self.loss_device: Any = None
        self.loader: dict[str, object] = {}
        self.training_loader: dict[str, object] = {}
        self.recomputes = False
        self.recomputation = Recomputation()
        self.detects_anomalies = False
        self.clips_gradients = False
        self.gradient_reductions = 0  # DDP's all-reduces, which `no_sync` skips.
        self._root_calls = 0
        self._returned: set[int] = set()

    def root_called(self, module: Any) -> bool:
        """Returns whether the calls within it are worth watching."""
        self._root_calls += self._torch.is_grad_enabled()
        if self._root_calls > _MAX_ROOT_CALLS:
            return False
        if not self._torch.is_grad_enabled():
            if len(self.frozen_models) < _MAX_ROOT_CALLS:
                self.frozen_models[id(module)] = module
            return False
        model = self._owner(module)
        self.models[id(model)] = model
        self.root_precision = self.root_precision or self._autocast_precision(module)
        self.gradient_reductions += vars(module).get("require_backward_grad_sync") is True
        return True

    def _owner(self, module: Any) -> Any:
        """The module whose method made this call: Lightning, and scripts that call `forward` directly, hide it."""
        owner = module
        for frame in outside_frames(sys._getframe()):
            if frame.f_code.co_argcount and frame.f_code.co_name in ("forward", "training_step"):
                candidate = frame.f_locals.get(frame.f_code.co_varnames[0])
                owner = candidate if isinstance(candidate, self._torch.nn.Module) else owner
        return owner

    def _autocast_precision(self, module: Any) -> str | None:
        parameter = next(self._torch.nn.Module.parameters(module), None)  # A subclass may give it another meaning.
        if parameter is None:
            return None
        torch, kind = self._torch, parameter.device.type
        if hasattr(torch, "get_autocast_dtype"):
            is_on = kind in ("cpu", "cuda", "xla") and torch.is_autocast_enabled(kind)
            return precision_of(torch.get_autocast_dtype(kind)) if is_on else None
        if kind == "cpu":
            return precision_of(torch.get_autocast_cpu_dtype()) if torch.is_autocast_cpu_enabled() else None
        return precision_of(torch.get_autocast_gpu_dtype()) if torch.is_autocast_enabled() else None

    def module_returned(self, module: Any, output: Any) -> None:
        """A layer's output has the type that its matrix multiply ran in, wherever autocast was turned on."""
        self._returned.add(id(module))
        # A scripted module's table has no `get`. FSDP and pruning leave a plain attribute in the parameter's place.
        weight = dict(module._parameters.items()).get("weight", vars(module).get("weight"))
        tensor = self._torch.Tensor
        if not isinstance(weight, tensor) or not isinstance(output, tensor) or "Embedding" in type(module).__name__:
            return
        precision, shape = precision_of(output.dtype), unsharded_shape(weight)
        if precision and len(shape) > 1:
            self.weights_by_precision[precision, len(shape) > 2] += math.prod(shape)

    def forward_progress(self) -> float:
        """The share of the models' layers that have run."""
        modules = (each for model in self.models.values() for each in model.modules())
        layers = {id(each) for each in modules if each._parameters}
        return max(len(layers & self._returned), 1) / max(len(layers), 1)

    def module_called_in_backward(self, module: Any) -> None:
        # A compiled backward pass is itself a module.
        self.recomputes |= not isinstance(module, self._torch.fx.GraphModule)

    def fetched(self, iterator: Any) -> None:
        names = {
            settings.LOADER_WORKERS: "_num_workers",
            settings.PIN_MEMORY: "_pin_memory",
            settings.PERSISTENT_WORKERS: "_persistent_workers",
        }
        self.loader = {key: getattr(iterator, name, None) for key, name in names.items()}

    def backward_began(self, loss: Any) -> None:
        if isinstance(loss, self._torch.Tensor):
            self.loss_device = loss.device
        self.training_loader = self.training_loader or self.loader
        self.detects_anomalies |= self._torch.is_anomaly_enabled()

    def gradients_clipped(self, limit: object) -> None:
        # Trainer passes an infinite limit only to log the norm.
        self.clips_gradients |= not (isinstance(limit, float) and math.isinf(limit))
