"""Lists the tensors that outlive a step, which the profiler sees no allocation of."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from ..journal import Record
from .module_paths import ModulePaths

_OLDER_WORKSPACE_SIZES = {(8 << 20) + (128 << 10), 32 << 20}


class StorageSizes:
    """Counts each storage on one device once, however many tensors view it."""

    def __init__(self, torch: Any, device: Any) -> None:
        self._torch, self._device = torch, device
        self._seen: set[int] = set()

    def take(self, *tensors: Any) -> int:
        return sum(self._take(each) for each in tensors if isinstance(each, self._torch.Tensor))

    def _take(self, tensor: Any) -> int:
        tensor = getattr(tensor, "_local_tensor", tensor)  # A sharded tensor's own part.
        try:
            storage = tensor.untyped_storage()
            if tensor.device != self._device or storage.data_ptr() in self._seen:
                return 0
        except RuntimeError:
            return 0  # A sparse tensor, or a subclass without a storage of its own.
        self._seen.add(storage.data_ptr())
        return int(storage.nbytes())

    def take_state(self, optimizers: Iterable[Any], weight: Any) -> int:
        states = (vars(optimizer).get("state", {}).get(weight) for optimizer in optimizers)
        return sum(self.take(*state.values()) for state in states if isinstance(state, dict))


def _workspace_bytes(torch: Any, device: Any) -> int:
    """cuBLAS takes a block for the thread of each pass. No tensor owns it, so only its size can tell."""
    getters = (getattr(torch._C, f"_cuda_get{name}WorkspaceSize", None) for name in ("Cublas", "CublasLt"))
    sizes = {getter() for getter in getters if getter} or _OLDER_WORKSPACE_SIZES
    segments = (segment for segment in torch.cuda.memory_snapshot() if segment["device"] == device.index)
    blocks = (block for segment in segments for block in segment["blocks"] if block["state"] == "active_allocated")
    counts = Counter(block.get("requested_size") for block in blocks)
    return sum(size * min(counts[size], 2) for size in sizes)


def tensor_records(
    torch: Any, device: Any, called: list[Any], optimizers: Iterable[Any], paths: ModulePaths
) -> Iterator[Record]:
    optimizers, sizes = list(optimizers), StorageSizes(torch, device)
    totals: Counter[tuple[str, str, str]] = Counter()
    modules = {id(each): each for module in called for each in torch.nn.Module.modules(module)}
    owners = [
        (paths.of(each, type(each), ""), each._parameters.values(), each._buffers.values()) for each in modules.values()
    ]
    # Master weights, and parameters that belong to no module.
    owners += [("", group["params"], ()) for each in optimizers for group in vars(each).get("param_groups", ())]
    for path, weights, buffers in owners:
        totals["other", path, ""] += sizes.take(*buffers)
        for weight in (each for each in weights if each is not None):
            totals["parameters", path, ",".join(map(str, weight.shape))] += sizes.take(weight)
            totals["gradients", path, ""] += sizes.take(weight.grad if weight.is_leaf else None)
            totals["optimizer", path, ""] += sizes.take_state(optimizers, weight)
    if device.type == "cuda" and torch.cuda.get_allocator_backend() == "native":
        totals["other", "cuBLAS workspaces", ""] += _workspace_bytes(torch, device)
    for (role, path, shape), size in totals.items():
        if size:
            yield {"type": "tensors", "role": role, "module": path, "shape": shape, "bytes": size}
