"""The model and a large frozen table are saved every third step."""

import torch
from common import REPAIRED, Classifier, batches, training_steps

model = Classifier(vocabulary=150_000)
model.embedding.requires_grad_(False)
for step in training_steps(model, batches()):
    if not REPAIRED and step % 3 == 0:
        torch.save(model.state_dict(), "model.pt")
torch.save(model.state_dict(), "model.pt")
