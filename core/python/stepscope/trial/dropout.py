"""Makes dropout on a GPU draw in 16 bits the masks that it draws in 32, so that the proof can compare the two."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..changes.outside import Outside
from ..recorder.patching import Function


def align_masks(outside: Outside, is_proving: Callable[[], bool]) -> None:
    """The wrappers stay after the proof, since removing them would recompile a compiled model."""
    torch, guard = outside.torch, outside.recorder.guard

    def in_float32(original: Function) -> Function:
        """The kernel takes 16 bytes a thread, so the type decides which element gets which random number."""

        def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:  # noqa: A002
            if guard.is_compiling() or not (is_proving() and input.is_cuda and training and p) or input.itemsize > 2:
                return original(input, p, training, inplace)
            dropped = original(input.float(), p, training, inplace).to(input.dtype)
            return input.copy_(dropped) if inplace else dropped

        return functools.wraps(original)(guard.entry_point(dropout))

    def with_one_kernel(original: Function) -> Function:
        """Flash attention and cuDNN's, which take only 16 bits, draw masks of their own."""
        backends = torch.nn.attention.SDPBackend

        def attention(*args: Any, **kwargs: Any) -> Any:
            if guard.is_compiling() or not (is_proving() and (args[4] if len(args) > 4 else kwargs.get("dropout_p"))):
                return original(*args, **kwargs)
            with torch.nn.attention.sdpa_kernel([backends.EFFICIENT_ATTENTION, backends.MATH]):
                return original(*args, **kwargs)

        return functools.wraps(original)(guard.entry_point(attention))

    outside.patches.wrap(torch.nn.functional, "dropout", in_float32)
    if hasattr(torch.nn, "attention"):  # From 2.3.
        outside.patches.wrap(torch.nn.functional, "scaled_dot_product_attention", with_one_kernel)
