"""Loads the batches that the launcher planned, which are those that the LibTorch worker gets."""

from __future__ import annotations

from typing import Any

import numpy
import torch
from safetensors.numpy import load_file

from ..prepare.job import Job
from .process import Process

IGNORED_LABEL = -100


class PlannedSamples:
    """One rank's samples, in order. Ranks take the planned batches in turn."""

    def __init__(self, order: Any, batch: int, batches: int, process: Process) -> None:
        self._order = order.reshape(-1, batch)
        self._length = batch * batches
        self._rank, self._world_size = process.rank, process.world_size

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> int:
        batch, row = divmod(index, self._order.shape[1])
        return int(self._order[(batch * self._world_size + self._rank) % len(self._order), row])


class Collator:
    def __init__(self, job: Job, pad_token: int) -> None:
        self._examples = load_file(job["examples"])
        self._task = job["task"]
        self._spec = job["spec"]
        self._pad_token = pad_token

    def _padded(self, name: str, members: list[int], max_length: int) -> tuple[Any, Any]:
        """Token ids padded on the right, and a mask of the real ones."""
        ends = self._examples[f"{name}_ends"]
        rows = [self._examples[name][ends[member - 1] if member else 0 : ends[member]] for member in members]
        lengths = numpy.array([len(row) for row in rows])
        real = numpy.arange(max_length if self._spec["padding"] == "max" else lengths.max()) < lengths[:, None]
        tokens = numpy.full(real.shape, self._pad_token, numpy.int64)
        tokens[real] = numpy.concatenate(rows)
        return torch.from_numpy(tokens), torch.from_numpy(real)

    def __call__(self, members: list[int]) -> dict[str, Any]:
        inputs, real = self._padded("inputs", members, self._spec["seq-len"])
        if self._task == "classification":
            labels = torch.from_numpy(self._examples["labels"][members])
        elif self._task == "causal":
            labels = inputs.masked_fill(~real, IGNORED_LABEL)
        else:
            targets, kept = self._padded("targets", members, self._spec["target-len"] or self._spec["seq-len"])
            labels = targets.masked_fill(~kept, IGNORED_LABEL)
        return {"input_ids": inputs, "attention_mask": real.long(), "labels": labels}


def make_loader(job: Job, model: Any, process: Process, training: bool) -> Any:
    spec = job["spec"]
    order = load_file(job["order"])["training" if training else "evaluation"]
    batches = spec["steps"] * spec["grad-accum"] if training else spec["eval-batches"]
    workers = spec["loader-workers"] if training else 0
    return torch.utils.data.DataLoader(
        PlannedSamples(order, spec["batch"], batches, process),
        batch_size=spec["batch"],
        collate_fn=Collator(job, max(getattr(model.config, "pad_token_id", None) or 0, 0)),
        num_workers=workers,
        prefetch_factor=spec["prefetch"] if workers else None,
        pin_memory=process.device.type == "cuda",
        # Otherwise each evaluation would draw from the generator that dropout uses.
        generator=torch.Generator(),
    )
