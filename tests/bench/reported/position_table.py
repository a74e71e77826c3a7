"""A table of positions is computed again in each forward pass (tatp22/multidim-positional-encoding, issue 14)."""

import torch
from shared_parts import FIXED, STEPS, WIDTH, encoder, update
from torch import nn


class Positions(nn.Module):
    def __init__(self, longest=16384):
        super().__init__()
        self.longest, self.table = longest, None

    def forward(self, states):
        if self.table is None or not FIXED:
            rates = 10000 ** -(torch.arange(0, WIDTH, 2) / WIDTH)
            angles = torch.arange(self.longest)[:, None] * rates  # guilty
            self.table = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)  # guilty
        return states + self.table[: states.shape[1]]


model = nn.Sequential(nn.Embedding(500, WIDTH), Positions(), encoder(), nn.Linear(WIDTH, 2))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(STEPS):
    scores = model(torch.randint(500, (8, 32)))
    update(optimizer, nn.functional.cross_entropy(scores[:, 0], torch.randint(2, (8,))))
