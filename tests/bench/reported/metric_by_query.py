"""A ranking metric loops over the queries (Lightning-AI/torchmetrics, issue 2287)."""

import torch
from shared_parts import FIXED, STEPS, perceptron, update
from torch import nn


def reciprocal_rank(scores, relevant):
    if FIXED:
        return (1 / (scores >= scores.gather(1, relevant[:, None])).sum(1)).mean()
    ranks = []
    for row, wanted in zip(scores, relevant):  # guilty
        order = row.argsort(descending=True)  # guilty
        ranks.append(1 / ((order == wanted).nonzero()[0, 0] + 1))  # guilty
    return torch.stack(ranks).mean()


model = perceptron(64, 256, 128, 1)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(STEPS):
    relevant = torch.randint(8, (512,))
    scores = model(torch.randn(512, 8, 64))[..., 0]
    update(optimizer, nn.functional.cross_entropy(scores, relevant))
    reciprocal_rank(scores.detach(), relevant)
