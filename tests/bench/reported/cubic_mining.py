"""Hard triplets are mined from copies of the distances (huggingface/sentence-transformers, pull request 4026)."""

import torch
from shared_parts import FIXED, STEPS, perceptron, update
from torch import nn


class SemiHardLoss(nn.Module):
    def forward(self, embeddings, labels):
        distances, same = torch.cdist(embeddings, embeddings), labels[:, None] == labels
        if FIXED:
            others = distances.masked_fill(same, 1e4).sort(1).values
            nearest = others.gather(1, torch.searchsorted(others.detach(), distances.detach(), right=True))
        else:
            tiled = distances.repeat(len(labels), 1)  # guilty
            further = (~same).repeat(len(labels), 1) & (tiled > distances.T.reshape(-1, 1))  # guilty
            nearest = tiled.masked_fill(~further, 1e4).min(1).values.view_as(distances).T  # guilty
        return (distances - nearest + 1).relu()[same].mean()


model, criterion = perceptron(256, 1024, 512, 64), SemiHardLoss()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _ in range(STEPS):
    update(optimizer, criterion(model(torch.randn(160, 256)), torch.arange(160) % 20))
