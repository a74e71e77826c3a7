"""An adapter is multiplied out to the full weight in each pass (microsoft/LoRA, issue 109)."""

import torch
from shared_parts import FIXED, STEPS, update
from torch import nn


class Adapted(nn.Module):
    def __init__(self, width=1024, rank=8):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(width, width) / width**0.5, requires_grad=False)
        self.down, self.up = nn.Parameter(torch.randn(rank, width) / 30), nn.Parameter(torch.zeros(width, rank))

    def forward(self, states):
        if FIXED:
            return states @ self.weight.T + states @ self.down.T @ self.up.T * 2
        weight = self.weight + self.up @ self.down * 2  # guilty
        return states @ weight.T  # guilty


model = nn.Sequential(*(Adapted() for _ in range(4)))
optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad])
for _ in range(STEPS):
    update(optimizer, model(torch.randn(32, 1024)).square().mean())
