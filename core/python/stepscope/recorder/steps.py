"""Turns chunks of marks into the journal's step records."""

from __future__ import annotations

import functools
import math
from collections import Counter, deque

from ..journal import Record
from .batch_statistics import BatchStatistics
from .labelling import EvaluationFinder, first_training_mark, label_hidden_forward
from .marks import (
    BACKWARD,
    COMPILE,
    EVAL,
    FETCH,
    FORWARD,
    GC,
    OTHER,
    UPDATE,
    Backward,
    Batch,
    Call,
    Chunk,
    Mark,
    Replay,
    Span,
)
from .stacks import SiteTable

_MAX_SHAPES = 8


class StepBuilder:
    def __init__(self, pauses: deque[Span], sites: SiteTable, statistics: BatchStatistics) -> None:
        self._pauses = pauses
        self._sites = sites
        self._statistics = statistics
        self._evaluation = EvaluationFinder()
        self._index = 0
        self._device_time = 0
        self._begin_step()

    def _begin_step(self) -> None:
        self._start: int | None = None
        self._earlier_chunks: dict[str, int] = {}
        self._last_spans: list[Span] = []
        self._device_ns: Counter[str] = Counter()
        self._batches: list[Batch | None] = []
        self._losses: list[float | None] = []

    def add(self, chunk: Chunk) -> Record | None:
        """Returns a record if the chunk ends a step."""
        marks = chunk.marks
        labels = [mark[1] for mark in marks]
        labels.pop()
        self._evaluation.relabel(marks, labels)
        loss_gaps = label_hidden_forward(marks, labels)
        if self._sites.gaps_hold_the_loss(marks, loss_gaps):
            for i in loss_gaps:
                labels[i] = FORWARD
        first = 0
        if self._start is None:
            if self._index == 0:
                if not chunk.ends_step and BACKWARD not in labels:
                    return None
                first = first_training_mark(marks, labels)
            self._start = marks[first][0]

        for start, end, phase in self._last_spans:
            self._earlier_chunks[phase] = self._earlier_chunks.get(phase, 0) + end - start
        self._last_spans = self._without_pauses(_spans(marks, labels, first))
        self._sites.attribute(self._last_spans, counts=self._index > 0 and not chunk.profiled)
        self._add_device_times(chunk, labels, first)
        self._add_micro_batches(*_with_replays(marks[first:], labels[first:]))
        return self._finish_step(chunk, self._start) if chunk.ends_step else None

    def trailing_spans(self) -> list[Record]:
        """The work after the last step."""
        if self._index == 0 or self._start is None:
            return []
        spans = self._all_spans(self._start)
        return [{"type": "span", "phase": phase, "start": start, "end": end} for start, end, phase in spans]

    def _all_spans(self, start: int) -> list[Span]:
        """A very long step keeps its totals, laid end to end, and the order of only its last chunk."""
        spans = []
        for phase, duration in self._earlier_chunks.items():
            spans.append((start, start + duration, phase))
            start += duration
        return [span for span in spans + self._last_spans if span[2] is not OTHER]

    def _without_pauses(self, spans: list[Span]) -> list[Span]:
        if not spans:
            return spans
        first, last = spans[0][0], spans[-1][1]
        while self._pauses and self._pauses[0][0] < last:
            start, end, phase = self._pauses.popleft()
            start, end = max(start, first), min(end, last)
            if start < end:
                before = [(a, min(b, start), label) for a, b, label in spans if a < start]
                after = [(max(a, end), b, label) for a, b, label in spans if b > end]
                spans = [*before, (start, end, phase), *after]
        return spans

    def _add_device_times(self, chunk: Chunk, labels: list[str], first: int) -> None:
        """Splits the time from one step's end on the GPU to the next by the phase that the GPU had got to."""
        if chunk.device_times is None:
            return
        marks = chunk.marks
        pauses = [span for span in self._last_spans if span[2] is GC or span[2] is COMPILE]
        start = max(self._device_time, marks[first][0])
        for i in range(first, len(labels)):
            # An event on a side stream can be passed before an earlier one.
            end = max(start, marks[i + 1][0], chunk.device_times[i])
            rest = end - start
            for pause_start, pause_end, phase in pauses:
                # A host pause stalls the GPU only after it has finished the earlier phases.
                stalled = min(pause_end, marks[i + 1][0]) - max(pause_start, start)
                if stalled > 0:
                    self._device_ns[phase] += stalled
                    rest -= stalled
            self._device_ns[labels[i]] += rest
            start = end
        self._device_time = start

    def _add_micro_batches(self, marks: list[Mark], labels: list[str]) -> None:
        batches: list[Batch | None] = []
        fetched: list[Batch] = []  # One for each fetch since the last backward pass.
        measured: Call | None = None
        has_forward = has_updated = is_adversarial = False
        for (_, _, detail, _), label in zip(marks, labels):
            kind = type(detail)
            if kind is Call and label is FORWARD:
                has_forward = True
                if detail.batch is not None and (measured is None or _supersedes(detail, measured)):
                    fetched = [*(fetched if measured is None else fetched[:-1]), detail.batch]
                    measured = detail
            elif kind is Backward:
                is_adversarial |= has_updated
                if fetched or not (has_forward or detail.batch is None) or not batches:
                    batches += fetched or [detail.batch]
                elif has_forward or batches[-1] is None:
                    batches.append(detail.batch)
                self._losses.append(detail.loss)
                fetched, measured, has_forward = [], None, False
            elif detail is FETCH:
                measured = None
            elif detail is UPDATE:
                has_updated = True
        if is_adversarial:
            # A GAN passes each batch through its models several times.
            fetches = sum(mark[2] is FETCH and label is not EVAL for mark, label in zip(marks, labels))
            del batches[max(1, fetches) :]
        self._batches += batches or fetched

    def _finish_step(self, chunk: Chunk, start: int) -> Record:
        record: Record = {"type": "step", "index": self._index, "start": start, "end": chunk.marks[-1][0]}
        record["spans"] = [(phase, a - start, b - a) for a, b, phase in self._all_spans(start)]
        if self._batches:
            record["micro_batches"] = len(self._batches)
            measured = [batch for batch in self._batches if batch is not None]
            row_lengths = [batch.counted_rows() for batch in measured]
            if len(measured) == len(self._batches):
                _add_sizes(record, measured, row_lengths)
            self._statistics.add(measured, row_lengths, len(self._batches))
        losses = [loss for loss in self._losses if loss is not None]
        if not math.isfinite(sum(losses)):
            self._statistics.loss_was_not_finite(self._index)  # JSON has no such number.
        elif losses and len(losses) == len(self._losses):
            record["loss"] = sum(losses)
        if chunk.device_times is not None:
            record["device_end"] = self._device_time
            record["device_ns"] = self._device_ns
        flags = {
            "first_graph_capture": chunk.first_graph_capture,
            "warmup": chunk.is_warmup,
            "profiled": chunk.profiled,
        }
        record.update({name: True for name, is_set in flags.items() if is_set})
        if chunk.compiles is not None:
            record["compiles"] = chunk.compiles
        if chunk.cpu_fallbacks is not None:
            record["cpu_fallbacks"] = chunk.cpu_fallbacks
        self._index += 1
        self._begin_step()
        return record


