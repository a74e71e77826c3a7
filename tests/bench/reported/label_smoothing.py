"""Label smoothing builds a dense distribution for each token (OpenNMT/OpenNMT-py, pull request 2270)."""

import torch
from shared_parts import FIXED, STEPS, WIDTH, encoder, update
from torch import nn

VOCABULARY = 8000


class SmoothedLoss(nn.Module):
    def forward(self, scores, targets):
        if FIXED:
            return nn.functional.cross_entropy(scores, targets, label_smoothing=0.1)
        wanted = torch.full((1, VOCABULARY), 0.1 / VOCABULARY).repeat(len(targets), 1)  # guilty
        wanted.scatter_(1, targets[:, None], 0.9)  # guilty
        wanted.masked_fill_((targets == 0)[:, None], 0)  # guilty
        return nn.functional.kl_div(scores.log_softmax(-1), wanted, reduction="batchmean")  # guilty


model = nn.Sequential(nn.Embedding(500, WIDTH), encoder(), nn.Linear(WIDTH, VOCABULARY))
criterion, optimizer = SmoothedLoss(), torch.optim.SGD(model.parameters(), 0.01)
for _ in range(STEPS):
    scores = model(torch.randint(500, (16, 32))).flatten(0, 1)
    update(optimizer, criterion(scores, torch.randint(VOCABULARY, (512,))))
