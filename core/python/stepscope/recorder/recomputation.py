"""Measures the activations that checkpointing drops and computes again."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any


class Recomputation:
    """Autograd's threads add to it. It holds storages weakly, so no memory is freed later than without it."""

    def __init__(self) -> None:
        self._storages: dict[int, tuple[Any, Any, int]] = {}
        self._max_bytes: int | None = None
        self._is_readable = True

    def region_recomputed(self, saved: Iterable[Any], inputs: Iterable[Any]) -> None:
        """Checkpointing keeps a region's inputs too, so they are not counted."""
        from torch.multiprocessing.reductions import StorageWeakRef

        try:
            kept = {tensor.untyped_storage()._cdata for tensor in inputs}
            for tensor in saved:
                storage = tensor.untyped_storage()
                if storage._cdata not in kept and storage._cdata not in self._storages:
                    self._storages[storage._cdata] = (StorageWeakRef(storage), tensor.device, storage.nbytes())
        except (RuntimeError, AttributeError):
            self._is_readable = False  # A sparse tensor, or a subclass without a storage of its own.

    def graph_recomputed(self, outputs: Iterable[Any]) -> None:
        nodes = _nodes_behind(outputs)
        leaves = (node.variable for node in nodes if hasattr(node, "variable"))
        self.region_recomputed((tensor for node in nodes for tensor in _saved_by(node)), leaves)

    def pass_ended(self) -> None:
        """What outlives the backward pass, as weights and buffers do, is no activation."""
        storages, self._storages = self._storages, {}
        by_device: Counter[Any] = Counter()
        for reference, device, size in storages.values():
            by_device[device] += size if reference.expired() else 0
        if by_device:
            self._max_bytes = max(self._max_bytes or 0, *by_device.values())

    def max_bytes(self) -> int | None:
        """The most bytes that one backward pass recomputed on one device."""
        self.pass_ended()
        return self._max_bytes if self._is_readable else None


def _nodes_behind(outputs: Iterable[Any]) -> set[Any]:
    nodes: set[Any] = set()
    waiting = [getattr(output, "grad_fn", None) for output in outputs]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in nodes:
            nodes.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return nodes


def _saved_by(node: Any) -> Iterator[Any]:
    kind: type = type(node)
    for raw_name, name in _saved_names(kind):
        raw = getattr(node, raw_name)
        entries = raw if isinstance(raw, (tuple, list)) else [raw]
        # Unpacking through a hook would run the script's code.
        if any(getattr(entry, "unpack_hook", None) for entry in entries):
            raise RuntimeError("a hook holds the saved tensor")
        saved = getattr(node, name)
        yield from (tensor for tensor in (saved if isinstance(saved, (tuple, list)) else [saved]) if tensor is not None)


@functools.lru_cache(maxsize=1024)
def _saved_names(kind: type) -> list[tuple[str, str]]:
    raw_names = (name for name in dir(kind) if name.startswith("_raw_saved_"))
    is_custom = hasattr(kind, "saved_tensors")
    return [(raw, "saved_tensors" if is_custom else raw.removeprefix("_raw")) for raw in raw_names]