def _supersedes(call: Call, earlier: Call) -> bool:
    """Rollouts and scoring come before the training pass and have other sizes. A frozen backbone's input does not."""
    has_tokens = call.batch is not None and call.batch.padded_tokens is not None
    return call.with_grad and not earlier.with_grad and (has_tokens or call.module == earlier.module)


def _spans(marks: list[Mark], labels: list[str], first: int) -> list[Span]:
    spans = []
    start = marks[first][0]
    last = len(labels) - 1
    for i in range(first, last + 1):
        if i == last or labels[i + 1] is not labels[i]:
            end = marks[i + 1][0]
            if end > start:
                spans.append((start, end, labels[i]))
            start = end
    return spans


def _with_replays(marks: list[Mark], labels: list[str]) -> tuple[list[Mark], list[str]]:
    """Replaces each CUDA graph replay's mark with the marks from its capture."""
    if not any(type(mark[2]) is Replay for mark in marks):
        return marks, labels
    pairs = [
        pair
        for mark, label in zip(marks, labels)
        for pair in ([(inner, inner[1]) for inner in mark[2].marks] if type(mark[2]) is Replay else [(mark, label)])
    ]
    return [mark for mark, _ in pairs], [label for _, label in pairs]


def _add_sizes(record: Record, batches: list[Batch], row_lengths: list[list[int] | None]) -> None:
    record["samples"] = sum([batch.samples for batch in batches])
    record["shape"] = _shapes_text(*[batch.shape for batch in batches])
    padded = [batch.padded_tokens for batch in batches if batch.padded_tokens is not None]
    if len(padded) == len(batches):
        record["padded_tokens"] = sum(padded)
        if None not in row_lengths:
            record["tokens"] = sum([sum(rows) for rows in row_lengths if rows])


@functools.lru_cache(maxsize=64)
def _shapes_text(*shapes: tuple[int, ...]) -> str:
    return ",".join("x".join(map(str, shape)) for shape in list(dict.fromkeys(shapes))[:_MAX_SHAPES])
