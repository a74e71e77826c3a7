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
        self.loader_batch_size: int | None = None  # Set only where each fetch is one micro-batch.
        self.cache_clearings = self.collections = 0
        self._batch_sizes: Counter[int] = Counter()
        self._accumulations: Counter[int] = Counter()
        self._max_row_lengths = _Mean()
        self._decoder_lengths = _Mean()
        self._non_finite_losses = 0
        self._first_non_finite_loss: int | None = None

    def loss_was_not_finite(self, step: int) -> None:
        if not self._non_finite_losses:
            self._first_non_finite_loss = step
        self._non_finite_losses += 1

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
            observations.observe(settings.BATCH_SIZE, -(-self._batch_size(observations) // self.replicas))
        if self._accumulations:
            observations.observe(settings.GRAD_ACCUM, _most_common(self._accumulations))
        observations.fact("non_finite_loss_steps", self._non_finite_losses or None)
        observations.fact("first_non_finite_loss_step", self._first_non_finite_loss)
        observations.fact("empty_cache_calls", self.cache_clearings)
        observations.fact("gc_collect_calls", self.collections)
        observations.fact("longest_sequence_mean", self._max_row_lengths.value())
        observations.fact("decoder_length", self._decoder_lengths.value())

    def _batch_size(self, observations: Observations) -> int:
        """In the unit that the script sets it in, which for a preference pair or a flattened batch is not the row."""
        rows, fetched = _most_common(self._batch_sizes), self.loader_batch_size
        if fetched is None or not (rows == 2 * fetched or rows == 1 < fetched):
            return rows
        text = "Each sample reaches the model as two rows" if rows > 1 else "Each batch reaches the model as one row"
        observations.note("samples_are_rows", f"{text}. The batch size counts samples, and samples/s counts rows.")
        return fetched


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
