"""Attributes stack samples to lines of the user's own code."""

from __future__ import annotations

import functools
import os
import re
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
from typing import NamedTuple

from ..journal import Record
from .frames import Frame, caller_of, stack_of
from .marks import BACKWARD, COMPILE, FORWARD, GC, OPTIMIZER, Mark, Span

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")

# These modules only drive the loop, so a sample is named after the function that they call.
_LOOP_DRIVERS = (
    "transformers.trainer",
    "trl.trainer",
    "accelerate.",
    "lightning.",
    "pytorch_lightning.",
    "torch.utils.",
    "torch.optim.",
    "torch.nn.modules.module",
    "tqdm.",
)
# These wait for the GPU or copy to it.
_TENSOR_METHODS = frozenset({"item", "cpu", "tolist", "isnan", "isinf", "isfinite", "to", "cuda"})
_PHASES_WITHOUT_SITES = frozenset({FORWARD, BACKWARD, OPTIMIZER, COMPILE, GC})
_MAX_SAMPLES = 20_000


class Place(NamedTuple):
    file: str
    line: int
    function: str
    callee: str
    may_be_loss: bool = True
    prepares_input: bool = False


@functools.lru_cache(maxsize=4096)
def is_users_file(path: str) -> bool:
    if path.startswith("<"):
        return path.startswith(("<ipython", "<stdin"))
    return not path.startswith((_PACKAGE_FOLDER, _STANDARD_LIBRARY)) and not any(part in path for part in _INSTALLED)


def is_library_file(path: str) -> bool:
    return any(part in path for part in _INSTALLED) and not path.startswith(_PACKAGE_FOLDER)


def is_outside(frame: Frame) -> bool:
    return not frame.f_code.co_filename.startswith(_PACKAGE_FOLDER)


def outside_stack_of(thread: int | None) -> list[Frame]:
    """Like `outside_frames`, for another thread."""
    return list(filter(is_outside, stack_of(thread)))


def outside_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """The stack from the inside out, without the recorder's own frames."""
    while frame is not None:
        if is_outside(frame):
            yield frame
        frame = caller_of(frame)


def file_and_line(frame: FrameType) -> str:
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def locate(frames: Sequence[Frame], enters_model: bool = False) -> Place | None:
    """The user's innermost line and the library function under it; a library's own line if the user has none."""
    if not frames:
        return None
    names = [frame.f_code.co_name for frame in frames]
    # During evaluation, the line that calls the model is more useful than the layer that is running.
    first = len(names) - names[::-1].index("forward") if "forward" in names and not enters_model else 0
    depth = next((i for i in range(first, len(frames)) if is_users_file(frames[i].f_code.co_filename)), 0)
    frame = frames[depth]
    called = [f"{inner.f_globals.get('__name__')}.{function_name(inner.f_code)}" for inner in frames[:depth]]
    callee = next((name for name in reversed(called) if not name.startswith(_LOOP_DRIVERS)), "")
    callee = callee or _tensor_method(frames[0].f_code, frames[0].f_lasti) or "".join(called[:1])
    return Place(frame.f_code.co_filename, frame.f_lineno or 0, function_name(frame.f_code), callee)


def function_name(code: CodeType) -> str:
    """A comprehension or a lambda goes by the name of the function that holds it."""
    name = re.sub(r"(\.<\w+>)+$", "", getattr(code, "co_qualname", code.co_name))
    return re.sub(r"torch_dynamo_resume_in_|_at_\d+$", "", name) if "torch_dynamo_resume_in_" in name else name


def site_record(phase: str, place: Place, ns: int) -> Record:
    record = {"type": "site", "phase": phase, "file": place.file, "line": place.line, "function": place.function}
    return {**record, "callee": place.callee, "prepares_input": place.prepares_input, "ns": ns}


@functools.lru_cache(maxsize=1024)
def _tensor_method(code: CodeType, offset: int) -> str:
    """A tensor's methods leave no frame, so the bytecode has to tell which one is being called."""
    import dis  # Costs start-up time, and torch has imported it by now.

    # A call starts where its method's expression does. Before Python 3.11 only the line is known.
    methods: dict[object, str] = {}
    start: object = None
    for instruction in dis.get_instructions(code):
        if instruction.offset > offset:
            break
        position = getattr(instruction, "positions", None)
        start = (position.lineno, position.col_offset) if position else instruction.starts_line or start
        if instruction.opname in ("LOAD_METHOD", "LOAD_ATTR"):
            methods[start] = instruction.argval
    return f"torch.Tensor.{methods[start]}" if methods.get(start) in _TENSOR_METHODS else ""


class SiteTable:
    """Holds stack samples until their step's phases are settled, then adds them up by place."""

    def __init__(self) -> None:
        self._samples: deque[tuple[int, int, Place, Place | None]] = deque(maxlen=_MAX_SAMPLES)
        self._collections: deque[tuple[int, int, Place]] = deque(maxlen=_MAX_SAMPLES)
        self._totals: Counter[tuple[str, Place]] = Counter()
        self._loss_votes = 0

    def add_sample(self, time: int, duration: int, place: Place, in_model: Place | None) -> None:
        self._samples.append((time, duration, place, in_model))

    def add_collection(self, time: int, duration: int, place: Place) -> None:
        """The garbage collector holds the GIL, so it is timed exactly and not sampled."""
        self._collections.append((time, duration, place))

    def gaps_hold_the_loss(self, marks: list[Mark], gaps: list[int]) -> bool:
        """Whether the time between forward and backward has so far been mostly model code, and not a metric."""
        for time, _, place, _ in self._samples:
            if time >= marks[-1][0]:
                break
            if any(marks[i][0] <= time < marks[i + 1][0] for i in gaps):
                self._loss_votes += 1 if place.may_be_loss else -1
        return self._loss_votes >= 0

    def attribute(self, spans: list[Span], counts: bool) -> None:
        if not spans:
            return
        first, last = spans[0][0], spans[-1][1]
        while self._samples and self._samples[0][0] < last:
            time, duration, place, in_model = self._samples.popleft()
            if counts and time >= first:
                phase = spans[bisect_right(spans, (time, last + 1, "")) - 1][2]
                if phase not in _PHASES_WITHOUT_SITES:
                    self._totals[phase, place] += duration
                elif phase is FORWARD and in_model is not None:
                    self._totals[phase, in_model] += duration
        while self._collections and self._collections[0][0] < last:
            time, duration, place = self._collections.popleft()
            if counts and time >= first:
                self._totals[GC, place] += duration

    def take(self) -> list[Record]:
        totals, self._totals = self._totals, Counter()
        return [site_record(phase, place, ns) for (phase, place), ns in totals.items()]
