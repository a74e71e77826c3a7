"""Precision and recall are worked out in NumPy over all pixels of each step (ViTAE-Transformer/RSP, issue 20)."""

import numpy as np
import torch
from shared_parts import FIXED, STEPS, update
from torch import nn


def precision_and_recall(predicted, true):
    if FIXED:
        counts = torch.bincount((2 * true + predicted).flatten(), minlength=4)
        return counts[3] / (counts[1] + counts[3]), counts[3] / (counts[2] + counts[3])
    pairs = np.stack([true.flatten().numpy(), predicted.flatten().numpy()], 1)
    counts = np.unique(pairs, axis=0, return_counts=True)[1]  # guilty
    return counts[-1] / counts[1::2].sum(), counts[-1] / counts[-2:].sum()


model = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 2, 3, padding=1))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(STEPS):
    changed = torch.randint(2, (4, 96, 96))
    scores = model(torch.randn(4, 3, 96, 96))
    update(optimizer, nn.functional.cross_entropy(scores, changed))
    precision_and_recall(scores.argmax(1), changed)
