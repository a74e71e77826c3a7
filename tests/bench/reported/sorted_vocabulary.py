"""The model sorts all its scores to report the best token (facebookresearch/ParlAI, pull request 1413)."""

import torch
from shared_parts import FIXED, STEPS, WIDTH, encoder, update
from torch import nn


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.encoder, self.head = nn.Embedding(500, WIDTH), encoder(), nn.Linear(WIDTH, 4000)

    def forward(self, tokens):
        scores = self.head(self.encoder(self.embedding(tokens))).flatten(0, 1)
        best = scores.argmax(1) if FIXED else scores.detach().sort(1, descending=True).indices[:, 0]  # guilty
        return nn.functional.cross_entropy(scores, tokens.flatten()), best


model = Ranker()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _ in range(STEPS):
    update(optimizer, model(torch.randint(500, (8, 32)))[0])
