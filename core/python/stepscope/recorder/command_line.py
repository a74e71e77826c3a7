"""What the script's command line asked for, and which flags no parser read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from ..masking import mask_arguments
from . import settings
from .observations import Observations

Request = tuple[str, object]

_PRECISIONS = {
    **dict.fromkeys(("fp16", "float16", "16", "16-mixed", "16-true"), "fp16"),
    **dict.fromkeys(("bf16", "bfloat16", "bf16-mixed", "bf16-true"), "bf16"),
    "tf32": "tf32",
}
_OFF = ("false", "no", "0", "f", "n", "off")

# A script may give these flags another meaning, such as a global batch, so they count only if no parser read them.
_COUNTS = {
    settings.BATCH_SIZE: ("per_device_train_batch_size", "per_gpu_train_batch_size", "train_batch_size", "batch_size"),
    settings.GRAD_ACCUM: ("gradient_accumulation_steps", "accumulate_grad_batches", "grad_accum"),
    settings.LOADER_WORKERS: ("dataloader_num_workers", "num_workers"),
}
_SWITCHES = {
    settings.GRAD_CHECKPOINTING: ("gradient_checkpointing", "grad_checkpointing"),
    settings.COMPILED: ("torch_compile", "compile"),
}


def precision_named(name: object) -> str | None:
    return _PRECISIONS.get(str(name).lower())


class CommandLine:
    def __init__(self) -> None:
        self._read: set[str] = set()
        self._left: set[str] = set()

    def parsed(self, given: Sequence[str], left: Sequence[str]) -> None:
        """A script may use several parsers; a flag is unread if one was offered it and none took it."""
        self._left.update(left)
        self._read.update(set(given) - set(left))

    def report(self, arguments: list[str], observations: Observations) -> None:
        unread: list[str] = []
        for words in _flags_with_values(arguments):
            is_unread = words[0] in self._left and words[0] not in self._read
            if is_unread and not re.match(r"--local[-_]rank\b", words[0]):  # Launchers add that one.
                unread += [words[0], *[word for word in words[1:] if word in self._left]]
            request = _request(words, is_unread)
            if request:
                observations.request(*request, source=" ".join(mask_arguments(words[:2])))
        if unread:
            observations.fact("unread_flags", " ".join(mask_arguments(unread)))


def _flags_with_values(arguments: list[str]) -> Iterator[list[str]]:
    is_flag: Callable[[str], object] = re.compile(r"--?[A-Za-z]").match
    starts = [i for i, argument in enumerate(arguments) if is_flag(argument)]
    for start, end in zip(starts, [*starts[1:], len(arguments)]):
        yield arguments[start:end]


def _request(words: list[str], is_unread: bool) -> Request | None:
    flag, equals, value = words[0].partition("=")
    name = flag.lstrip("-").replace("-", "_")
    value = value if equals else "".join(words[1:2])
    is_on = value.lower() not in _OFF
    if name in ("fp16", "bf16"):
        return (settings.PRECISION, name) if is_on else None
    if name in ("precision", "mixed_precision") and precision_named(value):
        return settings.PRECISION, precision_named(value)
    if name == "device" and re.fullmatch(r"cpu|cuda(:\d+)?|xla", value):
        return settings.DEVICE, value
    if not is_unread:
        return None
    for key, names in _COUNTS.items():
        if name in names and value.isdecimal():
            return key, int(value)
    return next(((key, is_on) for key, names in _SWITCHES.items() if name in names), None)
