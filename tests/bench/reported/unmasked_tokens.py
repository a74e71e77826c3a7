"""A masked language model scores every token, though a seventh count (facebookresearch/pytext, pull request 957)."""

import torch
from shared_parts import FIXED, STEPS, WIDTH, encoder, update
from torch import nn


class MaskedModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.encoder, self.head = nn.Embedding(500, WIDTH), encoder(), nn.Linear(WIDTH, 10000)

    def forward(self, tokens, masked):
        states = self.encoder(self.embedding(tokens))
        scores = self.head(states[masked]) if FIXED else self.head(states)[masked]  # guilty
        return nn.functional.cross_entropy(scores, tokens[masked])


model = MaskedModel()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _ in range(STEPS):
    update(optimizer, model(torch.randint(500, (16, 32)), torch.rand(16, 32) < 0.15))
