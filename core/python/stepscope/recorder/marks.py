"""The raw events that the training thread records. The writer's thread derives everything else from them."""

from __future__ import annotations

from typing import Any, NamedTuple

DATA = "data"
FORWARD = "forward"
BACKWARD = "backward"
OPTIMIZER = "optimizer"
EVAL = "eval"
CHECKPOINT = "checkpoint"
COMPILE = "compile"
GENERATE = "generate"
GC = "gc"
OTHER = "other"

# Details of a mark, beside Call, Backward and Replay.
EPOCH_START = "epoch_start"
FETCH = "fetch"
EXHAUSTED = "exhausted"
UPDATE = "update"

# The time at which a phase began, the phase, a detail or None, and a CUDA event or None.
# Plain tuples, because a step makes a dozen.
Mark = tuple[int, str, Any, Any]

# Start, end and phase.
Span = tuple[int, int, str]


class Batch(NamedTuple):
    """A micro-batch's size.

    `row_lengths` gives real tokens a row: as a list, as a CPU mask's bytes, or as a tensor while a GPU counts.
    """

    shape: tuple[int, ...]
    samples: int
    padded_tokens: int | None = None
    row_lengths: Any = None
    decoder_length: int | None = None

    def counted_rows(self) -> list[int] | None:
        rows = self.row_lengths
        if type(rows) is not bytes or not self.padded_tokens:
            return rows or None
        flags = rows[:: len(rows) // self.padded_tokens]  # Each number's lowest byte.
        width = self.padded_tokens // self.samples
        return [width - flags.count(0, start, start + width) for start in range(0, len(flags), width)]


class Call(NamedTuple):
    """An outermost module call."""

    module: int
    with_grad: bool
    in_training_mode: bool
    batch: Batch | None
    in_training_step: bool = False  # By a framework's word, so it is no evaluation even without gradients.


class Backward(NamedTuple):
    """An outermost backward pass. `batch` is the loader's, for a forward pass that no hook could see."""

    loss: Any
    batch: Batch | None


class Replay(NamedTuple):
    """A CUDA graph that trains, as the marks that were made while it was captured."""

    marks: list[Mark]
    ends_step: bool


class Chunk:
    """The marks of one step, or of a part of a very long one. The last mark only gives the end."""

    __slots__ = (
        "compiles",
        "cpu_fallbacks",
        "device_times",
        "ends_step",
        "first_graph_capture",
        "is_warmup",
        "marks",
        "profiled",
    )

    def __init__(self, marks: list[Mark], ends_step: bool) -> None:
        self.marks = marks
        self.ends_step = ends_step
        self.profiled = False
        self.is_warmup = False
        self.first_graph_capture = False
        self.compiles: int | None = None
        self.cpu_fallbacks: int | None = None
        self.device_times: list[int] | None = None  # When the GPU got to each mark but the first; 0 if unknown.
