"""Names modules by their attribute paths, with repeated blocks folded into one."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

# What wrappers call the module inside them. They share its path, so that runs with and without them compare.
_WRAPPED = frozenset({"module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"})


class ModulePaths:
    def __init__(self, module_class: Any, called: Iterable[Any], optimizers: Iterable[Any]) -> None:
        self._class = module_class
        self._paths: dict[int, str] = {}
        self.classes: dict[str, str] = {}
        self.instances: Counter[str] = Counter()
        self._parameters: dict[str, set[int]] = {}  # The trainable ones, children's included.
        variables = self._global_modules()
        roots = self._roots_of(list(called), variables.values())
        names = {id(module): name for name, module in reversed(variables.items())}
        kinds = Counter(type(_unwrapped(root)).__name__ for root in roots)
        models = [root for root in roots if next(module_class.parameters(root), None) is not None]
        for root in roots:
            name = kind = type(_unwrapped(root)).__name__
            if kinds[kind] > 1 or type(root).__module__ == "torch.nn.modules.container":
                name = names.get(id(root)) or kind
            name += f"#{sum(path.partition('#')[0] == name for path in self.classes) + 1}" * (name in self.classes)
            self._add(root, name, "" if len(models) == 1 and root is models[0] else f"{name}.")
        groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        self._optimized = {id(parameter) for group in groups for parameter in group["params"]}
        # Sharding and master weights give the optimizer copies, which tell nothing about the modules' own.
        known = set().union(*self._parameters.values())
        frozen = {id(each) for group in groups for each in group["params"] if not each.requires_grad}
        self._knows_optimized = bool(self._optimized & known) and self._optimized <= known | frozen

    def of(self, module: Any, kind: type, caller: str) -> str:
        """A module that is made for one call has no attribute, so it goes under its caller."""
        path = self._paths.get(id(module)) or f"{caller}.{kind.__name__}".lstrip(".")
        self.classes.setdefault(path, kind.__name__)
        return path

    def is_unoptimized(self, path: str) -> bool:
        """Whether it has parameters that get gradients, and no optimizer holds any of them."""
        parameters = self._parameters.get(path)
        return self._knows_optimized and bool(parameters) and self._optimized.isdisjoint(parameters or ())

    def _global_modules(self) -> dict[str, Any]:
        """A function's variables are not read, since that would keep their tensors alive."""
        variables = list(getattr(sys.modules.get("__main__"), "__dict__", {}).items())
        return {name: value for name, value in variables if issubclass(type(value), self._class) and name[:1] != "_"}

    def _roots_of(self, called: list[Any], named: Iterable[Any]) -> list[Any]:
        used = set(map(id, called))
        roots: list[Any] = []
        covered: set[int] = set()
        for candidate in (*called, *named):
            if id(candidate) not in covered:
                parts = set(map(id, self._class.modules(candidate)))
                if parts & used:
                    roots = [*(root for root in roots if id(root) not in parts), candidate]
                    covered |= parts
        return roots

    def _add(self, module: Any, path: str, prefix: str) -> set[int]:
        """Returns its trainable parameters."""
        if id(module) in self._paths:
            return self._parameters.get(self._paths[id(module)], set())
        self._paths[id(module)] = path
        trainable = {id(each) for each in module._parameters.values() if each is not None and each.requires_grad}
        children = _children(module)
        if _is_wrapper(module):
            trainable |= self._add(next(iter(children.values())), path, prefix)
        else:
            self.classes[path] = type(module).__name__
            self.instances[path] += 1
            repeats = len(children) > 1 and all(map(str.isdecimal, children))
            repeats = repeats and len(set(map(_structure, children.values()))) == 1
            for name, child in children.items():
                inner = prefix + ("*" if repeats else name)
                trainable |= self._add(child, inner, f"{inner}.")
        self._parameters.setdefault(path, set()).update(trainable)
        return trainable


def _children(module: Any) -> dict[str, Any]:
    return {name: child for name, child in module._modules.items() if child is not None}


def _is_wrapper(module: Any) -> bool:
    is_theirs = type(module).__module__.startswith(("torch.", "deepspeed."))
    return is_theirs and len(children := _children(module)) == 1 and _WRAPPED.issuperset(children)


def _unwrapped(module: Any) -> Any:
    return _unwrapped(*_children(module).values()) if _is_wrapper(module) else module


def _structure(module: Any) -> object:
    """Blocks of one class are alike; single layers only if their weights have the same shapes too."""
    module = _unwrapped(module)
    return type(module), tuple(tuple(each.shape) for each in module._parameters.values() if each is not None)
