"""Sets an argument of every DataLoader."""

from __future__ import annotations

from typing import Any

from .outside import Confirmation, Outside


def apply(outside: Outside, key: str, value: Any) -> Confirmation:
    module = outside.torch.utils.data.dataloader
    name = "num_workers" if key == "loader_workers" else key
    factors: set[int] = set()

    def change(arguments: dict[str, Any]) -> None:
        arguments[name] = value

    def drop_what_needs_workers(arguments: dict[str, Any]) -> None:
        if not arguments.get("num_workers"):
            for each in ("prefetch_factor", "persistent_workers", "multiprocessing_context"):
                arguments.pop(each, None)

    # The innermost patch acts last, and so sees the workers that any other change sets.
    if not hasattr(module.DataLoader.__init__, "drops_worker_options"):
        outside.change_arguments(module.DataLoader, "__init__", drop_what_needs_workers)
        module.DataLoader.__init__.drops_worker_options = True
    outside.change_arguments(module.DataLoader, "__init__", change)
    if key != "prefetch_factor":
        return outside.observes(key, value)
    iterator = module._MultiProcessingDataLoaderIter
    outside.change_arguments(iterator, "__init__", lambda arguments: factors.add(arguments["loader"].prefetch_factor))
    return lambda: factors == {value}
