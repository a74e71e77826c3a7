"""Settings and facts that describe the batches of the whole run."""

from __future__ import annotations

from collections import Counter

from . import settings
from .marks import Batch
from .observations import Observations


class BatchStatistics:
    """Takes the most common batch size and accumulation, since an epoch's last step is often short."""

    def __init__(self) -> None:
        self.replicas = 1
        self.cache_clearings = 0
        self._batch_sizes: Counter[int] = Counter()
        self._accumulations: Counter[int] = Counter()
        self._max_row_lengths = _Mean()
        self._decoder_lengths = _Mean()

    def add(self, batches: list[Batch], row_lengths: list[list[int] | None], micro_batches: int) -> None:
        self._accumulations[micro_batches] += 1
        for batch, rows in zip(batches, row_lengths):
            self._batch_sizes[batch.samples] += 1
            if rows:
                self._max_row_lengths.add(max(rows))
            if batch.decoder_length is not None:
                self._decoder_lengths.add(batch.decoder_length)

    def report(self, observations: Observations) -> None:
        if self._batch_sizes:
            observations.observe(settings.BATCH_SIZE, -(-_most_common(self._batch_sizes) // self.replicas))
        if self._accumulations:
            observations.observe(settings.GRAD_ACCUM, _most_common(self._accumulations))
        observations.fact("empty_cache_calls", self.cache_clearings)
        observations.fact("longest_sequence_mean", self._max_row_lengths.value())
        observations.fact("decoder_length", self._decoder_lengths.value())


def _most_common(counts: dict[int, int]) -> int:
    return max(counts, key=lambda value: (counts[value], value))


class _Mean:
    def __init__(self) -> None:
        self._total = 0
        self._count = 0

    def add(self, value: int) -> None:
        self._total += value
        self._count += 1

    def value(self) -> float | None:
        return round(self._total / self._count, 1) if self._count else None
