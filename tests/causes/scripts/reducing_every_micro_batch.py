"""Gradients are averaged across ranks after every micro-batch, not once a step."""

import contextlib

import torch
from common import REPAIRED, WIDTH, Classifier, batches
from two_ranks import run_on_two_ranks

ACCUMULATION = 8


def main(_rank):
    model = torch.nn.parallel.DistributedDataParallel(Classifier(width=2 * WIDTH))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for number, batch in enumerate(batches(30 * ACCUMULATION, size=1), 1):
        is_last = number % ACCUMULATION == 0
        with model.no_sync() if REPAIRED and not is_last else contextlib.nullcontext():
            model(**batch).backward()
        if is_last:
            optimizer.step()
            optimizer.zero_grad()


run_on_two_ranks(main)
